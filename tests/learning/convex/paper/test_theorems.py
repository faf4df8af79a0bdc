import itertools
import math

import pytest

from unlearnd.learning.convex.noise import gaussian_delta
from unlearnd.learning.convex.paper.theorems import (
    Problem,
    Theorem9,
    Theorem10,
    Theorem14,
    Theorem28,
    Theorem30,
    gap,
)

A = Problem(1, 0.25, radius=10, records=10_000, dimension=20, epsilon=1, delta=1e-5)  # logistic
B = Problem(6, 1, radius=5, records=4096, dimension=5, epsilon=0.5, delta=1e-6)  # ridge


def balanced(theorem, problem, iterations):
    return theorem(problem, theorem.balanced_l2(problem, iterations), iterations)


def nine_digits(value):
    return pytest.approx(value, rel=1e-9, abs=0)


# γ, η, T, T₁, T₁₀₀₀, σ
GOLDEN = {
    Theorem9(A, 0.01, 100): "0.9259259259 7.407407407 188.5180995 100 100 1.961326422e-4",
    Theorem9(B, 0.1, 40): "0.8333333333 1.666666667 71.55313563 40 40 9.168424873e-4",
    Theorem28(A, 0.01, 100): (
        "0.9259259259 7.407407407 188.5180995 135.9402828 140.6293785 4.152312305e-4"
    ),
    Theorem28(B, 0.1, 40): (
        "0.8333333333 1.666666667 71.55313563 55.47841039 57.36643977 1.902095762e-3"
    ),
    balanced(Theorem10, A, 100): "0.9877389598 7.901911679 508.8970608 100 100 1.070332106",
    balanced(Theorem10, B, 40): "0.9604386122 1.920877224 145.3570841 40 40 1.550626590",
    balanced(Theorem30, A, 100): "0.9891021690 7.912817352 549.4806146 100 1e8 1.970437356",
    balanced(Theorem30, B, 40): "0.9622390543 1.924478109 149.2245235 40 4e7 3.692387011",
    Theorem14(A, 0.01, 1): (
        "0.9259259259 7.407407407 260.0585185 198.3901208 493.1594393 2.017163718e-4"
    ),
    Theorem14(B, 0.1, 5, 7 / 6): (
        "0.8333333333 1.666666667 110.2958993 1221.219322 2873.102171 9.391651838e-4"
    ),
}


@pytest.mark.parametrize("theorem", GOLDEN, ids=lambda theorem: type(theorem).__name__)
def test_golden_values(theorem):
    assert [
        math.exp(-theorem.rate),
        theorem.step_size,
        theorem.training_steps,
        theorem.update_steps(1),
        theorem.update_steps(1000),
        theorem.sigma,
    ] == nine_digits([float(value) for value in GOLDEN[theorem].split()])


def test_golden_least_iterations():
    assert Theorem28(A, 0.01, 100).least_iterations == nine_digits(87.67947855)
    assert Theorem28(B, 0.1, 40).least_iterations == nine_digits(33.00527405)


def test_golden_penalties():
    assert Theorem10.balanced_l2(A, 100) == nine_digits(1.551654927e-3)
    assert Theorem10.balanced_l2(B, 40) == nine_digits(2.059547968e-2)
    assert Theorem30.balanced_l2(A, 100) == nine_digits(1.377237783e-3)
    assert Theorem30.balanced_l2(B, 40) == nine_digits(1.962139529e-2)


@pytest.mark.parametrize(
    ("theorem", "shards", "leverage", "steps"),
    [(Theorem14(A, 0.01, 1), 100, 100, 9920), (Theorem14(B, 0.1, 5, 7 / 6), 128, 8, 19540)],
)
def test_golden_shard_layouts(theorem, shards, leverage, steps):
    assert (theorem.shards, theorem.leverage) == (shards, leverage)
    assert theorem.shard_steps(theorem.update_steps(1), changed=2) == steps


@pytest.mark.parametrize(
    ("epsilon", "delta", "sigma"),
    [(1, 1e-5, 4.900555169), (0.1, 1e-6, 52.66016613), (4, 1e-5, 1.296076409)],
)
def test_golden_noise_for_a_unit_shift(epsilon, delta, sigma):
    assert 1 / (math.sqrt(2) * gap(math.log(1 / delta), epsilon)) == nine_digits(sigma)


@pytest.mark.parametrize("kind", [Theorem9, Theorem28, Theorem10, Theorem30, Theorem14])
def test_the_exact_gaussian_curve_confirms_each_tolerance(kind):
    """Two models within the tolerance of one point are hidden by σ, and by any larger σ."""
    grid = itertools.product([0.1, 1, 8], [1e-3, 1e-9], [1e-4, 0.1], [1, 30])
    for epsilon, delta, l2, excess in grid:
        problem = Problem(1, 0.25, 10, 5000, 20, epsilon, delta)
        iterations = math.ceil(Theorem28(problem, l2, 1).least_iterations)
        theorem = kind(problem, l2, 1 if kind is Theorem14 else iterations)
        sigma = theorem.sigma * excess
        share = delta / 2 if kind in (Theorem28, Theorem14) else delta
        assert gaussian_delta(epsilon, 2 * theorem.tolerance(sigma) / sigma) <= share
