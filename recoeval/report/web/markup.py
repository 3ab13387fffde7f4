"""HTML from parts, in which any plain string is text.

A template engine would take longer to import than a small job takes to run.
"""

import re
from collections.abc import Iterable
from typing import Any

import orjson
from markupsafe import Markup as Markup

from recoeval.report.blocks import printable

_LONGEST_TEXT = 4000
_LONGEST_WORD = 22
_LONG_WORD = re.compile(rf"\S{{{_LONGEST_WORD + 1},}}")
_HYPHENATED_NAME = re.compile(r"(?<!\S)(\w{1,12}=\w{1,6}-\w{1,8})\b")
# Where a long name may break: at its joints, then between its words, and only then anywhere.
_JOINTS = (re.compile(r"(?<=[/+,=])"), re.compile(r"(?<=[_.:])"), re.compile(r"(.{16})"))


Child = str | Iterable["Child"] | None


def tag(element: str, /, *children: Child, **attributes: str | float | bool | None) -> Markup:
    """Build an element, leaving out attributes that are None or False.

    `class_` stands for `class`, and `aria_label` for `aria-label`.
    """
    start = element
    for name, value in attributes.items():
        if value is not None and value is not False:
            start += f" {name.rstrip('_').replace('_', '-')}"
            start += "" if value is True else f'="{escape(str(value))}"'
    end = "" if element in ("meta", "input", "link") else f"</{element}>"
    return Markup(f"<{start}>{_html(children)}{end}")


def data(value: Any) -> Markup:
    """JSON for the page's script. Without a `<`, nothing in it can end its element."""
    text = orjson.dumps(value).decode().replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json")


def joined(child: Child) -> Markup:
    return Markup(_html(child))


def _html(child: Child) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Markup) else escape(child)
    return "" if child is None else "".join(map(_html, child))


def escape(text: str) -> str:
    text = _shown(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&quot;")


def prose(text: str) -> Markup:
    """A sentence in which a short name such as `history=1-4` does not wrap at its hyphen."""
    parts = enumerate(_HYPHENATED_NAME.split(_shown(text)))
    return joined(tag("span", part, class_="name") if at % 2 else part for at, part in parts)


def breakable(text: str) -> Markup:
    """Text in which a long name wraps between its parts, and not inside one."""
    if _LONG_WORD.search(text) is None:
        return Markup(escape(text))
    words = _shown(text).split(" ")
    return Markup(" ".join("<wbr>".join(map(escape, _pieces(word))) for word in words))


def _pieces(word: str, level: int = 0) -> list[str]:
    if len(word) <= _LONGEST_WORD or level == len(_JOINTS):
        return [word]
    return [p for part in _JOINTS[level].split(word) if part for p in _pieces(part, level + 1)]


def _shown(text: str) -> str:
    is_fit = text.isprintable() and len(text) <= _LONGEST_TEXT
    return text if is_fit else printable(text, _LONGEST_TEXT)
