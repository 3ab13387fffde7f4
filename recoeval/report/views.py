"""A page's record as HTML, Markdown and JUnit. A view only draws what the record holds."""

import hashlib
from binascii import b2a_base64
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from markupsafe import Markup

from recoeval.report.blocks import Block
from recoeval.report.page import Page, in_text
from recoeval.report.templating import render

# GitHub takes 65,536 characters; the rest is room for a workflow's own lines.
_MAX_BYTES = 60_000
# The workflow uploads a page only if this is its last line.
_SHAREABLE = "<!-- recoeval: no redacted data -->\n"
_CUT = "The rest is left out to fit a comment; summary.html has all of it."


def markdown(blocks: Sequence[Block], closing: Sequence[Block] = ()) -> str:
    """Write GitHub Markdown that fits a comment: as many `blocks` as fit, then `closing`."""
    parts, end = (
        [str(render("block.md", block=block)).rstrip() for block in in_text(own)]
        for own in (blocks, closing)
    )
    room = _MAX_BYTES - sum(len(part.encode()) + 2 for part in [*end, _CUT])
    fitting = sum(size <= room for size in accumulate(len(part.encode()) + 2 for part in parts))
    return "\n\n".join([*parts[:fitting], *[_CUT] * (fitting < len(parts)), *end]) + "\n"


def comment(page: Page) -> bytes:
    return markdown([*page.opening, *page.blocks], page.ending).encode()


def junit(page: Page) -> bytes:
    kinds = Counter(test.kind for test in page.tests)
    return f"{render('junit.xml', page=page, kinds=kinds)}\n".encode()


def html(page: Page, *styles: str) -> bytes:
    """Draw a page as one file. `styles` names further style sheets beside web/page.css.

    Its content security policy allows only its own style and script, by their hashes.
    """
    style, script = _asset("page.css", *styles), _asset("queries.js", "page.js", "search.js")
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    document = render("page.html", page=page, style=style, script=script, policy=Markup(policy))
    last = _SHAREABLE * page.may_be_shared
    return f"<!doctype html>\n{document}\n{last}".encode(errors="replace")


def _asset(*names: str) -> Markup:
    folder = Path(__file__).with_name("web")
    return Markup("".join((folder / name).read_text("utf-8") for name in names))


def _allowed(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{b2a_base64(digest, newline=False).decode()}'"
