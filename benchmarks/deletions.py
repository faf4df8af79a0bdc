"""Time per certified deletion, beside retraining and other ways to unlearn.

Everything runs in this process on one thread, with default settings. Each deletion is certified
before the next, and passes over the rows are timed with the deletion that needs them.
"""

import tracemalloc
from pathlib import Path

import deletion_peers as peers
import matplotlib.pyplot as plt
import numpy as np
from deletion_data import census, synthetic
from tables import header, row, show
from threadpoolctl import threadpool_limits

from unlearnd.learning import Unlearner

PLOT = Path(__file__).parents[1] / "docs/images/deletions.png"
RANDOM, WORST = "unlearnd, random", "unlearnd, worst first"
COLD, NEWTON = "scikit-learn, cold", "Newton removal"


class Study:
    """All timings on one data set."""

    def __init__(self, data, deletions, runs, solvers=peers.SOLVERS, tol=1e-2):
        self.data, self.runs = data, runs
        X, y = data.X, data.y
        self.training = peers.timed(lambda _: Unlearner().fit(X, y), range(runs))
        model = data.fit()
        self.tolerance, self.optimum = model.method.tolerance, peers.exact(X, y, model.secret)
        self.refits = sorted(
            peers.loosest_refit(X, y, self.optimum, self.tolerance, solver, tol)
            for solver in solvers
        )
        self.notes, self.seconds = {}, {}
        self.time_deletions(RANDOM, model, data.random_order(deletions))
        self._time_peers()

    def time_deletions(self, name, model, order):
        before = model.method.passes
        self.seconds[name], off = peers.deletions(self.data, model, order)
        passes = model.method.passes - before
        self.notes[name] = f"{len(order):,} deletions, {passes:.0f} passes, ends {off:.2f}Δ off"

    def _time_peers(self):
        X, y, fastest = self.data.X, self.data.y, self.refits[0]
        self.seconds[COLD] = peers.cold_refits(X, y, fastest, self.runs)
        self.notes[COLD] = f"{fastest.solver}" + "".join(
            f"; {refit.solver} {show(refit.seconds)}" for refit in self.refits[1:]
        )
        warm = {
            refit.solver: peers.warm_refits(X, y, self.optimum, refit, 2 * self.runs)
            for refit in self.refits
            if refit.solver != "liblinear"  # it has no warm start
        }
        solver = min(warm, key=lambda solver: warm[solver].mean())
        self.seconds["scikit-learn, warm"], self.notes["scikit-learn, warm"] = warm[solver], solver
        self.seconds[NEWTON] = peers.newton_removals(X, y, self.optimum, self.runs)
        self.seconds["`descent`"] = peers.descent_updates(X, y, self.optimum, 2)
        self.notes["`descent`"] = "scaled up from a few of its steps"

    def speedup(self, ours, peer=COLD):
        return self.seconds[peer].mean() / self.seconds[ours].mean()

    def training_ratios(self):
        """Our time over scikit-learn's, when it stops within Δ, and within Δ/1000 as we do."""
        X, y, close = self.data.X, self.data.y, self.tolerance / 1000
        refit = min(
            peers.loosest_refit(X, y, self.optimum, close, refit.solver, refit.tol / 30)
            for refit in self.refits[:2]
        )
        theirs = self.seconds[COLD], peers.cold_refits(X, y, refit, self.runs)
        return [self.training.mean() / seconds.mean() for seconds in theirs]

    def bytes_per_record(self):
        tracemalloc.start()
        model = Unlearner().fit(self.data.X, self.data.y)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held / len(model)


def print_times(studies):
    header("Data", "Method", "Mean", "Median", "99th percentile", "Worst", "Notes")
    for study in studies:
        for name, seconds in sorted(study.seconds.items(), key=lambda item: item[1].mean()):
            figures = [seconds.mean(), *np.percentile(seconds, [50, 99, 100])]
            cells = [study.data.name, name, *map(show, figures), study.notes.get(name, "")]
            row(*cells)


def print_ratios(adult, small, large):
    def faster(what, study, ours, peer=COLD):
        row(f"{what}, {study.data.name}", f"{study.speedup(ours, peer):,.0f}×")

    header("Speed-up over a cold refit", "")
    for study in small, large:
        faster("Random deletion", study, RANDOM)
    faster("Worst-first deletion", small, WORST)
    faster("Random deletion, over Newton removal instead", small, RANDOM, NEWTON)

    header("Data", "Training time over scikit-learn's to Δ/1000", "To Δ only", "Bytes a record")
    for study in adult, small, large:
        loose, equal = study.training_ratios()
        row(study.data.name, f"{equal:.2f}×", f"{loose:.2f}×", f"{study.bytes_per_record():,.0f}")
    growth = large.training.mean() / small.training.mean()
    print(f"\nTen times the records take {growth:.1f} times as long to load.")


def plot(studies):
    names = [RANDOM, WORST, "scikit-learn, warm", NEWTON, COLD, "`descent`"]
    figure, panels = plt.subplots(
        1, 3, figsize=(11, 3), sharex=True, sharey=True, layout="constrained"
    )
    for panel, study in zip(panels, studies, strict=True):
        means = [study.seconds[name].mean() for name in names]
        colours = ["#0b7a75" if name.startswith("unlearnd") else "#a8adb4" for name in names]
        bars = panel.barh([name.strip("`") for name in names], means, color=colours, log=True)
        panel.bar_label(bars, map(show, means), padding=3)
        panel.set(title="{}, {:,} × {}".format(study.data.name.split()[0], *study.data.X.shape))
        panel.set(xlim=(1e-6, 3e4), xticks=[1e-6, 1e-3, 1, 1e3])
        panel.set_xticklabels(["1 µs", "1 ms", "1 s", "1,000 s"])
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Mean time for one deletion (log scale)", fontsize="medium")
    figure.savefig(PLOT, dpi=130)


def warm_up(data):
    """Have Numba compile or load its loops, which it does once, before anything is timed."""
    model = data.fit()
    for id in data.random_order(1500):
        model.delete(id)


def main():
    data = census()
    warm_up(data)
    warm_up(synthetic(10_000))
    adult = Study(data, 5000, runs=7)
    small = Study(synthetic(100_000), 10_000, runs=5)
    fastest = small.refits[0]
    large = Study(synthetic(1_000_000), 10_000, 3, [fastest.solver], 10 * fastest.tol)
    studies = adult, small, large
    for study in studies:
        study.time_deletions(WORST, study.data.fit(), study.data.worst_order(1000, study.optimum))
    print_times(studies)
    print_ratios(*studies)
    plot(studies)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
