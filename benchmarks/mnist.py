"""A model too wide for a Hessian: MNIST with softmax, 7,850 parameters, beside scikit-learn.

Both run in this process on one thread, with default settings.
"""

import numpy as np
from deletion_data import mnist
from deletion_peers import loosest_refit, timed
from tables import header, row
from threadpoolctl import threadpool_limits

from unlearnd.learning import Unlearner

SINGLES, BURST = 50, 1000


def main():
    X, y = mnist("train")
    order = np.random.default_rng(1).permutation(len(y)).tolist()
    model = Unlearner("softmax", classes=10)
    (training,) = timed(lambda model: model.fit(X, y), [model])
    optimum = model.secret  # within Δ/1000; the peer's arrival at it checks us too
    test_X, test_y = mnist("t10k")
    accuracy = np.mean((test_X @ model.release().T).argmax(axis=1) == test_y)

    singles = timed(model.delete, order[:SINGLES])
    (burst,) = timed(model.delete_many, [order[SINGLES : SINGLES + BURST]])
    refit = min(
        loosest_refit(X, y, optimum, model.tolerance, solver, tol)
        for solver, tol in [("lbfgs", 3e-6), ("newton-cg", 1e-5)]
    )

    header("MNIST, 60,000 × 785, 10 classes", "Measured", "Beside a refit")
    row("Test accuracy of a release", f"{accuracy:.2%}", "")
    row(f"scikit-learn's refit to Δ ({refit.solver})", f"{refit.seconds:.1f} s", "")
    for what, seconds in [
        ("Training to Δ/1000", training),
        (f"One certified deletion, mean of {SINGLES}", singles.mean()),
        (f"One certified deletion, worst of {SINGLES}", singles.max()),
        (f"{BURST:,} deletions at once", burst),
    ]:
        row(what, f"{seconds:.2f} s", f"{refit.seconds / seconds:.1f}× faster")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
