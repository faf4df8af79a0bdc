"""Runs the production engine on a journal in memory and a virtual clock.

`script` draws the steps from a seed, `world` drives the machine through them, and `judge` holds all
that becomes durable against the six invariants.
"""

from support.registry import registered
from support.simulation.judge import Violation, require
from support.simulation.roster import ROSTER
from support.simulation.script import PRIVATE, draw, without_one_record
from support.simulation.world import World


def check(seed):
    """Returns the judge, or raises `Violation` with the seed and a short history that causes it."""
    steps = draw(seed)
    with registered(ROSTER):
        try:
            return _run(steps)
        except Violation as first:
            steps = _shorten(steps, first.invariant)
        found, history = _violation(steps), "".join(f"\n  {step}" for step in steps)
        raise Violation(found.invariant, f"{found.cause}\nseed {seed}:{history}")


def _run(steps):
    judge = World(prompt=False).run(steps)
    one, other = (World(prompt=True).run(twin) for twin in (steps, without_one_record(steps)))
    alike = one.appearances[PRIVATE] == other.appearances[PRIVATE]
    require(6, alike, "one record changed the kinds or times of the private model's versions")
    return judge


def _violation(steps):
    try:
        _run(steps)
    except Violation as violation:
        return violation
    return None


def _shorten(steps, invariant):
    length = len(steps)
    while length := length // 2:
        for start in reversed(range(0, len(steps), length)):
            shorter = steps[:start] + steps[start + length :]
            if (found := _violation(shorter)) and found.invariant == invariant:
                steps = shorter
    return steps
