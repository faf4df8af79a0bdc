"""The rules that `test_surface.py` applies, on changes whose effect is known."""

import pytest

from released.compatibility import breaks


@pytest.mark.parametrize(
    ("trait", "then", "now", "found"),
    [
        ("parameters", "a, b=...", "a=..., b=..., c=..., *, d=...", []),
        ("parameters", "a, /, *, b, c", "z, c, b", []),
        ("parameters", "a, b=...", "a", ["parameter b is gone"]),
        ("parameters", "a", "z", ["parameter a is gone", "parameter z is now required"]),
        ("parameters", "a", "a, /", ["parameter a is gone", "parameter a is now required"]),
        ("parameters", "a=...", "z=..., a=...", ["parameter a is no longer in place 1"]),
        ("parameters", "a", "*, a", ["parameter a is no longer in place 1"]),
        ("parameters", "a=...", "a", ["parameter a is now required"]),
        ("parameters", "a", "a, *, b", ["parameter b is now required"]),
        ("parameters", "a=1, b=...", "a=1, b=2", []),
        ("parameters", "a=1", "a=2", ["parameter a no longer defaults to 1"]),
        ("parameters", "**more", "a=...", ["**more is gone"]),
        ("positionals", ["a", "b"], ["a", "[b...]", "[c]"], []),
        ("positionals", ["a", "b"], ["b"], ["positional a is now b", "positional b is now gone"]),
        ("positionals", ["[a]"], ["a"], ["positional [a] is now a"]),
        ("positionals", ["a..."], ["a"], ["positional a... is now a"]),
        ("positionals", [], ["a"], ["positional a is now required"]),
        ("required", ["a", "b"], ["b", "c"], ["c is now required"]),
        ("labels", ["a", "b"], ["b", "c"], ["its labels lack a"]),
        ("kind", "gauge", "counter", ["its kind was gauge, and is counter"]),
    ],
)
def test_a_change_is_judged(trait, then, now, found):
    assert breaks({trait: then}, {trait: now}) == found


def test_a_name_with_no_traits_must_still_be_there():
    assert breaks({}, {"kind": "new"}) == []
    assert breaks({}, None) == ["it is gone"]
