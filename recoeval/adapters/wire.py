"""What `http` and `command` share: the JSON that they exchange, and a thread for each call."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from recoeval.adapters.asking import Asking, FailureTexts
from recoeval.adapters.chat_replies import Chat, with_chat_parts
from recoeval.adapters.own_system import OwnSystem
from recoeval.adapters.replies import (
    SOURCE_KEYS,
    CallError,
    MalformedError,
    OutageError,
    Reply,
    Streamed,
    read_object,
    read_reply,
    refuse_error,
    shown,
)
from recoeval.adapters.requests import Slot, filled
from recoeval.hosting.scheduler import Limits, Rows, Scheduler
from recoeval.hosting.sessions import BEGUN, Inbox, OwnThread, Raised, Session, Tasks
from recoeval.io.retries import RetryPolicy
from recoeval.model.context import Context
from recoeval.model.ids import Ids
from recoeval.model.plugin import Query

if TYPE_CHECKING:
    from recoeval.adapters.reply_mapping import ReplyMapping
    from recoeval.adapters.requests import UrlTemplate
    from recoeval.adapters.streams import Stream


@dataclass(frozen=True)
class Wire:
    """How to write requests and read replies. Without `body`, all values are sent."""

    role: str
    params: Mapping[str, Any]
    sends_candidates: bool
    sends_id: bool
    sends_history: bool
    concurrency: int
    timeout: float
    retries: RetryPolicy
    dedupe: bool
    body: Any
    mapping: "ReplyMapping | None"
    url: "UrlTemplate | None"
    header_slots: Mapping[str, Slot]

    def values(self, query: Query, given: int | Sequence[Sequence[str]]) -> dict[str, Any]:
        values = {
            name: str(value) if isinstance(value, Path) else value
            for name, value in {**vars(query), **query.further, "params": self.params}.items()
        }
        if self.sends_history:
            values |= {"user_id": query.user_id, "history": list(query.history)}
        elif isinstance(query.history, list):
            # A conversation is part of the question, where a log's long history is sent on request.
            values["history"] = query.history
        if query.user_fields:
            values["user_fields"] = query.user_fields
        if isinstance(given, int):
            values["depth"] = given
        elif self.sends_candidates:
            values["candidates"] = list(given[0])
        return values

    def request(self, values: Mapping[str, Any]) -> bytes:
        body = values if self.body is None else filled(self.body, values)
        return orjson.dumps(body, option=orjson.OPT_NON_STR_KEYS)

    def reply(self, document: Any, query: Query, known: Ids) -> Reply:
        """Read a reply. An object is never scores by id, or `{"status": 200}` would pass."""
        usual = document
        if isinstance(document, dict) and not isinstance(document.get("text"), str):
            usual = with_chat_parts((chat := Chat()).add(document), chat)
        return self._read(document, usual, None, query, known)

    def streamed(self, stream: "Stream", started: float, query: Query, known: Ids) -> Reply:
        """Read a stream that was asked for at `started`. Without a token, its end stands in."""
        reply = self._read(stream.joined, stream.joined, stream.chunks, query, known)
        places = [
            stream.first_token,
            self.mapping.first_token(stream.chunks) if self.mapping else None,
        ]
        first = min((at for at in places if at is not None), default=-1)
        return replace(reply, streamed=Streamed(stream.moments[first] - started, stream.end))

    def _read(
        self, document: Any, usual: Any, chunks: Sequence[Any] | None, query: Query, known: Ids
    ) -> Reply:
        """`usual` is the document with a chat model's parts under our own names."""
        try:
            if self.mapping is None:
                return (read_object if isinstance(usual, dict) else read_reply)(usual, query)
            if isinstance(document, dict):
                refuse_error(document)
            response = self.mapping.response_in(document, usual, chunks)
            # Mapping only a cost or a text must not hide the sources from the rules.
            sources = {k: usual[k] for k in SOURCE_KEYS if isinstance(usual, dict) and usual.get(k)}
            if sources and self.mapping.leaves_sources:
                items = (
                    {"items": response.items, "scores": response.scores} if response.items else {}
                )
                mapped = {"text": response.text, "evidence": response.evidence}
                return read_object(sources | items | mapped, query)
            return read_reply(response, query)
        except MalformedError as error:
            from recoeval.adapters.reply_mapping import keys_and_mapping

            cause = error.args[0].partition("; return ")[0]
            hint = keys_and_mapping(document, self.role, known)
            raise type(error)(cause + hint if hint else error.args[0]) from None


