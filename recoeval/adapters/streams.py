"""Reads a service's body, whole or as a stream of server-sent events or JSON Lines.

A stream becomes a list of chunks, each a JSON object, and one reply that is joined from them.
"""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from recoeval.adapters.chat_replies import Chat, with_chat_parts
from recoeval.adapters.replies import CallError, MalformedError, refuse_error, shown

if TYPE_CHECKING:
    import httpx

BROKE_OFF = "the stream broke off"
_JSON_LINES = re.compile(r"[nl]d-?json|json-?l|stream\+json")
_END = re.compile(
    r"(?i)((message|stream|response|run)[._-]?)?(done|end|stop|finish(ed)?|completed?)"
)
_END_DATA = ("[DONE]", "[END]")
_NAME_KEYS = ("event", "type")


class Event(NamedTuple):
    """An event's name and data, and when it arrived by `time.perf_counter`. A line has no name."""

    name: str | None
    data: str
    moment: float


@dataclass(frozen=True)
class Stream:
    """A whole stream, with the moment at which each chunk arrived.

    `first_token` is the place of the first chunk with a text or a tool call in a known shape, and
    `end` names the event that closed the stream, if one did.
    """

    chunks: Sequence[dict[str, Any]]
    moments: Sequence[float]
    joined: dict[str, Any]
    first_token: int | None
    end: str | None


def is_stream(response: "httpx.Response") -> bool:
    kind = response.headers.get("content-type", "").lower()
    return "text/event-stream" in kind or bool(_JSON_LINES.search(kind))


def read_stream(response: "httpx.Response", body: Iterable[bytes]) -> Stream:
    is_sse = "text/event-stream" in response.headers["content-type"].lower()
    events = list(_events(body) if is_sse else _lines(body))
    said = [event for event in events if event.data.strip() not in _END_DATA]
    if not said:
        raise CallError(f"{BROKE_OFF} before its first chunk")
    chunks, chat = _chunks(said), Chat()
    rests, first = [], None
    for at, chunk in enumerate(chunks):
        refuse_error({"error": chunk} if "error" in map(chunk.get, _NAME_KEYS) else chunk)
        rests.append(rest := chat.add(chunk))
        if first is None and (chat.pieces or chat.calls or rest.get("text")):
            first = at
    end = (
        _END_DATA[0] if len(said) < len(events) else next(filter(None, map(_end_in, chunks)), None)
    )
    if len(said) == len(events) and (chat.is_open or chunks[-1].get("done") is False):
        raise CallError(f"{BROKE_OFF} before the end of its message")
    joined = with_chat_parts(_merged(rests), chat)
    return Stream(chunks, [event.moment for event in said], joined, first, end)


def joined_text(pieces: Sequence[str]) -> str:
    """Join a text's pieces. A service may repeat all of it, in each chunk or in the last."""
    pieces = list(filter(None, pieces))
    is_growing = all(map(str.startswith, pieces[1:], pieces)) and len(set(pieces)) > 1
    # The digits of 11 are no repeat.
    may_repeat = len(pieces) > 1 and not "".join(pieces).isdigit()
    if may_repeat and (is_growing or "".join(pieces[:-1]).strip() == pieces[-1].rstrip()):
        return pieces[-1]
    return "".join(pieces)


def joined_lists(lists: Iterable[list[Any]], key: str) -> list[Any]:
    """Join the lists of several chunks. One that repeats all before it replaces them."""
    joined: list[Any] = []
    for own in lists:
        # One call or score may well equal the one before it.
        may_recur = key in ("tool_calls", "scores") and len(own) == 1
        joined = own if own[: len(joined)] == joined and not may_recur else joined + own
    return joined


def _events(body: Iterable[bytes]) -> Iterator[Event]:
    import httpx
    from httpx_sse import EventSource

    last, is_cut = b"\n", False

    def closed() -> Iterator[bytes]:
        """The decoder would silently drop a last event that no empty line follows."""
        nonlocal last, is_cut
        for piece in body:
            last = piece or last
            yield piece
        is_cut = not last.endswith((b"\n", b"\r"))
        yield b"\n\n"

    headers = {"content-type": "text/event-stream; charset=utf-8-sig"}
    data = ""
    for event in EventSource(httpx.Response(200, headers=headers, content=closed())).iter_sse():
        if event.data or event.event != "message":
            yield Event(event.event, data := event.data, time.perf_counter())
    if is_cut and data.strip() not in _END_DATA:
        raise CallError(f"{BROKE_OFF} inside an event")


def _lines(body: Iterable[bytes]) -> Iterator[Event]:
    # httpx would also split at U+2028, which JSON allows inside a string.
    pending = bytearray()
    for piece in body:
        first, *others = piece.split(b"\n")
        pending += first
        for other in others:
            if pending.strip():
                yield Event(None, pending.decode("utf-8-sig", "replace"), time.perf_counter())
            pending = bytearray(other)
    if pending.strip():
        if _parsed(line := pending.decode("utf-8-sig", "replace")) is None:
            raise CallError(f"{BROKE_OFF} inside a line")
        yield Event(None, line, time.perf_counter())


def _chunks(events: Sequence[Event]) -> list[dict[str, Any]]:
    """Give each event its name as `event`. Data that is no object stands under `data`.

    Tokens may be sent as bare text, in which `[1]` is no list. So events of one name are read as
    JSON only if all of them are.
    """
    values = [_parsed(event.data) for event in events]
    pairs = list(zip(events, values, strict=True))
    as_text = {e.name for e, value in pairs if value is None and e.data.strip()}
    as_json = {None, *(e.name for e, value in pairs if value and isinstance(value, dict))}
    for event, value in pairs:
        if value is None and event.data.strip() and event.name in as_json:
            raise MalformedError(f"a chunk is not JSON: {shown(event.data)}")
    chunks = []
    for event, value in pairs:
        data = event.data if value is None or event.name in as_text else value
        named = {} if event.name is None else {"event": event.name}
        chunks.append(named | (data if isinstance(data, dict) else {"data": data}))
    return chunks


def _parsed(data: str) -> Any:
    """Return the JSON object, list or string in this data, or None."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list | str) else None


def _end_in(chunk: dict[str, Any]) -> str | None:
    if chunk.get("done") is True:
        return "done: true"
    return next((name for key in _NAME_KEYS if _END.fullmatch(name := str(chunk.get(key)))), None)


def _merged(chunks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Join the texts, lists and evidence of the chunks. Any other key has its last value."""
    by_key: dict[str, list[Any]] = {}
    for chunk in chunks:
        for key, value in chunk.items():
            by_key.setdefault(key, []).extend([] if value is None else [value])
    merged: dict[str, Any] = {}
    for key, values in by_key.items():
        kinds = set(map(type, values))
        if kinds == {list}:
            merged[key] = joined_lists(values, key)
        elif kinds == {str} and key == "text":
            merged[key] = joined_text(values)
        elif kinds == {dict} and key == "evidence":
            merged[key] = _merged(values)
        elif values:
            merged[key] = values[-1]
    return merged
