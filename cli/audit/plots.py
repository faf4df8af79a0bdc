"""The audit report's figures."""

from itertools import pairwise

from unlearnd.cli.audit.findings import duration, score, share
from unlearnd.cli.pages.svg import Axis, Chart, decades, round_ticks
from unlearnd.learning.audit.distance import Distances
from unlearnd.learning.audit.epsilon import Bound
from unlearnd.learning.audit.run import Audit

_SMALLEST_SHARE = 1e-5


def distance_plot(distances: Distances) -> str:
    deletions = list(enumerate(distances.deletions, 1))
    nearest = min(deletion.distance / deletion.tolerance for _, deletion in deletions)
    shares = decades(min(max(nearest, _SMALLEST_SHARE), 0.01), max(distances.largest, 2))
    turns = round_ticks(0, max(len(deletions), 5))
    chart = Chart(
        "The distance from a true retraining after each deletion",
        Axis("deletion", turns),
        Axis("distance, as a share of Δ", shares, lambda tick: f"{100 * tick:g}%", log=True),
    )
    chart.line([(0, 1), (turns[-1], 1)], "limit")
    chart.note(turns[-1], 1, "Δ: the most that is allowed")
    chart.line([(turn, d.bound / d.tolerance) for turn, d in deletions], "quiet")
    for turn, deletion in deletions:
        used = deletion.distance / deletion.tolerance
        chart.dot(turn, used, "second" if deletion.influential else "first", share(used))
    legend = {"first": "random record", "second": "influential record", "quiet": "proved bound"}
    return _figure(chart, legend)


def score_plot(bound: Bound) -> str:
    chart = Chart(
        "The test's scores for releases of the unlearned and of the retrained model",
        Axis("the test's score, in standard deviations", round_ticks(*_ends(bound.edges))),
        Axis("trials", round_ticks(0, max(bound.unlearned + bound.retrained)), "{:,.0f}".format),
    )
    for counts, style in (bound.retrained, "first"), (bound.unlearned, "second"):
        bins = zip(pairwise(bound.edges), counts, strict=True)
        outline = [(edge, count) for edges, count in bins for edge in edges]
        chart.line([(bound.edges[0], 0), *outline, (bound.edges[-1], 0)], f"area {style}")
    return _figure(chart, {"first": "retrained: never saw the outliers", "second": "unlearned"})


def tradeoff_plot(audit: Audit) -> str:
    settings, measure = audit.tradeoffs.settings, audit.tradeoffs.measure
    guess = audit.tradeoffs.constant_guess
    times = decades(*_ends([max(setting.deletion_seconds, 1e-6) for setting in settings]))
    low, high = _ends([guess, *(setting.score for setting in settings)])
    scores = round_ticks(max(low, guess - 0.1), high + 0.005)
    chart = Chart(
        f"Held-out {measure} against the time for a deletion, for each setting",
        Axis("time for a deletion", times, duration, log=True),
        Axis(f"held-out {measure}", scores, lambda tick: score(audit, tick)),
    )
    chart.line([(times[0], guess), (times[-1], guess)], "quiet")
    chart.note(times[-1], guess, "a constant guess")
    for setting in reversed(settings):
        style = "second" if setting is settings[0] else "first"
        tip = f"l2 = {setting.l2:.3g}, noise = {setting.noise:.3g}"
        chart.dot(setting.deletion_seconds, setting.score, style, tip)
    return _figure(chart, {"second": "this config", "first": "other settings"})


def _ends(values: list[float]) -> tuple[float, float]:
    return min(values), max(values)


def _figure(chart: Chart, legend: dict[str, str]) -> str:
    keys = " ".join(f'<span class="key {style}">{name}</span>' for style, name in legend.items())
    return f'<figure class="fitted">{chart}<figcaption>{keys}</figcaption></figure>'
