"""Blocks, page sections and a page's header, drawn as HTML."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recoeval.report.blocks import (
    OWN_MEASURE,
    STATE_COLUMNS,
    STATE_TONES,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    TableBlock,
    Tone,
    meanings,
    term_meaning,
)
from recoeval.report.overview import OverviewEntry
from recoeval.report.web import plots
from recoeval.report.web.markup import Child, Markup, breakable, escape, joined, prose, tag

_SORTABLE_FROM = 3
_UNBROKEN = 22
# Cells under these headings are terms of ours.
_TERM_COLUMNS = ("measure", "stage", *STATE_COLUMNS)

_LONG_HEADING = 130


class PagePart(NamedTuple):
    """One titled section of a page."""

    title: str
    body: Child


def header(
    sentences: Sequence[str],
    tone: Tone,
    subject: str,
    answers: Sequence[OverviewEntry],
    *rest: Child,
) -> Markup:
    """Draw a page's first screen: the verdict, its caveats and the overview.

    The first of `sentences` is the heading, and the others are its caveats.
    """
    heading, *caveats = sentences
    title = tag("h1", prose(heading))
    return tag(
        "header",
        tag("div", title, class_="long" if len(heading) > _LONG_HEADING else None),
        tag("p", " ".join(caveats), class_="caveats") if caveats else None,
        tag("p", breakable(subject), class_="subject") if subject else None,
        answer_list(answers),
        rest,
        class_=f"verdict-{tone}",
    )


def answer_list(answers: Sequence[OverviewEntry]) -> Markup:
    rows = (
        tag("div", tag("dt", question), tag("dd", map(draw, blocks)))
        for question, blocks in answers
        if blocks
    )
    return tag("dl", rows, class_="answers")


def parts_of(blocks: Sequence[Block]) -> list[PagePart]:
    """Split blocks into a section for each heading. The first block must be a heading."""
    groups: list[tuple[str, list[Block]]] = []
    for block in blocks:
        if isinstance(block, Heading):
            groups.append((block.text, []))
        else:
            groups[-1][1].append(block)
    return [PagePart(title, [draw(block, title) for block in own]) for title, own in groups]


def subsections(parts: Sequence[PagePart]) -> Markup:
    return joined((tag("h3", part.title), part.body) for part in parts)


def fold(title: Child, body: Child, is_open: bool = False) -> Markup:
    return tag("details", tag("summary", title), tag("div", body), open=is_open)


def badge(state: str) -> Markup:
    return tag(
        "span", state, class_=f"badge {STATE_TONES.get(state, 'plain')}", title=term_meaning(state)
    )


def draw(block: Block, title: str = "") -> Markup:
    match block:
        case Heading(text):
            return tag("h3", text)
        case Paragraph(text, tone):
            return tag("p", prose(text), class_=tone)
        case Bullets(items):
            return tag("ul", (tag("li", item) for item in items))
        case Command(text):
            return tag("pre", tag("code", breakable(text)), class_="command")
        case TableBlock():
            return table(block, title)
    raise TypeError(block)


def column_heading(title: str, kind: str) -> Markup:
    text = Markup(str(breakable(title)).replace("+<wbr>", "+").replace("+", "+<wbr>"))
    return tag("th", text, class_=kind, scope="col", title=term_meaning(title))


def glossary(terms: Mapping[str, str]) -> Markup | None:
    """Explain terms under a table, for readers who cannot hover over them."""
    rows = [tag("div", tag("dt", term), tag("dd", text)) for term, text in terms.items()]
    title = tag("summary", "What these terms mean")
    return tag("details", title, tag("dl", rows), class_="terms") if rows else None


def _terms(block: TableBlock) -> dict[str, str]:
    terms = meanings(block.header)
    for column, name in enumerate(block.header):
        if name in _TERM_COLUMNS:
            cells = dict.fromkeys(row[column] for row in block.rows)
            terms |= dict.fromkeys(cells if name == "measure" else (), OWN_MEASURE)
            terms |= meanings(cells)
    return terms


def _kind(block: TableBlock, column: int) -> str:
    if column >= block.text_columns:
        return "number"
    is_short = all(len(row[column]) <= _UNBROKEN for row in block.rows)
    return "text short" if is_short else "text"


def table(block: TableBlock, title: str) -> Markup:
    kinds = [_kind(block, column) for column in range(len(block.header))]
    head = list(map(column_heading, block.header, kinds))
    plot = block.plot if block.plot and any(block.plot.marks) else None
    # On a phone a row with a plot is stacked, and each number then needs its own label.
    starts = [
        f'<td class="{kind}" data-label="{escape(name)}">' if plot else f'<td class="{kind}">'
        for name, kind in zip(block.header, kinds, strict=True)
    ]
    terms = _terms(block)

    def term(cell: str) -> str:
        return tag("span", breakable(cell), title=terms.get(cell))

    writers = [
        badge if name in STATE_COLUMNS else term if name in _TERM_COLUMNS else breakable
        for name in block.header
    ]
    rows = [
        [f"{s}{write(cell)}</td>" for s, write, cell in zip(starts, writers, row, strict=True)]
        for row in block.rows
    ]
    if plot:
        axis, cells = plots.column(plot)
        head.insert(plot.at, tag("th", axis, class_="plot", scope="col", aria_label="plot"))
        for row, cell in zip(rows, cells, strict=True):
            row.insert(plot.at, f'<td class="plot">{cell}</td>')
    body = Markup("".join(f"<tr>{''.join(row)}</tr>\n" for row in rows))
    classes = f"{'plotted' * bool(plot)} {'sortable' * (len(rows) >= _SORTABLE_FROM)}".strip()
    drawn = tag("table", tag("thead", tag("tr", head)), tag("tbody", body), class_=classes or None)
    caption = tag("p", block.caption, class_="quiet") if block.caption else None
    return joined([caption, scrolling(drawn, title), glossary(terms)])


def scrolling(drawn: Markup, title: str) -> Markup:
    return tag("div", drawn, class_="scroll", role="group", aria_label=title, tabindex=0)
