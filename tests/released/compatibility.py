"""Which changes to a recorded name would break a program. Additions do not."""

import inspect
from itertools import zip_longest

# Traits that list what a program may rely on, and so may only grow.
GROWING = ("bases", "keys", "choices", "labels", "types", "always")


def breaks(then, now):
    """A phrase for each way in which `now` fails a program that was written for `then`."""
    if now is None:
        return ["it is gone"]
    found = []
    for trait, old in then.items():
        new = now.get(trait)
        if trait == "parameters" and new is not None:
            found += _parameters(old, new)
        elif trait == "positionals":
            found += _positionals(old, new)
        elif trait == "required":
            found += [f"{name} is now required" for name in new or () if name not in old]
        elif trait in GROWING:
            found += [f"its {trait} lack {item}" for item in old if item not in (new or ())]
        elif new != old:
            found.append(f"its {trait} was {old}, and is {new}")
    return found


def _parameters(then, now):
    """Each is written as in a `def`, so Python's own parser can read it."""
    old, new = (inspect.signature(eval(f"lambda {text}: 0")).parameters for text in (then, now))
    by_place = [p for p in new.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    by_name = {n: p for n, p in new.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    given = set()  # the new parameters that every old call fills
    for place, p in enumerate(old.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            if all(q.kind != p.kind for q in new.values()):
                yield f"{p} is gone"
            continue
        at_place = by_place[place] if place < len(by_place) else None
        heir = at_place if p.kind == p.POSITIONAL_ONLY else by_name.get(p.name)
        if heir is None:
            yield f"parameter {p.name} is gone"
        elif p.kind == p.POSITIONAL_OR_KEYWORD and heir is not at_place:
            yield f"parameter {p.name} is no longer in place {place + 1}"
        if heir and p.default is p.empty:
            given.add(heir.name)
        elif heir and p.default is not ... and heir.default not in (p.default, p.empty):
            yield f"parameter {p.name} no longer defaults to {p.default!r}"
    for p in [*by_place, *by_name.values()]:
        if p.default is p.empty and p.name not in given:
            given.add(p.name)
            yield f"parameter {p.name} is now required"


def _positionals(then, now):
    """Each is in the form of a usage line: `name`, `[name]`, `name...` or `[name...]`."""
    for old, new in zip_longest(then, now):
        if old is None:
            if not new.startswith("["):
                yield f"positional {new} is now required"
        elif new not in _at_least(old):
            yield f"positional {old} is now {new or 'gone'}"


def _at_least(usage):
    name = usage.strip("[].")
    forms = [f"{name}..."] if "..." in usage else [name, f"{name}..."]
    return [f"[{form}]" for form in forms] + ([] if usage.startswith("[") else forms)
