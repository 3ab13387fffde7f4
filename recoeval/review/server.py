"""The review page, on loopback, for whoever holds its round's token. It reads no file by name."""

import re
import secrets
import socketserver
import sys
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import orjson

from recoeval.core.errors import InputError, RecoevalError
from recoeval.records.item_details import MEDIA_TYPES
from recoeval.review.page_actions import PageActions
from recoeval.review.records import Address
from recoeval.review.rounds import ChangedElsewhereError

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
        """A browser that hangs up, as it does on a reload, is no fault."""
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


def server_for_round(actions: PageActions, port: int | None) -> ReviewServer:
    """At the round's last address where it can, so that a tab that is still open carries on."""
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
        """The request line holds the token."""

    def _route(self) -> str | None:
        """What follows the token. None once a request has been refused."""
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
        """A player asks for a range of bytes in order to seek."""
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
    """Only the page itself, in a visible browser that no driver controls, passes for a person."""
    return (
        sent.get("webdriver") is not False
        or headers["Sec-Fetch-Site"] != "same-origin"
        or "Headless" in (headers["User-Agent"] or "Headless")
    )
