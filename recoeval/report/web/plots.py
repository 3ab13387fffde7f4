"""Plots as inline SVG. Positions are percentages, so text keeps its size at any width."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

from recoeval.report.blocks import Figure, Mark, Plot, setting
from recoeval.report.web.markup import Markup, breakable, tag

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
    across, dots, paths = Scale.through(xs), [], defaultdict(list)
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


class Point(NamedTuple):
    x: float
    y: float
    series: int
    title: str


def column(plot: Plot) -> tuple[Markup, list[Markup]]:
    """The heading and the cells of a plot in a table, whose other cells hold the same numbers."""
    marks = [mark for mark in plot.marks if mark is not None]
    scale = Scale.over([0, *(x for mark in marks for x in (mark.value, *(mark.bounds or ())))])
    is_bar = plot.kind == "bar"
    grid = "" if is_bar else _grid(scale)

    def cell(mark: Mark | None) -> Markup:
        shapes = "" if mark is None else _bar(mark, scale) if is_bar else _interval(mark, scale)
        tone = mark.tone if mark else "plain"
        return Markup(f'<svg class="mark {tone}" aria-hidden="true">{grid}{shapes}</svg>')

    return Markup("") if is_bar else _axis(scale, "+"), list(map(cell, plot.marks))


def lines(
    points: Sequence[Point], count: int, description: str, *, joins: bool = True
) -> tuple[Markup, bool]:
    """Draw a line for each of `count` series, and say whether the x axis is logarithmic."""
    across, up = (
        Scale.through([p.x for p in points]),
        Scale.over([p.y for p in points], 5, is_tight=False),
    )
    parts = []
    for tick in up.ticks:
        y = f"{100 - up.at(tick):.2f}%"
        parts.append(tag("line", class_="grid", x2="100%", y1=y, y2=y))
        parts.append(tag("g", _label(tick, "-10", y, "end"), transform="translate(0 4)"))
    ticks = (_label(tick, f"{across.at(tick)}%", "100%", "middle") for tick in across.ticks)
    parts.append(tag("g", ticks, transform="translate(0 20)"))
    paths: list[list[str]] = [[] for _ in range(count)]
    for point in sorted(points):
        paths[point.series].append(f"{across.at(point.x)},{100 - up.at(point.y):.2f}")
    drawn = (
        tag("polyline", points=" ".join(path), class_=_colour(series, count))
        for series, path in enumerate(paths)
        if joins and len(path) > 1
    )
    parts.append(tag("svg", drawn, viewBox="0 0 100 100", preserveAspectRatio="none"))
    places = [(across.at(p.x), 100 - up.at(p.y)) for p in points]
    parts += _dots(points, places, count, across=True)[0]
    return tag("svg", parts, class_="lines", role="img", aria_label=description), across.is_log


def strips(points: Sequence[Point], names: Sequence[str], count: int, description: str) -> Markup:
    """A row of dots for each name; a point's `x` is the position of its name."""
    scale = Scale.over([point.y for point in points], is_tight=False)
    grid, rows = Markup(_grid(scale)), []
    for position, name in enumerate(names):
        own = [point for point in points if point.x == position]
        dots, spread = _dots(own, [(scale.at(p.y), 50) for p in own], count, across=False)
        drawn = tag("svg", grid, dots, class_="mark", height=spread + 28)
        rows.append((tag("span", breakable(name)), drawn))
    return tag(
        "div", rows, tag("span"), _axis(scale), class_="strips", role="img", aria_label=description
    )


def legend(names: Sequence[str]) -> Markup:
    entries = (
        tag("li", tag("span", breakable(name)), class_=f"s{index}")
        for index, name in enumerate(names)
    )
    return tag("ul", entries, class_="legend")


def _bar(mark: Mark, scale: Scale) -> str:
    start, end = sorted([scale.at(0), scale.at(mark.value)])
    return f'<rect x="{start}%" width="{end - start:.2f}%" y="30%" height="40%" rx="2"/>'


def _interval(mark: Mark, scale: Scale) -> str:
    dot = f'<circle cx="{scale.at(mark.value)}%" cy="50%" r="4.5"/>'
    if not mark.bounds:
        return dot
    low, high = map(scale.at, mark.bounds)
    return f'<line class="span" x1="{low}%" x2="{high}%" y1="50%" y2="50%"/>{dot}'


def _dots(
    points: Sequence[Point], places: Sequence[tuple[float, float]], count: int, *, across: bool
) -> tuple[list[Markup], float]:
    """Draw dots, side by side where they would overlap, and return the widest group's pixels."""
    spots = [(round(x / 2), round(y / 3)) for x, y in places]
    sizes, seen, dots = Counter(spots), Counter[tuple[int, int]](), []
    room = _ROOM_ACROSS if across else _ROOM_UP
    for point, (x, y), spot in zip(points, places, spots, strict=True):
        gaps = sizes[spot] - 1
        shift = round((seen[spot] - gaps / 2) * min(_DOT_STEP, room / (gaps or 1)), 1)
        seen[spot] += 1
        moved = f"translate({shift} 0)" if across else f"translate(0 {shift})"
        dots.append(
            tag(
                "circle",
                tag("title", point.title),
                class_=_colour(point.series, count),
                cx=f"{x}%",
                cy=f"{y:.2f}%",
                r=4,
                transform=moved if shift else None,
            )
        )
    return dots, min(room, _DOT_STEP * (max(sizes.values(), default=1) - 1))


def _colour(series: int, count: int) -> str:
    return f"s{series}" if count <= COLOURS else "s0 many"


def _axis(scale: Scale, sign: str = "") -> Markup:
    labels = (_label(tick, f"{scale.at(tick)}%", "12", "middle", sign) for tick in scale.ticks)
    return tag("svg", labels, class_="axis", aria_hidden="true")


def _grid(scale: Scale) -> str:
    return "".join(
        f'<line class="{"grid" if tick else "zero"}" x1="{x}%" x2="{x}%" y2="100%"/>'
        for tick in scale.ticks
        for x in [scale.at(tick)]
    )


def _label(value: float, x: str, y: str, anchor: str, sign: str = "") -> Markup:
    return tag("text", f"{value:{sign}.6g}" if value else "0", x=x, y=y, text_anchor=anchor)
