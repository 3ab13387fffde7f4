"""Serves the review page on loopback to whoever holds its round's token.

A request never names a file. The page gets web addresses and opaque routes for an item's link,
picture and audio.
"""

import hashlib
import re
import secrets
import socketserver
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import orjson

from recoeval.commands.review import rounds
from recoeval.commands.review.rounds import ChangedElsewhereError
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.records.record import Json
from recoeval.model.records.results import MEDIA_TYPES, Results, is_web_address
from recoeval.store.reviews.rounds import Address, Review, project_of
from recoeval.store.reviews.status import status_of

_LOOPBACK = "127.0.0.1"
_LARGEST_BODY = 1 << 16
_FILES = {
    "": ("index.html", "text/html"),
    "review.css": ("review.css", "text/css"),
    **{
        f"{name}.js": (f"{name}.js", "text/javascript")
        for name in ("controls", "items", "notices", "review", "saving", "tally", "views")
    },
}
_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' data: http: https:; media-src 'self' http: https:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-DNS-Prefetch-Control": "off",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}

KINDS = ("link", "picture", "audio")


@dataclass(frozen=True)
class PageActions:
    """What the page may ask for and do, apart from HTTP.

    `on_result` runs once a round is finished or the keys are open, before the page is told.
    """

    review: Review
    number: int
    results: Results
    on_result: Callable[[], object]

    def state(self) -> Json:
        """Return what the page shows. It reads no key, so it cannot give a system away."""
        setup, round_ = self.review.setup, self.review.round(self.number)
        state = round_.model_dump(mode="json")
        for item in _items(state):
            item |= {kind: for_page(kind, item[kind]) for kind in KINDS}
        if self.results.report.is_protocol:
            # Whether a pick came with an id depends on the system.
            for shown in (s for task in state["tasks"] for s in task["responses"].values()):
                shown["items"] = [{"title": item["title"] or item["id"]} for item in shown["items"]]
        return state | {
            "questionnaire": setup.questionnaire.model_dump(mode="json"),
            "required": [rounds.required(setup, task) for task in round_.tasks],
            "longest_reason": rounds.LONGEST_REASON,
        }

    def progress(self) -> Json:
        """The part of the state that can change, which every open tab follows."""
        changing = {"answers", "finished", "automated"}
        return self.review.round(self.number).model_dump(mode="json", include=changing)

    def file(self, route: str) -> Path | None:
        """The picture or audio behind a route that the state gave."""
        items = _items(self.review.round(self.number).model_dump(mode="json"))
        for cell in (item[kind] for item in items for kind in ("picture", "audio")):
            if cell and _file_type(cell) and route_of(cell) == route:
                return _find_file(cell, self.results)
        return None

    def act(self, action: str, sent: dict[str, Any], *, automated: bool) -> Json | None:
        """Perform an action and return the reply, or None if there is no such action."""
        seen = sent.get("seen")
        if seen is not None and not isinstance(seen, list):
            raise InputError("`seen` must be a list")
        if action == "answer":
            task, field = sent.get("task"), sent.get("field")
            if type(task) is not int or not isinstance(field, str):
                raise InputError("an answer needs a task and a field")
            value = sent.get("value")
            rounds.answer(
                self.review, self.number, task, field, value, automated=automated, seen=seen
            )
            return self.progress()
        if action == "finish":
            rounds.finish(self.review, self.number, automated=automated, seen=seen)
            self.on_result()
            return self.state()
        return self._tally() if action == "tally" else None

    def _tally(self) -> Json:
        if not self.review.round(self.number).finished:
            raise InputError("the tally stays closed until this round is finished")
        rounds.unblind(self.review)
        self.on_result()
        status = status_of(self.results)
        return status._asdict() if status else {}


class ReviewServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, actions: PageActions, port: int = 0, token: str | None = None) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            fix = "choose another, or leave it out to get a free one"
            raise InputError(f"cannot listen on port {port}: {error}", "--port", fix) from None
        self.actions = actions
        self.token = token or secrets.token_urlsafe(24)
        port = self.server_address[1]
        self.hosts = (f"{_LOOPBACK}:{port}", f"localhost:{port}")
        self.url = f"http://{self.hosts[0]}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Report an error, unless the browser merely hung up, as it does on a reload."""
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


