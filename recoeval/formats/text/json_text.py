"""JSON and JSON Lines as Python values."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from recoeval.core.errors import InputError
from recoeval.formats import limits

_PREAMBLE = rb"(?:\s++|(?:```|//|#)[^\n]*+)*+"
_LOOKS_LIKE_JSON = re.compile(_PREAMBLE + rb"""(?:\{\s*["'}]|\[\s*[\[{"\]])""")
_STARTS_A_VALUE = re.compile(_PREAMBLE + rb"[\[{]")
_BETWEEN_VALUES = re.compile(_PREAMBLE.decode())


class RepeatedKeys(dict[str, Any]):
    """An object that has a key twice. Other readers keep the last and say nothing."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def pairs_of(mapping: Any) -> Any:
    return mapping.pairs if isinstance(mapping, RepeatedKeys) else mapping.items()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else RepeatedKeys(pairs)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def is_json(data: bytes, name: str) -> bool:
    named = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower())
    return bool((_STARTS_A_VALUE if named else _LOOKS_LIKE_JSON).match(data))


def json_values(data: bytes, origin: str) -> Iterator[tuple[int, Any]]:
    start, line = 0, 1
    if data.find(b"}\n{", 0, limits.MAX_LINE_BYTES) >= 0:
        # The quick way for JSON Lines, until a line needs the careful one.
        while end := data.find(b"\n", start) + 1:
            try:
                value = orjson.loads(data[start:end])
            except orjson.JSONDecodeError:
                break
            yield line, value
            start, line = end, line + 1
    yield from _carefully(data[start:].decode(), line, origin)


def _carefully(text: str, first_line: int, origin: str) -> Iterator[tuple[int, Any]]:
    """Also reads NaN and Infinity, as Python writes them."""
    end, counted, line = 0, 0, first_line
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            trailing = text[: error.pos].rstrip().endswith(",")
            trailing &= text[error.pos : error.pos + 1] in ("]", "}")
            # From Python 3.13 on, the decoder points at the comma itself.
            trailing |= "trailing comma" in error.msg
            cause = "a comma after the last entry" if trailing else error.msg.removesuffix(" at")
            place = f"{origin}, line {first_line + error.lineno - 1}, column {error.colno}"
            if error.pos >= len(text.rstrip()):
                cause, place = "it ends too early", f"{origin}, from line {line}"
            raise InputError(f"not valid JSON: {cause}", place, "correct it there") from None
        except RecursionError:
            raise _too_deep(f"{origin}, line {line}") from None
        except ValueError:
            place = f"{origin}, line {line}"
            raise InputError("a number has too many digits", place, "put it in quotes") from None
        yield line, value


def _too_deep(place: str) -> InputError:
    cause = f"the JSON is nested more than {limits.MAX_JSON_DEPTH} levels deep"
    return InputError(cause, place, "flatten it")
