"""The record that every view draws, the caveats that it adds, and which view has which block."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from recoeval.model.records.report import Definition
from recoeval.report.blocks import (
    NEXT,
    Block,
    Bullets,
    Command,
    Detail,
    Figures,
    Fold,
    Heading,
    Overview,
    Paragraph,
    TableBlock,
    TextBlock,
    Tone,
)


class JobTest(NamedTuple):
    """A job as a test. Its `kind` is JUnit's failure, error or skipped, or empty if it passed."""

    name: str
    kind: str
    message: str
    details: Sequence[str]
    output: Sequence[str] = ()
    seconds: float = 0


@dataclass
class Page:
    """The record that every view draws. The `headline` is one short sentence.

    The blocks before the first heading are the page's top, and each heading up to level 3 starts a
    section. Text views end with `closing`. JUnit has the `tests`, and the `facts` as properties.
    Wherever the page names a measure to which `definitions` give a caveat, that caveat is added.
    """

    headline: str
    tone: Tone = "plain"
    caveats: Sequence[str] = ()
    subject: str = ""
    blocks: Sequence[Block] = ()
    closing: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[JobTest] = ()
    is_distrusted: bool = False  # Then no gain is drawn in green.
    definitions: Sequence[Mapping[str, Definition]] = ()
    may_be_shared: bool = False

    def __post_init__(self) -> None:
        if any(own.label for each in self.definitions for own in each.values()):
            say = caveat_adder(self.definitions)
            self.headline, self.caveats = say(self.headline), list(map(say, self.caveats))
            self.blocks = with_caveats(self.blocks, say)
            self.tests = [
                t._replace(
                    message=say(t.message),
                    details=list(map(say, t.details)),
                    output=[*map(say, t.output[:1]), *t.output[1:]],
                )
                for t in self.tests
            ]

    @property
    def opening(self) -> list[Block]:
        """The headline, its caveats and the subject, as a text view begins."""
        subject: list[Block] = [Paragraph(self.subject, "quiet")] if self.subject else []
        return [Heading(self.headline, 1, self.tone, " ".join(self.caveats)), *subject]

    @property
    def ending(self) -> list[Block]:
        return [Paragraph(text, "quiet") for text in self.closing]


def caveat_adder(definitions: Iterable[Mapping[str, Definition]]) -> Callable[[str], str]:
    """Return a function that adds a measure's caveat where a text first names it without one.

    Keys, paths and quotations stay as they are. Jobs may disagree on a caveat, which is then said.
    """
    found: dict[str, dict[str, None]] = {}
    for name, own in (entry for each in definitions for entry in each.items()):
        found.setdefault(name, {})[own.label or ""] = None
    caveats = {
        name: " or ".join(filter(None, own)) + " in some jobs" * ("" in own)
        for name, own in found.items()
        if any(own)
    }
    names = "|".join(map(re.escape, caveats)) or "(?!)"
    mention = re.compile(rf'"[^"]*"|`[^`]*`|(?<![^\s(])({names})(?![\w@=/-]|\.\w| by \w[^,]* \()')

    def say(text: str) -> str:
        told = {None, *(n for n in caveats for own in found[n] if own and f"{n} ({own}" in text)}

        def once(match: re.Match[str]) -> str:
            is_told = match[1] in told
            told.add(match[1])
            return match[0] if is_told else f"{match[1]} ({caveats[match[1]]})"

        return mention.sub(once, text)

    return say


def with_caveats(blocks: Sequence[Block], say: Callable[[str], str]) -> list[Block]:
    def changed(block: Block) -> Block:
        match block:
            case Heading(text) | Paragraph(text):
                return replace(block, text=say(text))
            case Bullets(items):
                return replace(block, items=list(map(say, items)))
            case TableBlock(header, rows):
                for at in (at for at, title in enumerate(header) if title in ("measure", "value")):
                    rows = [[*row[:at], say(row[at]), *row[at + 1 :]] for row in rows]
                header, caption = list(map(say, header)), say(block.caption)
                return replace(block, header=header, rows=rows, caption=caption)
            case Overview(answers):
                return Overview({title: with_caveats(own, say) for title, own in answers.items()})
            case Figures(figures):
                return Figures([own._replace(title=say(own.title)) for own in figures])
            case Fold() | Detail():
                return block._replace(blocks=with_caveats(block.blocks, say))
        return block

    return list(map(changed, blocks))


def in_full(blocks: Sequence[Block]) -> list[Block]:
    """List the blocks that HTML draws."""
    return [
        b for own in blocks for b in (in_full(own.blocks) if isinstance(own, Detail) else [own])
    ]


def in_text(blocks: Sequence[Block]) -> list[TextBlock]:
    """List the blocks that a text view draws. What to do next comes last, where a reader ends."""
    found: list[TextBlock] = []
    last: list[TextBlock] = []
    for block in blocks:
        match block:
            case Overview(answers):
                for question, (first, *rest) in ((q, in_text(a)) for q, a in answers.items() if a):
                    is_prose = isinstance(first, Paragraph)
                    led = replace(first, lead=question) if isinstance(first, Paragraph) else first
                    title = [Heading(question, 3)] * (not is_prose)
                    (last if question == NEXT else found).extend([*title, led, *rest])
            case Detail(_, excerpt):
                found += in_text(excerpt)
            case Fold(title, own, state, in_text=True):
                found += [Heading(title, 2 if state else 3), *in_text(own)]
            case TableBlock(header, rows) if block.extra:
                kept = [at for at in range(len(header)) if at not in block.extra]
                header, *rows = ([row[at] for at in kept] for row in [header, *rows])
                found.append(replace(block, header=header, rows=rows, extra=()))
            case Heading() | Paragraph() | Bullets() | Command() | TableBlock():
                found.append(block)
    return found + last


def sections(blocks: Sequence[Block]) -> tuple[list[Block], list[tuple[str, list[Block]]]]:
    """Split blocks into the page's top and its titled sections."""
    parts: list[tuple[str, list[Block]]] = [("", [])]
    for block in in_full(blocks):
        if isinstance(block, Heading) and block.level <= 3:
            parts.append((block.text, []))
        else:
            parts[-1][1].append(block)
    return parts[0][1], parts[1:]
