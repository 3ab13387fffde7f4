"""How a table is laid out, and the tests of a row by which that is found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from recoeval.formats.tables.cells import MISSING, is_number
from recoeval.formats.tables.schema import Layout

Rows = Sequence[tuple[int, list[str]]]
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Shape:
    """`header_line` is 0 without a header. `least` is how many cells a row must have.

    `form` is "table", "lists" (`user item item`) or "text" (`id some text`). Of several shapes
    that fit, the one with the highest `merit` is taken. A `numbered` header names nothing.
    """

    separator: str
    names: Sequence[str]
    roles: Mapping[str, int]
    header_line: int = 0
    least: int = 0
    open_ended: bool = False
    form: str = "table"
    numbered: bool = False
    merit: tuple[float, ...] = field(default=(), compare=False)

    @property
    def named(self) -> bool:
        return self.header_line > 0 and not self.numbered


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return cells[:end]


def has_width(cells: list[str], layout: Layout) -> bool:
    if layout[-1] is None:
        return len(cells) >= len(layout) - 1
    return len(trimmed(cells)) == len(layout)


def numbers_at(cells: list[str], positions: list[int]) -> bool:
    return all(
        at < len(cells) and (is_number(cells[at]) or cells[at] in MISSING) for at in positions
    )


def share(flags: list[bool]) -> float:
    return sum(flags) / len(flags) if flags else 1.0
