"""JSON lines. The columns are the keys of the first objects."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from unlearnd.client.files.cells import fold
from unlearnd.client.files.limits import check_width, take
from unlearnd.client.files.marks import Doubt, Mark, marked
from unlearnd.client.files.options import FileError
from unlearnd.client.files.table import HEAD, HEAD_BYTES, Grid, Line

_REPEATED = Doubt("is in the object twice, with different values; rename one")


class _Repeating(dict[str, Any]):
    """An object that gives some names several values, as one made from a join does."""

    repeated: set[str]


def read_json_lines(text: Iterator[str], expect: Sequence[str]) -> Grid:
    numbered = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    head = take(numbered, HEAD, HEAD_BYTES, lambda entry: len(entry[1]))
    keys: dict[str, None] = {}
    for _, line in head:
        keys |= dict.fromkeys(json_object(line) or ())
        check_width(len(keys))
    if head and not keys:
        raise FileError("it is not JSON lines, with an object on each line; try `jq -c '.[]'`")
    long = len(head) == HEAD or sum(len(line) for _, line in head) > HEAD_BYTES
    names: dict[str, str] = {}
    for key in [*keys, *(expect if long else ())]:  # these may first appear further down
        names.setdefault(fold(key), key)
    source = chain(iter(head), numbered)  # which lets go of the head once it is past it

    def lines() -> Iterator[Line]:
        for number, line in source:
            if (found := json_object(line)) is None:
                yield Line(number, [], "is not a JSON object")
            elif len(cells := {fold(key): cell for key, cell in found.items()}) < len(found):
                yield Line(number, [], "has keys that differ only in case or spacing")
            else:
                yield Line(number, marked([cells.get(key) for key in names], _marks(found, names)))

    return Grid(list(names.values()), lines())


def json_object(line: str) -> dict[str, Any] | None:
    try:
        value = _decode(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) == len(pairs):
        return found
    repeating = _Repeating(found)
    repeating.repeated = {fold(name) for name, value in pairs if value != found[name]}
    return repeating


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _marks(found: dict[str, Any], names: Iterable[str]) -> dict[int, Mark]:
    if not isinstance(found, _Repeating):
        return {}
    return {place: _REPEATED for place, name in enumerate(names) if name in found.repeated}
