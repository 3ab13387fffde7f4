"""Blocks as GitHub Markdown, within the size limit of a comment."""

import re
from collections.abc import Sequence

from recoeval.render.blocks import (
    STATE_COLUMNS,
    STATE_TONES,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    Table,
    printable,
)

# GitHub takes 65,536 characters; the rest is room for a workflow's own lines.
MAX_BYTES = 60_000
_CUT = "The rest is left out to fit a comment; summary.html has all of it."
_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=\s|[-=]|$)")
# Mentions, references and bare links have no escape, so a zero-width space breaks them.
_LIVE = re.compile(r"(?<!\w)@|@(?=[\w-]+\.\w)|#(?=\d)|:(?=//|\w+:)|\bwww(?=\.)|\bGH(?=-\d)", re.I)


def escape(text: str, most: int = 600) -> str:
    text = _LIVE.sub("\\g<0>\u200b", printable(text, most))
    text = _LIST_MARKER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(blocks: Sequence[Block], closing: Sequence[Block] = ()) -> str:
    """`closing` is always kept; of `blocks`, as many as fit."""
    end = [_draw(block) for block in closing]
    room = MAX_BYTES - sum(len(part.encode()) + 2 for part in [*end, _CUT])
    parts = []
    for block in blocks:
        part = _draw(block)
        room -= len(part.encode()) + 2
        parts.append(part if room >= 0 else _CUT)
        if room < 0:
            break
    return "\n\n".join(parts + end) + "\n"


def _draw(block: Block) -> str:
    match block:
        case Heading(text, level, _):
            return f"{'#' * (level + 1)} {escape(text)}"
        case Paragraph(text, tone):
            return f"<sub>{escape(text)}</sub>" if tone == "quiet" else escape(text)
        case Bullets(items):
            more = [f"and {len(items) - 30} more"] if len(items) > 30 else []
            return "\n".join(f"- {escape(item)}" for item in [*items[:30], *more])
        case Command(text):
            # Indented code would join a list in front of it.
            line = printable(text, 4000)
            fence = "`" * max(3, line.count("`") + 1)
            return f"{fence}\n{line}\n{fence}"
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    rule = ["---" if i < table.text_columns else "---:" for i in range(len(table.header))]
    head, *body = (
        [escape(cell, 200) for cell in row] for row in (table.header, *table.rows[: table.most])
    )
    for row in body:
        for index, title in enumerate(table.header):
            if title in STATE_COLUMNS and STATE_TONES.get(row[index]) == "bad":
                row[index] = f"**{row[index]}**"
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])
    return f"{lines}\n\n<sub>{table.left_out}</sub>" if table.left_out else lines
