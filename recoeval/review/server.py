"""The review page, on loopback, for whoever holds this run's token. It reads no file by name."""

import secrets
import socketserver
import sys
from collections.abc import Callable
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import orjson

from recoeval.core.errors import InputError, RecoevalError
from recoeval.review.page_actions import PageActions

_LOOPBACK = "127.0.0.1"
_LARGEST_BODY = 1 << 16
_FILES = {
    "": ("index.html", "text/html"),
    "review.css": ("review.css", "text/css"),
    "review.js": ("review.js", "text/javascript"),
    "saving.js": ("saving.js", "text/javascript"),
    "views.js": ("views.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class ReviewServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, actions: PageActions, port: int = 0) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            fix = "choose another, or leave it out to get a free one"
            raise InputError(f"cannot listen on port {port}: {error}", "--port", fix) from None
        self.actions = actions
        self.token = secrets.token_urlsafe(24)
        port = self.server_address[1]
        self.hosts = (f"{_LOOPBACK}:{port}", f"localhost:{port}")
        self.url = f"http://{self.hosts[0]}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that hangs up, as it does on a reload, is no fault."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        if route in _FILES:
            name, kind = _FILES[route]
            self._send(HTTPStatus.OK, (Path(__file__).with_name("page") / name).read_bytes(), kind)
        else:
            self._reply(lambda: self.server.actions.state() if route == "state" else None)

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
            self._refuse(HTTPStatus.BAD_REQUEST, error.cause)
            return
        if reply is None:
            self._refuse(HTTPStatus.NOT_FOUND, "there is nothing here")
        else:
            self._send(HTTPStatus.OK, orjson.dumps(reply), "application/json")

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, reason.encode(), "text/plain")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        described = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def is_automated(headers: Message, sent: dict[str, Any]) -> bool:
    """Only the page itself, in a visible browser that no driver controls, passes for a person."""
    return (
        sent.get("webdriver") is not False
        or headers["Sec-Fetch-Site"] != "same-origin"
        or "Headless" in (headers["User-Agent"] or "Headless")
    )
