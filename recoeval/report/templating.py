"""The Jinja environment of every HTML, Markdown and XML view.

A value in a template is always text: it is escaped for the template's format, and it loses its
control characters. In HTML a line break after a tag is dropped, so write a needed space in a line.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, FileSystemBytecodeCache, FunctionLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from recoeval.model.version import __version__
from recoeval.report.blocks import STATE_TONES, printable, term_meaning
from recoeval.report.page import in_full, sections
from recoeval.report.web import plots

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_TEXT = 4000
_LONGEST_WORD = 22
_LONG_WORD = re.compile(rf"\S{{{_LONGEST_WORD + 1},}}")
_HYPHENATED_NAME = re.compile(r"(?<!\S)(\w{1,12}=\w{1,6}-\w{1,8})\b")
# Where a long name may break: at its joints, then between its words, and only then anywhere.
_JOINTS = (re.compile(r"(?<=[/+,=])"), re.compile(r"(?<=[_.:])"), re.compile(r"(.{16})"))

_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=\s|[-=]|$)")
# Mentions, references and bare links have no escape, so a zero-width space breaks them.
_LIVE = re.compile(r"(?<!\w)@|@(?=[\w-]+\.\w)|#(?=\d)|:(?=//|\w+:)|\bwww(?=\.)|\bGH(?=-\d)", re.I)


def render(template: str, /, **values: Any) -> Markup:
    """Fill a file of `templates/`. Its suffix decides how values are escaped."""
    return Markup(_environment(template.endswith(".md")).get_template(template).render(values))


class _Cache(FileSystemBytecodeCache):
    """Compiled templates on disk. Compiling them takes a quarter of a small job's time."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _environment(is_markdown: bool) -> Environment:
    as_text: Callable[[str], str] = _markdown_text if is_markdown else _shown
    environment = Environment(
        loader=FunctionLoader(_source),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda v: as_text(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with suppress(OSError, RuntimeError):
        environment.bytecode_cache = _Cache(pattern=f"recoeval-{__version__}-%s")
    environment.globals |= {"plots": plots, "render": render}
    environment.filters |= {
        **{own.__name__: own for own in (breakable, prose, as_data, as_lines, fenced, printable)},
        "sections": sections,
        "in_full": in_full,
        "meaning": term_meaning,
        "kind": lambda block: type(block).__name__,
        "tone": lambda state: STATE_TONES.get(state, "plain"),
    }
    return environment


def _source(name: str) -> str:
    source = (_TEMPLATES / name).read_text("utf-8")
    return re.sub(r"(?<=[>}])\n\s*", "", source) if name.endswith(".html") else source


def _shown(text: str) -> str:
    is_fit = text.isprintable() and len(text) <= _LONGEST_TEXT
    return text if is_fit else printable(text, _LONGEST_TEXT)


def _markdown_text(text: str) -> Markup:
    text = _LIVE.sub("\\g<0>\u200b", printable(text, _LONGEST_TEXT))
    text = _LIST_MARKER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    return Markup(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))


def fenced(text: str) -> Markup:
    """A line of code in Markdown, in a fence that nothing in it can close."""
    line = printable(text, _LONGEST_TEXT)
    fence = "`" * max(3, line.count("`") + 1)
    return Markup(f"{fence}\n{line}\n{fence}")


def as_lines(texts: list[str]) -> Markup:
    return Markup("\n").join(map(_shown, texts))


def as_data(value: Any) -> Markup:
    """JSON for a page's script. Without a `<`, nothing in it can end its element."""
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))


def prose(text: str) -> Markup:
    """A sentence in which a short name such as `history=1-4` does not wrap at its hyphen."""
    escaped = str(escape(_shown(text)))
    return Markup(_HYPHENATED_NAME.sub(r'<span class="name">\1</span>', escaped))


def breakable(text: str) -> str:
    """Text in which a long name wraps between its parts, and not inside one."""
    if _LONG_WORD.search(text) is None:
        return text
    return Markup(" ").join(Markup("<wbr>").join(_pieces(word)) for word in _shown(text).split(" "))


def _pieces(word: str, level: int = 0) -> list[str]:
    if len(word) <= _LONGEST_WORD or level == len(_JOINTS):
        return [word]
    return [p for part in _JOINTS[level].split(word) if part for p in _pieces(part, level + 1)]
