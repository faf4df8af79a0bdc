"""A certified deletion from Adult beside scikit-learn's fastest refit, at several settings.

Everything runs in this process on one thread. Each round times the refit just before and just after
the deletions, so that a drift of the machine falls on both alike.

Exits with 1 if a target is missed.
"""

import sys
from functools import partial
from statistics import median

import deletion_peers as peers
import numpy as np
from deletion_data import bare, census, proposed
from tables import header, row, show
from threadpoolctl import threadpool_limits

ROUNDS = 7


class Peer:
    def __init__(self, data):
        ours = data.fit()
        self._rows = data.X, data.y
        self._model = partial(peers.scikit_learn, l2=ours.method.l2)
        self.optimum = peers.exact(*self._rows, ours.secret, ours.method.l2)
        within = self.optimum, ours.method.tolerance
        refits = [
            peers.loosest_refit(*self._rows, *within, s, model=self._model) for s in peers.SOLVERS
        ]
        self.refit = min(refits, key=self.seconds)

    def seconds(self, refit):
        return peers.cold_refits(*self._rows, refit, 2, self._model).min()


def timed_rounds(data, peer, order, scope="all", releasing=False):
    """The mean seconds of a deletion and of a refit in each round, and the passes in one."""
    rounds = []
    for _ in range(1 + ROUNDS):
        model, before = data.fit(scope), peer.seconds(peer.refit)
        passes = model.method.passes
        ours, _ = peers.deletions(data, model, order, releasing)
        rounds.append((ours.mean(), np.mean([before, peer.seconds(peer.refit)])))
    return rounds[1:], model.method.passes - passes  # the first waited for the compiler


def compare(name, data, peer, *how):
    rounds, passes = timed_rounds(data, peer, *how)
    speedups = [theirs / ours for ours, theirs in rounds]
    ours, theirs = np.median(rounds, axis=0)
    cells = [name, show(ours), f"{passes:.0f}"]
    cells += [f"{show(theirs)}, {peer.refit.solver}", f"{median(speedups):,.0f}×"]
    row(*cells, f"{min(speedups):,.0f} to {max(speedups):,.0f}")
    return median(speedups)


def main():
    plain, wide = census(), census(*proposed())
    rows, weak = bare("Adult", plain.X, plain.y), bare("Adult", plain.X, plain.y, l2=1e-5)
    peer, random = Peer(plain), plain.random_order(5000)
    worst = plain.worst_order(1000, peer.optimum)
    header("Adult", "Mean", "Passes", "Refit", "Speed-up", "Its range")
    met = [
        compare("Bare rows, `l2 = 1e-4`", rows, peer, random) >= 8000,
        compare("Bare rows, `l2 = 1e-5`", weak, Peer(weak), random) >= 2000,
        compare("As `init` proposes: 198 columns, `l2 = 1e-5`", wide, Peer(wide), random) >= 1500,
        compare("Worst first", plain, peer, worst) >= 500,
        compare('A release after each, `scope = "all"`', plain, peer, random, "all", True) >= 400,
    ]
    compare('A release after each, `scope = "one"`', plain, peer, random, "one", True)
    sys.exit(not all(met))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
