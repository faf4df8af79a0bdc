"""From an improper hypothesis to a member of the class.

This sees only a label vector that is already private, and the public class. It costs no privacy.
"""

from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from unlearnd.learning.littlestone.hypotheses import Hypotheses, Labels, distinct_rows
from unlearnd.learning.littlestone.selection import draw


def closest_mixture(hypotheses: Hypotheses, labels: Labels) -> tuple[NDArray[np.float64], float]:
    """The distribution on rows whose worst chance v of differing from `labels` at a point is least.

    Returns it and v. Under any data, a row drawn from it has an expected error within v of that
    of `labels`.
    """
    differs = (hypotheses.matrix != labels).T
    differs = sparse.csr_array(differs[distinct_rows(differs)])
    points, rows = differs.shape
    is_v = np.append(np.zeros(rows), 1)  # the unknowns are the mixture, then v
    solution = linprog(
        is_v,
        A_ub=sparse.hstack([differs, -np.ones((points, 1))]),
        b_ub=np.zeros(points),
        A_eq=[1 - is_v],
        b_eq=[1],
    )
    return solution.x[:-1].clip(min=0), float(solution.x[-1])


def make_proper(hypotheses: Hypotheses, labels: Labels, random: Random) -> int:
    """The row that is `labels`, or else one drawn from the closest mixture."""
    row = hypotheses.row_of(labels)
    return draw(closest_mixture(hypotheses, labels)[0], random) if row is None else row
