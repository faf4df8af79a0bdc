"""Records made to be as hard as possible to unlearn."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unlearnd.learning.arrays import Array
from unlearnd.learning.audit.lab import Lab
from unlearnd.learning.features import Encoder
from unlearnd.learning.rows import Batch

# (copies, length). A solver stops once it is inside its tolerance, so the strongest outlier need
# not be the worst. With steps this close, one of them leaves a good part of the tolerance.
_STRENGTHS = [
    *((copies, 1.0) for copies in (8, 1, 2, 3, 5, 16, 32)),
    *((1, 0.6**power) for power in range(1, 14)),
]
_WIDEST_EIGENPROBLEM = 2000


def outliers(lab: Lab, theta: Array, one_at_a_time: bool) -> Iterator[Batch]:
    """Groups of equal rows with new ids, and the label that the model θ expects least."""
    row = _within_limits(lab, _least_known_direction(lab))
    score, first = theta @ row, len(lab.records.y)
    if lab.config.loss == "softmax":
        label = float(score.argmin())
    else:
        label = 1.0 if score < 0 else 0.0 if lab.config.loss == "logistic" else -1.0
    for copies, length in _STRENGTHS:
        if copies == 1 or not one_at_a_time:
            rows = np.tile(length * row, (copies, 1))
            yield Batch(range(first, first + copies), rows, np.full(copies, label))


def _least_known_direction(lab: Lab) -> Array:
    """Only the penalty pulls the model back along it, so solvers are slowest there."""
    X = lab.records.X
    if X.shape[1] > _WIDEST_EIGENPROBLEM:
        return np.eye(X.shape[1], 1, -int((X * X).sum(axis=0).argmin())).ravel()
    return np.asarray(np.linalg.eigh(sparse.csr_array(X.T @ X).toarray())[1][:, 0], np.float64)


def _within_limits(lab: Lab, direction: Array) -> Array:
    """The longest multiple with no block longer than the encoder's, which a proof may rely on."""
    encoder = Encoder(lab.config.columns, lab.config.label)
    lengths = [
        np.linalg.norm(direction[block.slice], 2 if block.kind in ("text", "vector") else 1)
        for block in encoder.blocks
    ]
    return direction * (encoder.scale / float(np.max([*lengths, abs(direction[-1])])))
