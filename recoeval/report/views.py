"""A page's record as HTML. The views choose nothing: they draw what the record holds."""

import hashlib
from binascii import b2a_base64
from pathlib import Path

from markupsafe import Markup

from recoeval.report.blocks import Page
from recoeval.report.templating import render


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
    return f"<!doctype html>\n{document}\n".encode(errors="replace")


def _asset(*names: str) -> Markup:
    folder = Path(__file__).with_name("web")
    return Markup("".join((folder / name).read_text("utf-8") for name in names))


def _allowed(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{b2a_base64(digest, newline=False).decode()}'"
