"""The convex unlearning methods, each behind the interface in `base`."""

import math

from unlearnd.learning.methods.anchored import Anchored
from unlearnd.learning.methods.base import Method, MethodType, Settings
from unlearnd.learning.methods.paper import PAPER_METHODS
from unlearnd.learning.methods.wide import Wide
from unlearnd.learning.preconditioners import MAX_MATRIX_SIDE
from unlearnd.learning.rows import DenseRows, Rows


def _checked(settings: Settings, rows: Rows) -> Method:
    parameters = math.prod(settings.loss.shape(rows.width))
    has_room_for_hessian = isinstance(rows, DenseRows) and parameters <= MAX_MATRIX_SIDE
    return Anchored(settings, rows) if has_room_for_hessian else Wide(settings, rows)


METHODS: dict[str, MethodType] = {"checked": _checked, **PAPER_METHODS}
