"""Small charts as inline SVG. Colours come from the page's style sheet, by class."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

WIDE, NARROW, HEIGHT = 440, 380, 280  # any wider, and its text would be too small on a phone
_LEFT, _TOP, _BOTTOM = 72, 18, HEIGHT - 48


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    label: Callable[[float], str] = "{:g}".format
    log: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value lies. One beyond an end is drawn on it."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)


def round_ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Multiples of a round step that cover the range, in about `most` steps or fewer."""
    rough = ((high - low) or abs(high) or 1) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def short(value: float) -> str:
    """A tick's label."""
    for unit, least, size in ("bn", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e4, 1e3):
        if abs(value) >= least:
            return f"{value / size:.4g}{unit}"
    return f"{value:z.6g}"


def decades(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(low))
    return [10.0**i for i in range(first, max(math.ceil(math.log10(high)), first + 1) + 1)]


class Chart:
    def __init__(self, description: str, x: Axis, y: Axis, width: int = WIDE) -> None:
        self._width, self._right = width, width - 24
        self._description, self._x_axis, self._y_axis = description, x, y
        self._parts: list[str] = []
        for tick in y.ticks:
            self.line([(x.ticks[0], tick), (x.ticks[-1], tick)], "grid")
            self._text(_LEFT - 8, self._y(tick) + 4, y.label(tick), "end")
        for tick in x.ticks:
            self._text(self._x(tick), _BOTTOM + 18, x.label(tick), "middle")
        self._text((_LEFT + self._right) / 2, HEIGHT - 8, x.title, "middle")
        self._parts.append('<g transform="rotate(-90)">')
        self._text(-(_TOP + _BOTTOM) / 2, 14, y.title, "middle")
        self._parts.append("</g>")

    def line(self, points: Iterable[tuple[float, float]], style: str) -> None:
        path = " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in points)
        self._parts.append(f'<polyline class="{style}" points="{path}"/>')

    def dot(self, x: float, y: float, style: str, tip: str) -> None:
        self._parts.append(
            f'<circle class="{style}" cx="{self._x(x):.1f}" cy="{self._y(y):.1f}" r="4.5">'
            f"<title>{escape(tip)}</title></circle>"
        )

    def note(self, x: float, y: float, text: str) -> None:
        """Write just above a point, ending there."""
        self._text(self._x(x), self._y(y) - 8, text, "end")

    def __str__(self) -> str:
        return (
            f'<svg viewBox="0 0 {self._width} {HEIGHT}" role="img" '
            f'aria-label="{escape(self._description)}">{"".join(self._parts)}</svg>'
        )

    __html__ = __str__  # so that a template takes it as markup

    def _x(self, value: float) -> float:
        return _LEFT + (self._right - _LEFT) * self._x_axis.share(value)

    def _y(self, value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * self._y_axis.share(value)

    def _text(self, x: float, y: float, text: str, anchor: str) -> None:
        self._parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
        )


def gauge(rate: float, low: float, high: float, mark: float) -> str:
    """A bar from 0 to 1, with its confidence interval and a mark to compare it with."""
    return (
        '<svg class="gauge" viewBox="0 0 100 12" aria-hidden="true">'
        '<rect class="track" y="2" width="100" height="8"/>'
        f'<rect class="bar" y="2" width="{100 * rate:.1f}" height="8"/>'
        f'<path class="interval" d="M{100 * low:.1f} 6H{100 * high:.1f}"/>'
        f'<path class="mark" d="M{100 * mark:.1f} 0v12"/></svg>'
    )
