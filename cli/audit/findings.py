"""An audit's results as questions and one-line answers, for the terminal and the report."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from unlearnd.learning.audit.exposure import LINE_UP, Exposure
from unlearnd.learning.audit.run import Audit
from unlearnd.schemas.config import ModelConfig


@dataclass(frozen=True)
class Context:
    """What was audited."""

    version: str
    finished_at: str
    file: str
    rows_read: int
    model: str
    config: ModelConfig
    seed: int | None


class Finding(NamedTuple):
    status: Literal["pass", "fail", "warn", "info"]
    question: str
    answer: str


def findings(context: Context, audit: Audit) -> list[Finding]:
    distances, test, noise = audit.distances, audit.epsilon, audit.noise
    own = audit.tradeoffs.settings[0]
    worst = max(audit.exposure, key=lambda exposure: exposure.membership.rate)
    best_rebuilt = max(exposure.identified.rate for exposure in audit.exposure)
    together = "" if distances.joint is None else f", and all together {share(distances.joint)}"
    matches = "agrees with" if noise.passed else "falls short of"
    return [
        Finding(
            "pass" if distances.passed else "fail",
            "Does the model match a true retraining?",
            f"Over {len(distances.deletions)} deletions, the farthest model used "
            f"{share(distances.largest)} of the distance allowed{together}.",
        ),
        Finding(
            "pass" if test.passed else "fail",
            "Can a test tell unlearned from retrained?",
            f"{'No better' if test.passed else 'Yes, better'} than the promised "
            f"ε = {context.config.epsilon:g} allows. The test shows that ε is at least "
            f"{test.bound.epsilon:,.2f}, with {audit.confidence:.0%} confidence.",
        ),
        Finding(
            "pass" if noise.passed else "fail",
            "Is the noise really there?",
            f"It measures {noise.measured:#.3g}, which {matches} the {noise.needed:#.3g} needed.",
        ),
        Finding(
            "warn" if any(exposure.exposed for exposure in audit.exposure) else "info",
            "What do older releases give away?",
            f"With releases from before a deletion too, an observer tells whether a record was "
            f"there up to {worst.membership.rate:.0%} of the time (chance is 50%), and picks it "
            f"out of {LINE_UP} up to {best_rebuilt:.0%} of the time (chance is {1 / LINE_UP:.0%}).",
        ),
        Finding(
            "info",
            "What does it cost?",
            f"Held-out {audit.tradeoffs.measure} is {score(audit, own.score)} "
            f"({score(audit, own.score_without_noise)} without noise). A deletion takes "
            f"{duration(own.deletion_seconds)}, and training {duration(own.training_seconds)}.",
        ),
    ]


def advice(context: Context, audit: Audit) -> list[str]:
    """What to do about the exposure that was found. Backticks mark code."""
    exposed: list[Exposure] = [exposure for exposure in audit.exposure if exposure.exposed]
    if not exposed:
        limit = (
            "The privacy budget limits every other observer too."
            if context.config.privacy
            else "A cleverer one, or one with more releases, may: only `privacy` rules that out."
        )
        return [f"This observer did not clearly beat chance. {limit}"]
    if context.config.privacy:
        return ["Lower the `epsilon` in `privacy`: this budget is too loose to hide one record."]
    rough_size = round(context.rows_read, -int(math.log10(context.rows_read)))
    tips = [
        "If people outside your control keep old releases, give the model a budget, such as "
        f"`privacy = {{ epsilon = 1.0, delta = 1e-6, releases = 10, records = {rough_size} }}`"
        + (' with `loss = "huber"`' if context.config.loss == "ridge" else "")
        + (' and `method = "checked"`' if context.config.method != "checked" else "")
        + ". Only that limits what releases reveal together. Use a size that is public anyway.",
        "Otherwise have consumers discard each release when the next one comes.",
        "A larger `l2` or `noise` lessens the exposure, at the cost shown below.",
    ]
    if all(exposure.releases > 1 for exposure in exposed):
        tips.append("Single releases gave little away, so a longer `publish_every` helps too.")
    return tips


def share(value: float) -> str:
    return "under 0.1%" if value < 0.001 else f"{value:,.1%}"


def score(audit: Audit, value: float) -> str:
    return f"{value:.1%}" if audit.tradeoffs.measure == "accuracy" else f"{value:.3f}"


def duration(seconds: float) -> str:
    for unit, size in ("µs", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:,.1f} s"
