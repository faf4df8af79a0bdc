"""The array types of the maths. All numbers are float64."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Columns: TypeAlias = NDArray[np.uint32]  # unsigned, so that compiled loops index without a test
Matrix: TypeAlias = Any  # one row for each record: an Array, or a scipy.sparse.csr_array
