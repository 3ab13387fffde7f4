"""A page as plain blocks, which the terminal, Markdown and HTML each draw in their own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

Tone = Literal["plain", "good", "bad", "quiet"]
# Control characters, and those that turn the direction of the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
MAX_ROWS = 40
# Cells under these headings hold our own words for an outcome, which a view may colour.
STATE_COLUMNS = ("status", "result")
STATE_TONES: dict[str, Tone] = {
    **dict.fromkeys(("improved", "passed", "winner"), "good"),
    **dict.fromkeys(("regressed", "FAILED", "failed", "incomplete", "no-baseline"), "bad"),
    **dict.fromkeys(("invariants-violated", "automated-checks-failed", "changed"), "bad"),
    **dict.fromkeys(("broke a rule", "inconclusive", "limit-broken"), "bad"),
    **dict.fromkeys(("wrong abstention", "wrongly answered", "wrong answer", "no answer"), "bad"),
    **dict.fromkeys(("not-gated", "not-measured", "not-checked", "skipped"), "quiet"),
}


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    tone: Tone = "plain"


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Command:
    text: str


class Mark(NamedTuple):
    """A row's part of a plot: a bar, or a point with its interval."""

    value: float
    bounds: Sequence[float] | None = None
    tone: Tone = "plain"


class Plot(NamedTuple):
    """A column that only HTML draws, in front of the column `at`."""

    kind: Literal["interval", "bar"]
    at: int
    marks: Sequence[Mark | None]


@dataclass(frozen=True)
class Table:
    """The first `text_columns` hold words, and the others numbers.

    A terminal that is too narrow starts a second table at the column `details`. Views of text show
    `most` rows; HTML shows all of them, with the `caption` and the `plot`.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    details: int | None = None
    most: int | None = None
    caption: str = ""
    plot: Plot | None = None

    @property
    def left_out(self) -> str:
        count = len(self.rows) - len(self.rows[: self.most])
        return f"{counted(count, 'more row')} left out." if count else ""


Block = Heading | Paragraph | Bullets | Command | Table


def printable(text: str, most: int = 600) -> str:
    """One line that cannot steer a terminal or break an XML file."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))
    return line if len(line) <= most else f"{line[: most - 3]}..."


def titled_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    text_columns: int = 1,
    **options: Any,
) -> list[Block]:
    """Nothing where there are no rows."""
    table = Table(header, rows, text_columns, **{"most": MAX_ROWS, **options})
    return [Heading(title, 3), table] if rows else []


def numbers(values: Sequence[float | None]) -> list[str]:
    """Values of one kind, with the same decimals: none for counts, and four for shares."""
    known = [abs(value) for value in values if value is not None]
    largest = max(known, default=0)
    is_count = largest > 1 and all(value % 1 == 0 for value in known)
    places = 0 if is_count or largest >= 1000 else 2 if largest >= 10 else 4
    return ["n/a" if value is None else _decimal(value, places) for value in values]


def _decimal(value: float, places: int) -> str:
    """What is not zero never reads as zero."""
    return f"{value:.2g}" if value and not round(value, places) else f"{value:,.{places}f}"


def number(value: float | None) -> str:
    return numbers([value])[0]


def signed(value: float | None) -> str:
    if not value:
        return "" if value is None else "0"
    return "+" * (value > 0) + number(value)


def milliseconds(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def interval(bounds: Sequence[float] | None) -> str:
    if bounds is None:
        return ""
    places = 4 if min(map(abs, bounds)) < 0.001 else 3
    return f"{bounds[0]:+,.{places}f} to {bounds[1]:+,.{places}f}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def setting(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], most: int = 2) -> str:
    """As in "a", "a and b" and "a, b and 3 more"."""
    parts = list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
