"""Parses lists and objects that JSON, Python, NumPy, R or Spark printed into a table's cell."""

import ast
import re
import warnings
from typing import Any

import orjson

_WRAPPERS = r"(?:np\.|numpy\.)?array|tensor|list|set|frozenset|Index|WrappedArray|c"
PRINTED_LIST = (
    rf"""(?s)^(\[.*\]|\{{.*\}}|\(['"].*\)|\((np\.\w+\()?\d+\)?,[^a-mo-z]*\)|\(np\..*\)|\(\)"""
    rf"|(?:{_WRAPPERS})\(.*\))$"
)
_CALLS = re.compile(rf"{_WRAPPERS}|(?:np|numpy)\.\w+")
_QUOTED = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
_TOKEN = re.compile(
    r"""(?s)\s*(?:[bu]?(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<keyword>\w+=[^,)]*)|(?P<open>[\w.]*\(|[\[{])|(?P<mark>[\])},:])|(?P<word>[\w.+-]+))"
)
_NUMBER = re.compile(r"[+-]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WORDS = {"None": None, "nan": None, "True": True, "False": False, "...": "..."}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def printed_value(text: str) -> Any:
    """The list or the object that `text` prints, or None. Nothing is evaluated."""
    if not re.match(PRINTED_LIST, text):
        return None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        inner = text[1:-1]
    if text[0] in _CLOSERS and not _QUOTED.sub("", inner).strip(", \n"):
        return [quoted[1:-1] for quoted in _QUOTED.findall(inner)]
    try:
        values, _ = _values(text, 0, None)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None
    return values[0] if len(values) == 1 and isinstance(values[0], list | dict) else None


def printed_list(text: str) -> Any:
    """As `printed_value`, but members need no quotes, and any other text is a list of one."""
    if not re.match(PRINTED_LIST, text):
        return [text]
    is_plain = text[0] in "[{" and not re.search(r"""['"(\[:]|\d\.\D|\de[+-]""", text[1:])
    if (not is_plain or (text[0] == "[" and "," in text)) and (
        value := printed_value(text)
    ) is not None:
        return value
    inner = text[1:-1] if text[0] in _CLOSERS else text.partition("(")[2][:-1]
    return [part.strip().strip("\"'") for part in inner.split("," if "," in inner else None)]


def _values(text: str, at: int, closer: str | None) -> tuple[Any, int]:
    """Parse the values up to `closer`, and return them with the position after it.

    Commas are optional, because NumPy prints none. Python would join ['a' 'b'] into one.
    """
    values: list[Any] = []
    is_object = False
    while token := _TOKEN.match(text, at):
        at, kind = token.end(), token.lastgroup
        written = token[kind or 0]
        if kind == "open":
            inner, at = _values(text, at, _CLOSERS[written[-1]])
            values.append(_unwrapped(written[:-1], inner))
        elif kind in ("text", "word"):
            values.append(_text(written) if kind == "text" else _word(written))
        elif written == closer:
            return dict(zip(values[::2], values[1::2], strict=True)) if is_object else values, at
        elif written == ":" and closer == "}":
            is_object = True
        elif kind == "mark" and written != ",":
            raise ValueError(written)
    if closer is not None or text[at:].strip():
        raise ValueError(text)
    return values, at


def _unwrapped(call: str, arguments: Any) -> Any:
    """Strip a known call: `np.int64(7)` is 7, and `array([7], dtype=int32)` is [7]."""
    if not call:
        return arguments
    if not _CALLS.fullmatch(call):
        raise ValueError(call)
    return arguments[0] if len(arguments) == 1 and call not in ("c", "WrappedArray") else arguments


def _text(quoted: str) -> Any:
    if "\\" not in quoted:
        return quoted[1:-1]
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(quoted)


def _word(word: str) -> Any:
    if word in _WORDS:
        return _WORDS[word]
    if not _NUMBER.fullmatch(word):
        raise ValueError(word)
    return int(word) if word.lstrip("+-").isdigit() else float(word)
