"""The bound on ‖θ − θ*‖ that needs no pass over the rows. docs/certificate.md proves it."""

import math

MAX_REACH = 4.0


def distance_bound(residual: float, energy: float, reach: float, margin: float, l2: float) -> float:
    """How far θ = anchor + D is from θ*, if the result is below the radius R of `margin`.

    Each argument is an upper bound, with its rounding error included:
    `residual` on ‖G/n + H·D/n + λθ‖, `energy` on DᵀHD/n, `reach` on c‖D‖, and `margin` on cR.
    """
    if not reach <= MAX_REACH or margin > 100:
        return math.inf
    # ψ = (e^τ − 1 − τ)/τ cancels badly near 0, where its series gives an upper bound.
    psi = reach * (0.5 + reach / 5) if reach < 1e-3 else math.expm1(reach) / reach - 1
    remainder = l2 * psi * psi * energy * math.exp(reach + margin)  # λb²/κ
    bound = (residual + math.sqrt(residual * residual + remainder)) / (2 * l2)
    return bound if math.isfinite(bound) else math.inf
