"""An audit's results as questions and one-line answers, for the terminal and the report."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from unlearnd.learning.audit.exposure import LINE_UP
from unlearnd.learning.audit.noise import Fault, NoiseTest
from unlearnd.learning.audit.run import Audit
from unlearnd.learning.boosting.config import BoostingConfig
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.strength import too_large

Status = Literal["pass", "fail", "warn", "info"]

_FAULTS: dict[Fault, str] = {
    "faint": "Some releases or parameters get too little.",
    "repeated": "The same values come more than once.",
    "correlated": "Its values are not independent.",
    "not_gaussian": "It is not Gaussian.",
}


@dataclass(frozen=True)
class Context:
    """What was audited."""

    version: str
    finished_at: str
    file: str
    rows_read: int
    model: str
    config: ConvexConfig | BoostingConfig
    seed: int | None


class Finding(NamedTuple):
    status: Status
    question: str
    answer: str


def findings(config: ConvexConfig, audit: Audit) -> list[Finding]:
    distances = audit.distances
    own = audit.tradeoffs.settings[0]
    worst = max(audit.exposure, key=lambda exposure: exposure.membership.rate)
    best_rebuilt = max(exposure.identified.rate for exposure in audit.exposure)
    together = ""
    if distances.joint is not None:
        together = f" All together used {share(distances.joint)} of what the noise hides."
    match = Finding(
        _verdict(distances.passed),
        "Does the model match a true retraining?",
        f"Over {len(distances.deletions)} deletions, the farthest model used "
        f"{share(distances.largest)} of the distance allowed.{together}",
    )
    return [
        _discounted(match, config),
        _discounted(_epsilon_finding(config.epsilon, audit), config),
        _noise_finding(audit.noise),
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


def _discounted(finding: Finding, config: ConvexConfig) -> Finding:
    """A test whose limit comes from ε and δ is no comfort if they allow anything."""
    if finding.status != "pass" or not (figure := too_large(config.epsilon, config.delta)):
        return finding
    answer = f"{finding.answer} But {figure} allows so much that this proves little."
    return Finding("warn", finding.question, answer)


def _epsilon_finding(promise: float, audit: Audit) -> Finding:
    test, status = audit.epsilon, _verdict(audit.epsilon.passed)
    shown = (
        f"than the promised ε = {promise:g} allows. The test shows that ε is at least "
        f"{test.bound.epsilon:,.2f}, with {audit.confidence:.0%} confidence."
    )
    if test.bound.epsilon > promise:
        answer = f"Yes, better {shown}"
    elif test.largest > 1:
        answer = f"It may: deleted outliers left {share(test.largest)} of the distance allowed."
    elif test.distance > 1:
        answer = f"It may: deleted outliers left {share(test.distance)} of what the noise hides."
    elif test.retrained_cleanly is False:
        answer = (
            f"It may: no clean retraining came within {test.releases} releases of a deletion, "
            "so its traces can add up without limit."
        )
    elif not audit.noise.passed:
        status, answer = "warn", "This one could not, but it relies on the noise, which failed."
    else:
        answer = f"No better {shown}"
    return Finding(status, "Can a test tell unlearned from retrained?", answer)


def _noise_finding(noise: NoiseTest) -> Finding:
    short = noise.measured < noise.least
    size = (
        f"Over {noise.releases:,} releases it measures {noise.measured:#.3g}, "
        f"{'short of' if short else 'against'} the {noise.needed:#.3g} needed."
    )
    faults = [_FAULTS[fault] for fault in noise.faults if not (short and fault == "faint")]
    rest = ["No repeat or correlation was found."] if noise.passed else faults
    return Finding(_verdict(noise.passed), "Is the noise really there?", " ".join([size, *rest]))


def _verdict(passed: bool) -> Status:
    return "pass" if passed else "fail"


def advice(context: Context, audit: Audit) -> list[str]:
    """What to do about the exposure that was found. Backticks mark code."""
    if not audit.passed:
        return ["The guarantee failed above, so rely on none of these figures as a limit."]
    exposed = [exposure for exposure in audit.exposure if exposure.exposed]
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
