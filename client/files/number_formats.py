"""How a workbook's number format shows a whole number that is an id or a subject."""

import operator
import re
from functools import lru_cache
from typing import NamedTuple

from unlearnd.client.files.marks import Doubt, Mark, Shown

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|e[-+]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[0-9]+(?:\.[0-9]+)?)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_DIGITS = ("0", "#", "?")
_LONGEST = 255  # Excel's limit
_SPACED_THOUSANDS = re.compile(r"#+(?:\\?\s#{3})*\\?\s##0")
_QUANTITY = Doubt(
    "is formatted as an amount, a percentage or with an exponent, so it may not be what was typed; "
    "format the column as text, and enter it again"
)


class _Section(NamedTuple):
    """The part of a format that is for some of the numbers."""

    condition: tuple[str, float] | None
    parts: list[str]  # a digit's placeholder, or a backslash and then text to show
    is_quantity: bool


def format_mark(number: int, code: str) -> Mark | None:
    """None if the format shows the digits, perhaps with separators or with zero decimals."""
    if len(code) > _LONGEST:
        return _QUANTITY
    section = next((section for section in _sections(code) if _is_for(section, number)), None)
    if section is None or section.is_quantity:
        return _QUANTITY
    if not any(part in _DIGITS for part in section.parts):
        return None
    if (text := _fill(section.parts, digits := str(abs(number)))) in (digits, ""):
        return None
    return Shown(text) if number >= 0 else _QUANTITY


def _is_for(section: _Section, number: int) -> bool:
    return not section.condition or _COMPARE[section.condition[0]](number, section.condition[1])


def _fill(parts: list[str], digits: str) -> str:
    """Digits fill the placeholders from the right, and the first takes all that are left."""
    first = next(place for place, part in enumerate(parts) if part in _DIGITS)
    shown = []
    for place, part in reversed(list(enumerate(parts))):
        if part in _DIGITS:
            digits, taken = ("", digits) if place == first else (digits[:-1], digits[-1:])
            shown.append(taken or ("0" if part == "0" else ""))
        else:
            shown.append(part[1:])
    return "".join(reversed(shown)).strip()


@lru_cache(maxsize=256)
def _sections(code: str) -> list[_Section]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(_SPACED_THOUSANDS.sub("#,##0", code)):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [_section(tokens) for tokens in sections]


def _section(tokens: list[str]) -> _Section:
    condition, parts, marks = None, [], set()
    for token in tokens:
        if found := _CONDITION.fullmatch(token):
            condition = found[1], float(found[2])
        elif token.lower() in (".", ",", "%", "/", "e+", "e-"):
            marks.add(token.lower())
        elif token in _DIGITS or token.lower() in ("general", "@"):
            if "." not in marks:
                parts.append(token if token in _DIGITS else "#")
        elif text := _literal(token):
            parts.append("\\" + text)
    words = "".join(part[1:] for part in parts).strip()
    is_quantity = bool(marks - {".", ","} or (marks and words)) or "$" in words
    return _Section(condition, parts, is_quantity)


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):  # a currency, and then a locale
        return "$" if token[2] not in "-]" else ""
    # The rest are a colour or padding.
    return {'"': token[1:-1], "\\": token[1:]}.get(token[0], "")
