"""Time per certified deletion from California housing with crosses, beside a sparse refit.

Everything runs in this process on one thread. Exits with 1 if a target is missed.
"""

import sys
from functools import partial

import deletion_peers as peers
import numpy as np
from deletion_data import Served, data_file
from msgspec.structs import replace
from sklearn.linear_model import Ridge
from tables import header, row, show
from threadpoolctl import threadpool_limits

from unlearnd.client.files import open_table
from unlearnd.client.propose import propose
from unlearnd.learning.convex.learner import encoder_of

LABEL, DELETIONS, TARGET = "median_house_value", 2000, 80
# As many as the training fifths of `accuracy.py` hold.
RECORDS = 16_512
FEW_CROSSES = (
    ("longitude", "latitude"),
    ("population", "households"),
    ("housing_median_age", "ocean_proximity"),
)


def ridge(l2, count, solver, tol):
    """It sums the squares where we halve and average them."""
    return Ridge(alpha=l2 * count, fit_intercept=False, solver=solver, tol=tol)


def study(name, config, records):
    encoder, peer = encoder_of(config), partial(ridge, config.l2)
    examples = [encoder.encode(record) for record in records]
    X, y = encoder.stack(examples, csr=True)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)

    def exact(rows):
        return peer(len(y[rows]), "cholesky", 0).fit(X[rows], y[rows]).coef_

    order = np.random.default_rng(1).permutation(len(y))
    model = Served(config, examples)
    for id in order[:5].tolist():  # these wait for the compiler
        model.delete(id)
    ours = peers.timed(model.delete, order[5 : 5 + DELETIONS].tolist())
    left, tolerance = np.sort(order[5 + DELETIONS :]), model.method.tolerance
    if not (distance := np.linalg.norm(model.secret - exact(left))) <= tolerance:
        raise SystemExit(f"{name}: the model ended {distance:.3g} from the optimum")

    refits = {}
    for solver in ("cholesky", "sparse_cg", "lsqr"):
        refit = peers.loosest_refit(X, y, exact(slice(None)), tolerance, solver, model=peer)
        refits[solver] = peers.cold_refits(X, y, refit, 7, model=peer).mean()
    solver = min(refits, key=refits.get)
    speedup = refits[solver] / ours.mean()
    figures = [show(ours.mean()), show(ours.max()), f"{show(refits[solver])} ({solver})"]
    cells = [name, f"{X.shape[1]:,}", *figures, f"{speedup:,.0f}×", f"{distance / tolerance:.2f}Δ"]
    row(*cells)
    return speedup


def main():
    with open_table(data_file("housing/housing.csv.gz"), expect=[LABEL]) as table:
        plain = propose(table, LABEL)
    chosen = np.random.default_rng(0).permutation(len(plain.rows))[:RECORDS]
    records, tuned = [plain.rows[row].record for row in chosen], plain.tuned().config
    both = tuple({frozenset(pair): pair for pair in (*tuned.crosses, *FEW_CROSSES)}.values())
    configs = {
        "Three crosses, default noise": replace(plain.config, crosses=FEW_CROSSES),
        "As `init --tune` proposes": tuned,
        "Both sets of crosses, tuned noise": replace(tuned, crosses=both),
    }
    header("Model", "Columns", "Mean", "Worst", "Fastest refit", "Speed-up", "Ends off by")
    speedups = [study(name, config, records) for name, config in configs.items()]
    sys.exit(0 if min(speedups) >= TARGET else 1)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
