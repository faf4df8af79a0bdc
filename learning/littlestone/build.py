"""Builds the class that a config asks for, refuses one past a limit, and says how it will fare."""

import msgspec
import numpy as np

from unlearnd.learning.littlestone import hypotheses
from unlearnd.learning.littlestone.classes import MAX_GRID, FiniteClass, StringPoints
from unlearnd.learning.littlestone.config import ClassConfig, RuleConfig, RuleTable
from unlearnd.learning.littlestone.domains import Domain, domain_of
from unlearnd.learning.littlestone.hypotheses import Labels
from unlearnd.learning.littlestone.table import read_table
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.outputs import MAX_RELEASE_BYTES

MAX_BINS = 4096

_DEFAULT_BINS = {"stumps": 16, "thresholds": 256, "intervals": 32, "points": 256}
_ON_ONE_FEATURE = {
    "thresholds": hypotheses.thresholds,
    "intervals": hypotheses.intervals,
    "points": hypotheses.points,
}


def build_class(config: ClassConfig) -> FiniteClass | StringPoints:
    """Raises `ConfigError` for a class past a limit, before building it."""
    features, kind = config.columns, config.hypotheses
    if isinstance(kind, RuleTable):
        return _table_class(config, kind)
    bins = config.bins or _DEFAULT_BINS[kind]
    if bins > MAX_BINS:
        raise ConfigError(f"bins = {bins:,} is past the limit of {MAX_BINS:,}")
    if kind == "stumps":
        return _stump_class(config, bins)
    if len(features) > 1:
        raise ConfigError(
            f'hypotheses = "{kind}" takes one feature, not {len(features)}; keep one, or use '
            'hypotheses = "stumps"'
        )
    if kind == "points" and features[0].text:
        return StringPoints(config.label, features[0].name)
    domain = domain_of(features[0], bins)
    block = _with_other_cell(_ON_ONE_FEATURE[kind](domain.size))
    _require_fit(config, domain)
    return FiniteClass(config.label, [domain], [block])


def advice(config: RuleConfig) -> list[str]:
    """What an operator should know of `learner = "lists"`. It comes from the config alone."""
    if config.learner != "lists":
        return []
    try:
        rules = build_class(config)
    except ConfigError:  # which building the learner reports
        return []
    if isinstance(rules, FiniteClass):
        return [_search_advice(rules)]
    lines = ['learner = "lists" needs no search on text: each chunk votes for its best string']
    if not (config.privacy and config.privacy.per_subject):
        lines.append(
            "the budget protects records, not people: a string that one person has in many "
            "records can be published; set privacy.per_subject to protect people"
        )
    return lines


def _search_advice(rules: FiniteClass) -> str:
    if rules.searchable:
        return (
            f'learner = "lists" runs the paper\'s search on these {rules.rules:,} rules. A chunk '
            "whose search runs out of work falls back to listing its best rules; that depends on "
            "its records, and is not reported"
        )
    points = f"{rules.points:,}" if rules.points < 10**9 else "over a billion"
    most = min(MAX_GRID, hypotheses.MAX_ENTRIES // rules.rules)
    return (
        "learner = \"lists\" will never run the paper's search: the stumps' grid has "
        f"{points} points, and the limit is {most:,}. Every chunk falls back to listing its best "
        'rules, which is as private. Use fewer features or bins, or learner = "exponential"'
    )


def _stump_class(config: ClassConfig, bins: int) -> FiniteClass:
    domains: list[Domain] = []
    blocks: list[Labels] = []
    entries = 0
    for feature in config.columns:
        domains.append(domain := domain_of(feature, bins))
        entries += 2 * domain.size**2
        hypotheses.require_size(entries, f"stumps on the features up to {feature.name!r}")
        size = domain.size
        tests = hypotheses.points(size) if feature.categories else hypotheses.thresholds(size)[1:]
        if not blocks:  # the first block also holds the two constant rules
            tests = np.vstack([np.zeros(size, dtype=bool), tests])
        tests = _with_other_cell(tests)
        blocks.append(np.vstack([tests, ~tests]))
    _require_fit(config, max(domains, key=lambda domain: domain.size))
    return FiniteClass(config.label, domains, blocks)


def _table_class(config: ClassConfig, table: RuleTable) -> FiniteClass:
    if len(classes := config.label.classes or ()) != 2:
        raise ConfigError("a rule table needs a label with two classes")
    try:
        domain, matrix, names = read_table(table.text, config.columns, classes)
    except ConfigError as error:
        raise ConfigError(f"the rule table {table.table}: {error}") from None
    _require_fit(config, domain)
    return FiniteClass(config.label, [domain], [_with_other_cell(matrix)], names)


def _with_other_cell(matrix: Labels) -> Labels:
    return np.pad(matrix, ((0, 0), (0, 1)))


def _require_fit(config: ClassConfig, domain: Domain) -> None:
    """A rule that names every cell one by one must fit a release, with room for the rest."""
    longest = [domain.cases([cell]) for cell in range(domain.size)]
    size, limit = len(msgspec.json.encode([config.columns, longest])), MAX_RELEASE_BYTES - 40_000
    if size > limit:
        raise ConfigError(
            f"a release of this class could take {size:,} bytes, and the limit is {limit:,}; use "
            "fewer points or categories, or shorter names"
        )
