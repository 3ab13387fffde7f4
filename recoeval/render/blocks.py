"""A page as plain blocks, which the terminal and Markdown each draw in their own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

Tone = Literal["plain", "good", "bad", "quiet"]
# Control characters, and those that turn the direction of the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
MAX_ROWS = 40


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


@dataclass(frozen=True)
class Table:
    """The first `text_columns` hold words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


Block = Heading | Paragraph | Bullets | Command | Table


def printable(text: str, most: int = 600) -> str:
    """One line that cannot steer a terminal or break an XML file."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))
    return line if len(line) <= most else f"{line[: most - 3]}..."


def titled_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> list[Block]:
    """Nothing where there are no rows, and a remark where some are left out."""
    if not rows:
        return []
    blocks: list[Block] = [Heading(title, 3), Table(header, rows[:MAX_ROWS], text_columns)]
    if len(rows) > MAX_ROWS:
        blocks.append(Paragraph(f"{len(rows) - MAX_ROWS} more rows are left out.", "quiet"))
    return blocks


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"


def signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.4f}"


def interval(bounds: Sequence[float] | None) -> str:
    return "" if bounds is None else f"{bounds[0]:+.3f} to {bounds[1]:+.3f}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def setting(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