def server_for_round(actions: PageActions, port: int | None) -> ReviewServer:
    """Start a server, at the round's last address if possible, so an open tab carries on."""
    last = actions.review.address(actions.number)
    server = None
    if last and not port:
        with suppress(InputError):
            server = ReviewServer(actions, last.port, last.token)
    server = server or ReviewServer(actions, port or 0, last.token if last else None)
    address = Address(port=server.server_address[1], token=server.token)
    actions.review.save_address(actions.number, address)
    return server


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        if route in _FILES:
            name, kind = _FILES[route]
            self._send(HTTPStatus.OK, (Path(__file__).with_name("page") / name).read_bytes(), kind)
        elif route.startswith("media/"):
            self._send_media(route)
        else:
            readers = {"state": self.server.actions.state, "progress": self.server.actions.progress}
            self._reply(readers.get(route, lambda: None))

    def do_POST(self) -> None:
        # Read first: closing on an unread body would reset the connection and lose the refusal.
        length = self.headers["Content-Length"] or ""
        fits = length.isdecimal() and len(length) < 10 and int(length) <= _LARGEST_BODY
        body = self.rfile.read(int(length)) if fits else b""
        if (route := self._route()) is not None:
            self._reply(lambda: self._act(route, body))

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because the request line holds the token."""

    def _route(self) -> str | None:
        """Return the path after the token, or refuse the request and return None."""
        host, origin = self.headers["Host"], self.headers["Origin"]
        token, slash, route = self.path.partition("?")[0].removeprefix("/").partition("/")
        # A foreign Host is another site's name that was pointed at this machine.
        if host not in self.server.hosts or origin not in (None, f"http://{host}"):
            self._refuse(HTTPStatus.FORBIDDEN, "this server answers its own page alone")
        elif not slash or not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "open the whole address that the command printed")
        else:
            return route
        return None

    def _act(self, action: str, body: bytes) -> Any:
        try:
            sent = orjson.loads(body)
        except orjson.JSONDecodeError:
            sent = None
        if not isinstance(sent, dict) or self.headers.get_content_type() != "application/json":
            raise InputError(f"a request must be a JSON object of at most {_LARGEST_BODY} bytes")
        return self.server.actions.act(action, sent, automated=is_automated(self.headers, sent))

    def _reply(self, work: Callable[[], Any]) -> None:
        try:
            reply = work()
        except RecoevalError as error:
            is_conflict = isinstance(error, ChangedElsewhereError)
            self._refuse(
                HTTPStatus.CONFLICT if is_conflict else HTTPStatus.BAD_REQUEST, error.cause
            )
            return
        if reply is None:
            self._refuse(HTTPStatus.NOT_FOUND, "there is nothing here")
        else:
            self._send(HTTPStatus.OK, orjson.dumps(reply), "application/json")

    def _send_media(self, route: str) -> None:
        """Send a picture or audio, or the range of its bytes that a player asks for."""
        try:
            path = self.server.actions.file(route)
            stream = path.open("rb") if path else None
        except (OSError, RecoevalError):
            path = stream = None
        if path is None or stream is None:
            self._refuse(HTTPStatus.NOT_FOUND, "the table names no such file that can be read")
            return
        with stream:
            size = path.stat().st_size
            status, start, stop = HTTPStatus.OK, 0, size
            headers = {"Content-Type": MEDIA_TYPES[path.suffix.lower()], "Accept-Ranges": "bytes"}
            if asked := _RANGE.fullmatch(self.headers["Range"] or ""):
                first, end = int(asked[1]), min(int(asked[2] or size) + 1, size)
                if first < end:
                    status, start, stop = HTTPStatus.PARTIAL_CONTENT, first, end
                    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            self._start(status, headers, stop - start)
            if stop:
                self.connection.sendfile(stream, start, stop - start)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, reason.encode(), "text/plain")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self._start(status, {"Content-Type": f"{kind}; charset=utf-8"}, len(body))
        self.wfile.write(body)

    def _start(self, status: HTTPStatus, headers: dict[str, str], length: int) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()


def is_automated(headers: Message, sent: dict[str, Any]) -> bool:
    """Tell whether a program sent a request.

    Only the page itself, in a visible browser that no driver controls, passes for a person.
    """
    return (
        sent.get("webdriver") is not False
        or headers["Sec-Fetch-Site"] != "same-origin"
        or "Headless" in (headers["User-Agent"] or "Headless")
    )


def _items(round_: Json) -> Iterator[Json]:
    for task in round_["tasks"]:
        yield from (*task["seeds"], *task["candidates"])
        for shown in task["responses"].values():
            yield from (*shown["items"], *shown["citations"])


def route_of(cell: str) -> str:
    """Return a media file's route. It depends on the cell alone, so both systems share it."""
    return f"media/{hashlib.sha256(cell.encode()).hexdigest()[:24]}"


def for_page(kind: str, cell: str | None) -> str | None:
    if cell is None or is_web_address(cell):
        return cell
    return route_of(cell) if kind != "link" and _file_type(cell) else None


def _file_type(cell: str) -> str | None:
    """Return the media type of a local picture or audio file, and None for anything else."""
    is_remote = cell.replace("\\", "/").startswith("//") or (
        "://" in cell and not cell.startswith("file:///")
    )
    return None if is_remote else MEDIA_TYPES.get(Path(cell).suffix.lower())


def _find_file(cell: str, results: Results) -> Path | None:
    """Find a media file. A relative path starts at the table's folder, or else the project's."""
    named = url2pathname(urlsplit(cell).path) if cell.startswith("file:///") else cell
    project, case = project_of(results.folder), results.config["case"]
    tables = [project / case[key] for key in ("items", "path") if isinstance(case.get(key), str)]
    for folder in [*(table if table.is_dir() else table.parent for table in tables), project]:
        try:
            path = (folder / named).resolve()
            # A link with a picture's name must not serve some other file.
            if path.is_file() and path.suffix.lower() in MEDIA_TYPES:
                return path
        except (OSError, ValueError, RuntimeError):
            return None
    return None
