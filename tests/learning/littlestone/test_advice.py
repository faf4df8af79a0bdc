"""What the operator is told of `learner = "lists"`, held against what a release then does."""

from contextlib import suppress

import msgspec
import pytest

from support import people
from unlearnd.learning.learner import Uncertified
from unlearnd.learning.littlestone import lists
from unlearnd.learning.littlestone.build import advice

X = {"range": (0, 16)}


@pytest.mark.parametrize(
    ("features", "settings", "searches"),
    [
        ("a", {"hypotheses": "intervals"}, True),
        ("abc", {}, True),
        ("abcd", {}, False),
        ("ab", {"bins": 127}, True),  # with the cell for a missing value, 2¹⁴ points
        ("ab", {"bins": 128}, False),
    ],
)
def test_the_advice_foretells_whether_the_search_runs(
    model, monkeypatch, features, settings, searches
):
    started = []
    monkeypatch.setattr(lists, "reduce_tree", lambda *given: started.append(given) or {0})
    rules = model(dict.fromkeys(features, X), learner="lists", **settings)
    with suppress(Uncertified):
        rules.apply([{"a": 1, "y": 1}]).learner.release()
    [line] = advice(rules.config)
    assert bool(started) == searches
    assert ("runs the paper's search" in line, "will never run" in line) == (searches, not searches)


@pytest.mark.parametrize(("features", "size"), [(4, "83,521"), (400, "over a billion")])
def test_the_fallback_comes_with_its_cause_and_a_way_out(model, features, size):
    [line] = advice(model({f"x{n}": X for n in range(features)}, learner="lists").config)
    assert f"grid has {size} points" in line
    assert 'fewer features or bins, or learner = "exponential"' in line


@pytest.mark.parametrize("per_subject", [None, 1, 5])
def test_text_is_said_to_protect_records_unless_it_protects_people(model, per_subject):
    settings = {"hypotheses": "points", "learner": "lists", "per_subject": per_subject}
    first, *rest = advice(model({"s": {"text": 8}}, **settings).config)
    assert "no search on text" in first
    assert ["records, not people" in line for line in rest] == ([] if per_subject else [True])


def test_other_models_get_no_advice(model):
    exponential = model({"x": X}).config
    refused = msgspec.structs.replace(exponential, learner="lists", bins=10**6)
    assert advice(exponential) == advice(refused) == advice(people.config(learner="lists")) == []
