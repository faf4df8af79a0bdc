"""Work and error over a long run of updates, for every method and for retraining.

Adds and deletes alternate until every first record is gone, while the truth slowly turns. No
figure depends on timing.
"""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from tables import header, row

from unlearnd.learning import Unlearner
from unlearnd.learning.audit.reference import optimum
from unlearnd.learning.convex.paper.regularized import DEFAULT_RADIUS

RECORDS, WIDTH, UPDATES = 2000, 10, 4000
MEASURE_EVERY, WINDOWS = 10, 10
PLOT = Path(__file__).parents[1] / "docs/images/methods.png"
SETTINGS = {
    "retraining": {"method": "descent", "l2": 0.01, "iterations": 100},
    "checked": {"method": "checked", "l2": 0.01, "noise": 0.001, "scope": "one"},
    "descent": {"method": "descent", "l2": 0.01, "iterations": 100},
    "perfect": {"method": "perfect", "l2": 0.01, "iterations": 100},
    "regularized": {"method": "regularized", "iterations": 100},
    "regularized-weak": {"method": "regularized-weak", "iterations": 100},
    "distributed": {"method": "distributed", "l2": 0.01, "iterations": 2},
}


def stream():
    random = np.random.default_rng(0)
    count = RECORDS + UPDATES // 2
    X = random.normal(size=(count, WIDTH))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    angles = np.linspace(0, np.pi / 2, count)
    scores = 6 * (np.cos(angles) * X[:, 0] + np.sin(angles) * X[:, 1])
    return X, random.uniform(size=count) < expit(scores)


def excess_loss(model, name):
    """The regularized methods are judged without their own penalty, as in the paper."""
    objective, radius = model.method.objective, np.inf
    if name.startswith("regularized"):
        objective, radius = replace(objective, l2=1e-9), DEFAULT_RADIUS
    return objective.value(model.release()) - objective.value(optimum(objective, radius))


def run(name, X, y):
    """σ, and the mean passes and error in each window of updates."""
    model = Unlearner(seed=0, **SETTINGS[name]).fit(X[:RECORDS], y[:RECORDS])
    passes, errors = [], []
    for update in range(UPDATES):
        measured = update % MEASURE_EVERY == 0
        before, oldest = model.method.passes, update // 2
        if name == "retraining":
            if not measured:
                continue
            before, kept = 0, slice(oldest, RECORDS + oldest + 1)
            model = Unlearner(seed=update, **SETTINGS[name]).fit(X[kept], y[kept])
        elif update % 2:
            model.delete(oldest)
        else:
            model.add(RECORDS + oldest, X[RECORDS + oldest], y[RECORDS + oldest])
        model.release()
        passes.append(model.method.passes - before)
        if measured:
            errors.append(excess_loss(model, name))
    means = (np.reshape(series, (WINDOWS, -1)).mean(axis=1) for series in (passes, errors))
    return model.method.sigma, *means


def plot(results):
    figure, (work, error) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    middles = (np.arange(WINDOWS) + 0.5) * UPDATES / WINDOWS
    for name, (_, passes, errors) in results.items():
        style = {"color": "black", "linestyle": "--"} if name == "retraining" else {"marker": "."}
        work.semilogy(middles, passes, label=name, **style)
        error.semilogy(middles, errors, **style)
    work.set_title("Gradient passes for each update")
    error.set_title("Steady-state error: excess loss of the release")
    for axes in work, error:
        axes.set(xlabel="updates so far", xlim=(0, UPDATES))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(PLOT, dpi=110)


def main():
    X, y = stream()
    results = {}
    header("Method", "σ", "Passes, first tenth", "Last tenth", "Error, first tenth", "Last tenth")
    for name in SETTINGS:
        sigma, passes, errors = results[name] = run(name, X, y)
        cells = [f"{value:.3g}" for value in (sigma, passes[0], passes[-1])]
        row(name, *cells, f"{errors[0]:.1e}", f"{errors[-1]:.1e}")
    plot(results)


if __name__ == "__main__":
    main()