class Line(Protocol):
    """A connection that carries one call at a time to the system."""

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        """Return a reply for each query. `given` is the depth, or each query's candidates."""

    def close(self, *, is_hung: bool) -> None: ...


def over_lines(open_line: Callable[[], Line], wire: Wire, hint: str, context: Context) -> OwnSystem:
    """Return a system that opens a line for each concurrent call. `hint` follows a timeout."""
    lines = _Lines(open_line)
    context.on_close(lines.end)
    scheduler = Scheduler(lambda: lines, "system")
    limits = Limits(wire.timeout, wire.concurrency, hint, wire.retries)
    return OwnSystem(
        context, wire.role, scheduler, limits, lines.answer, dedupe=wire.dedupe, is_json=True
    )


def parse_json(data: bytes) -> Any:
    """Parse with `json`, since orjson refuses NaN and huge ids, which must reach the checks."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise MalformedError(f"not JSON: {excerpt(data)}") from None


def excerpt(data: bytes) -> str:
    return shown(data[:20_000].decode(errors="replace"))


@dataclass(frozen=True, eq=False)
class _Lane:
    """A line, and the thread that makes its calls."""

    line: Line
    thread: OwnThread = field(default_factory=OwnThread)
    is_closed: threading.Event = field(default_factory=threading.Event)

    def close(self, *, is_hung: bool) -> None:
        self.is_closed.set()
        self.thread.retire()
        self.line.close(is_hung=is_hung)


class _Lines(Session):
    """A scheduler session over lines. Unlike a process, it can abandon one call alone."""

    def __init__(self, open_line: Callable[[], Line]) -> None:
        self._open_line, self._failures = open_line, FailureTexts()
        self._idle: list[_Lane] = []
        self._busy: dict[int, _Lane] = {}
        self._of_thread = threading.local()

    def answer(self, asking: Asking, rows: Rows) -> Any:
        try:
            return asking.replies(rows, self._of_thread.line.ask, self._failures)
        except CallError as error:
            is_outage = isinstance(error, OutageError)
            return Raised(str(error), None, is_outage, error.is_passing, error.wait)
        except BaseException as error:
            return Raised(self._failures.text(error))

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        self._tasks, self._inbox = tasks, inbox
        inbox.put((BEGUN, None))
        for index in range(min(tasks.concurrency, len(tasks.inputs))):
            self.send(index, 0)

    def send(self, index: int, wait: float) -> None:
        lane = self._busy[index] = self._idle.pop() if self._idle else _Lane(self._open_line())
        work, inbox = partial(self._tasks.work, self._tasks.inputs[index]), self._inbox

        def call() -> None:
            self._of_thread.line = lane.line
            if not (wait and lane.is_closed.wait(wait)):
                inbox.put([lane, index, work()])

        lane.thread.submit(call)

    def next_event(self, inbox: Inbox, seconds: float) -> Any:
        """Skip the late result of an abandoned call, whose task may have been sent again."""
        deadline = time.monotonic() + seconds
        while isinstance(event := super().next_event(inbox, deadline - time.monotonic()), list):
            lane, index, result = event
            if self._busy.get(index) is lane:
                self._idle.append(self._busy.pop(index))
                return index, result
        return event

    def abandon(self, index: int) -> bool:
        self._busy.pop(index).close(is_hung=True)
        return True

    def end(self, grace: float = 0) -> None:
        for index in list(self._busy):
            self.abandon(index)
        while self._idle:
            self._idle.pop().close(is_hung=False)
