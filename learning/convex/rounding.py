"""The most that float64 can do to the sums over the rows. docs/certificate.md derives each bound.

They hold for any rows, and for any order of the additions within a block.
"""

import numpy as np
from scipy import sparse

from unlearnd.learning.convex.arrays import Matrix
from unlearnd.learning.convex.kernels import BLOCK_COLUMNS, BLOCK_ROWS
from unlearnd.learning.convex.losses import Loss

UNIT = 1.01 * 2.0**-53  # one operation's relative error; the 1% pays for errors of errors
SLACK = 1 + 1e-6  # a finished bound is raised by this factor, for the rounding of its own formula


def depth(rows: float) -> float:
    """How many roundings a row's term can meet, in a sum that is taken in blocks."""
    return min(rows, BLOCK_ROWS) + rows / BLOCK_ROWS + 1


def score_depth(terms: int) -> float:
    """The same for one product, in a score that is taken in blocks."""
    return min(terms, BLOCK_COLUMNS + terms / BLOCK_COLUMNS)


def score_terms(X: Matrix) -> int:
    """The most products that one row's score adds up."""
    return int(np.diff(X.indptr).max(initial=0) if sparse.issparse(X) else X.shape[1])


def formula_units(classes: int) -> int:
    """The error of a loss's slope at a given score, in units."""
    return 2 * classes + 20


def gradient_error(loss: Loss, rows: int, pull: float, terms: float, length: float) -> float:
    """Of Σ∇ℓ at a point this long, over rows whose slopes' sizes add up to `pull`.

    A product is rounded up to `terms` times on its way into a score.
    """
    formula = formula_units(loss.classes or 1)
    cancelled = formula if loss.classes else 0  # p − 1 keeps the error of p, however small it is
    from_scores = loss.smoothness * terms * length
    return UNIT * ((depth(rows) + formula) * pull + rows * (cancelled + from_scores))


def hessian_error(loss: Loss, rows: int, terms: int, length: float) -> float:
    """Of Σ∇²ℓ at a point this long, in the Frobenius norm."""
    formula = formula_units(loss.classes or 1)
    return UNIT * rows * (2 * depth(rows) + 3 * formula + loss.concordance * terms * length)
