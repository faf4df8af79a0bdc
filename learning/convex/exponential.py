"""eˣ in plain arithmetic. A loop that calls the C library's cannot use vector instructions."""

import math

import numpy as np

from unlearnd.learning.convex.compiling import inlined

_LARGEST = 708.0  # e to this power, and its reciprocal, are still normal numbers
_ROUNDER = 1.5 * 2.0**52  # a sum with it is a whole number, which its last bits spell
_LOG2_E = math.log2(math.e)
# ln 2 in two parts. The first is short enough that its product with a whole number is exact.
_LN2, _LN2_REST = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@inlined
def exp(x: float) -> float:
    """2ᵏ·eʳ with |r| ≤ ln(2)/2, within 2 units in the last place. It stays level past ±708."""
    x = _LARGEST if x > _LARGEST else -_LARGEST if x < -_LARGEST else x  # NaN stays NaN
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r, series = x - k * _LN2 - k * _LN2_REST, 0.0
    for coefficient in _SERIES:
        series = series * r + coefficient
    exponent_bits = (np.float64(rounded).view(np.int64) + 1023) << 52
    return float(series * np.int64(exponent_bits).view(np.float64))
