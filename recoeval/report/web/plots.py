"""Where the marks of a plot go, in percent of its size. templates/plots.html draws them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

from recoeval.report.blocks import Figure, Mark, setting

COLOURS = 6
_LOG_FROM_RATIO = 30
_MOST_NAMES = 60
# In pixels: the step between dots that would cover each other, and the room for all of them.
_DOT_STEP, _ROOM_ACROSS, _ROOM_UP = 9, 27, 72


class Scale(NamedTuple):
    low: float
    high: float
    ticks: Sequence[float]
    is_log: bool = False

    @classmethod
    def over(cls, values: Sequence[float], steps: int = 4, *, is_tight: bool = True) -> Self:
        """Cover values with about `steps` round ticks. Unless it is tight, it ends on ticks."""
        low, high = min(values), max(values)
        if high - low <= 1e-9 * max(abs(low), 1e-3):
            low, high = low - (abs(low) / 10 or 0.1), high + (abs(high) / 10 or 0.1)
        rough = (high / steps - low / steps) or 1
        power = 10 ** math.floor(math.log10(rough))
        step = next((m * power for m in (1, 2, 5) if m * power >= rough), 10 * power)
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        # A single tick would not tell the scale.
        if last - first < 1 or not is_tight:
            first, last = math.floor(low / step), math.ceil(high / step)
        ticks = [n * step for n in range(first, last + 1)]
        return cls(min(low, ticks[0]), max(high, ticks[-1]), ticks)

    @classmethod
    def through(cls, values: Sequence[float]) -> Self:
        """Cover swept values, which are their own ticks where they stand far enough apart."""
        distinct = sorted(set(values))
        low, high = distinct[0], distinct[-1]
        is_log = (
            low > 0 and high / low >= _LOG_FROM_RATIO and distinct[len(distinct) // 2] < high / 3
        )
        scale, ticks = cls(low, high, (), is_log), [low]
        for value in distinct[1:]:
            if scale.at(value) - scale.at(ticks[-1]) >= 9:
                ticks.append(value)
        return cls(low, high, ticks, is_log)

    def at(self, value: float) -> float:
        low, high = self.low, self.high
        if self.is_log:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(100 * (value - low) / ((high - low) or 1), 2)

    def labels(self, sign: str = "") -> list[tuple[float, str]]:
        return [(self.at(tick), f"{tick:{sign}.6g}" if tick else "0") for tick in self.ticks]


class _Row(NamedTuple):
    """Dots, each a colour, a place, a shift and a title, and the pixels that the shifts span."""

    name: str
    dots: list[tuple[str, float, float, str, str]]
    spread: float


class _Layout(NamedTuple):
    """A figure with numbers `across`, or else with a row for each name."""

    title: str
    values: Scale
    rows: list[_Row]
    across: Scale | None = None
    lines: Sequence[tuple[str, str]] = ()


def of_marks(marks: Sequence[Mark | None]) -> Scale:
    return Scale.over([0, *(x for m in marks if m for x in (m.value, *(m.bounds or ())))])


def laid_out(figure: Figure) -> _Layout:
    is_few = len(figure.series) <= COLOURS
    colours = {name: f"s{at}" if is_few else "s0 many" for at, name in enumerate(figure.series)}
    xs = [x for x, *_ in figure.points]
    is_numeric = all(type(x) in (int, float) and math.isfinite(x) for x in xs)
    values = Scale.over([y for _, y, *_ in figure.points], 4 + is_numeric, is_tight=False)
    if not is_numeric:
        named = defaultdict(list)
        for x, y, series, title in figure.points:
            named[setting(x)].append((colours[series], values.at(y), 50.0, title))
        rows = [_row(name, own, "0 {}", _ROOM_UP) for name, own in named.items()][:_MOST_NAMES]
        cut = f" (the first {_MOST_NAMES} values)" * (len(named) > _MOST_NAMES)
        return _Layout(figure.title + cut, values, rows)
    across, dots = Scale.through(xs), []
    paths: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for x, y, series, title in figure.points:
        place = across.at(x), round(100 - values.at(y), 2)
        dots.append((colours[series], *place, title))
        paths[series] += [place] * figure.joins
    lines = [(colours[s], " ".join(f"{x},{y}" for x, y in sorted(p))) for s, p in paths.items()]
    title, row = figure.title + " (log scale)" * across.is_log, _row("", dots, "{} 0", _ROOM_ACROSS)
    return _Layout(title, values, [row], across, [line for line in lines if " " in line[1]])


def _row(name: str, dots: Sequence[tuple[str, float, float, str]], way: str, room: int) -> _Row:
    """Shift dots that would cover each other so that they stand side by side."""
    spots = [(round(x / 2), round(y / 3)) for _, x, y, _ in dots]
    sizes, seen, placed = Counter(spots), Counter[tuple[int, int]](), []
    for (colour, x, y, title), spot in zip(dots, spots, strict=True):
        gaps = sizes[spot] - 1
        shift = round((seen[spot] - gaps / 2) * min(_DOT_STEP, room / (gaps or 1)), 1)
        seen[spot] += 1
        placed.append((colour, x, y, way.format(shift), title))
    return _Row(name, placed, min(room, _DOT_STEP * (max(sizes.values()) - 1)))
