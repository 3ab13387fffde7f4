"""An HTML page without its scripts and navigation."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from recoeval.io.documents import RichText, heading, one_line
from recoeval.io.text import MAX_DOCUMENT_CHARACTERS, MIB, as_utf8
from recoeval.model.errors import InputError

_UNREAD_TAGS = frozenset(
    {"script", "style", "noscript", "template", "svg", "iframe", "nav", "select", "dialog"}
)
_UNREAD_ROLES = frozenset({"navigation", "banner", "contentinfo", "search", "menu", "menubar"})
_NAVIGATION = frozenset(
    {"nav", "navbar", "navigation", "breadcrumb", "breadcrumbs", "headerlink", "skip-link"}
)
# Around the content, these belong to the site. Within it, they belong to the text.
_FRAME = frozenset({"header", "footer", "aside", "sidebar", "menu"})
_CONTENT = frozenset({"main", "article", "section"})
_BLOCKS = _CONTENT | {
    *("p", "div", "blockquote", "pre", "ul", "ol", "li", "dl", "dt", "dd", "table", "tr", "hr"),
    *("header", "footer", "aside", "figure", "figcaption", "caption", "details", "summary"),
    *("address", "form", "fieldset", "button", "h1", "h2", "h3", "h4", "h5", "h6"),
}
_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


def read(data: bytes, place: str) -> RichText:
    if len(data) > MAX_DOCUMENT_CHARACTERS:
        cause = f"the page is larger than {MAX_DOCUMENT_CHARACTERS // MIB} MiB"
        raise InputError(cause, place, "split it into several files")
    page = LexborHTMLParser(_decoded(data, place))
    title = page.css_first("head > title")
    return RichText(
        "\n\n".join(_blocks(page.body)) if page.body else "",
        one_line(title.text()) if title else "",
    )


def _decoded(data: bytes, place: str) -> str:
    declared = found[1].decode().lower() if (found := _CHARSET.search(data[:4096])) else "latin1"
    # Browsers read Latin-1 as Windows-1252.
    encoding = "cp1252" if declared in ("iso-8859-1", "latin1") else declared
    return as_utf8(data, place, encoding).decode()


def _is_unread(node: LexborNode, is_in_content: bool) -> bool:
    attributes = node.attributes
    style = (attributes.get("style") or "").replace(" ", "").lower()
    if node.tag in _UNREAD_TAGS or "hidden" in attributes or "display:none" in style:
        return True
    names = {node.tag, attributes.get("id"), *(attributes.get("class") or "").split()}
    is_frame = not is_in_content and not names.isdisjoint(_FRAME)
    is_marked = attributes.get("role") in _UNREAD_ROLES or not names.isdisjoint(_NAVIGATION)
    # A wrapper of the whole page may be named after its menu, and a header may hold the title.
    return (is_frame or is_marked) and node.css_first("main, article, h1") is None


def _blocks(body: LexborNode) -> list[str]:
    """Return the text of each block. It uses a stack, as pages nest deeper than Python recurses."""
    blocks: list[str] = []
    words: list[str] = []
    prefix = ""
    # A node to enter, or the tag of a block to leave; whether in content; whether in a table's row.
    stack: list[tuple[LexborNode | str, bool, bool]] = [(body, False, False)]
    while stack:
        node, is_in_content, is_in_row = stack.pop()
        tag = node if isinstance(node, str) else node.tag or ""
        if not isinstance(node, str):
            if tag == "-text":
                words.append(node.text_content or "")
                continue
            if tag.startswith("-") or (node is not body and _is_unread(node, is_in_content)):
                continue
            stack += [(tag, is_in_content, is_in_row)] if tag in _BLOCKS else []
            is_content = is_in_content or tag in _CONTENT or node.attributes.get("role") == "main"
            children = reversed(list(node.iter(include_text=True)))
            stack += [(child, is_content, is_in_row or tag == "tr") for child in children]
        is_heading = re.fullmatch("h[1-6]", tag) is not None
        if tag in _BLOCKS and (is_heading or tag == "tr" or not is_in_row):
            if text := one_line("".join(words)).strip("| "):
                blocks.append(prefix + text)
            words.clear()
            prefix = _prefix(tag, "" if text else prefix) if not isinstance(node, str) else ""
        elif tag in _BLOCKS or tag in ("br", "td", "th"):
            words.append(" | " if tag in ("td", "th") else " ")
    last = one_line("".join(words))
    return [*blocks, last] if last else blocks


def _prefix(tag: str, inherited: str) -> str:
    if re.fullmatch("h[1-6]", tag):
        return heading(int(tag[1]), "")
    return "- " if tag == "li" else inherited
