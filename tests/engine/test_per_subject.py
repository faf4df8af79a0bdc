"""`privacy.per_subject`: nobody may have more records than the budget protects."""

import pytest

from support.events import add, delete, publish
from support.memory import MemoryService
from support.service import small_models
from unlearnd.schemas.errors import ConfigError


def private(more=""):
    budget = f"privacy = {{ epsilon = 1.0, delta = 1e-6, releases = 2, records = 99{more} }}"
    return small_models("m").replace('publish_every = "0s"', budget)


def codes(outputs):
    return [output.code for output in outputs if hasattr(output, "code")]


def test_records_past_a_persons_share_are_rejected():
    service = MemoryService(private(", per_subject = 2"))
    outputs = service.send(add(1, "a@x.org"), add(2, "A@x.org"), add(3, "a@x.org "), add(4))
    assert codes(outputs) == ["too_many_records", "bad_event"]
    service.restart()
    replacing, moving = add(1, "a@x.org", record={"x": 9, "y": "no"}), add(5, "a@x.org")
    assert codes(service.send(replacing, add(5, "b"), moving)) == ["too_many_records"]
    assert codes(service.send(delete(2), moving)) == []


@pytest.mark.parametrize(
    ("subjects", "cause"), [("aaa", "more stored records"), (["a", None], "have no subject")]
)
def test_it_cannot_be_claimed_over_records_that_break_it(subjects, cause):
    service = MemoryService(private())
    service.send(*(add(id, subject) for id, subject in enumerate(subjects)))
    with pytest.raises(ConfigError, match=cause):
        service.restart(private(", per_subject = 2"))


def test_it_is_fixed_once_budget_is_spent():
    service = MemoryService(private(", per_subject = 2"))
    service.send(add(1, "a"), publish())
    service.wait()
    with pytest.raises(ConfigError, match="per_subject"):
        service.restart(private(", per_subject = 3"))
