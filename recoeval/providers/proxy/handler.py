"""The proxy's HTTP: it checks the token, reads a request, and writes the relay's reply."""

import hmac
import re
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler
from typing import Any

import orjson

from recoeval.io.text import MAX_RESPONSE_BYTES
from recoeval.model.errors import IncompleteError
from recoeval.model.secrets import HIDDEN, spellings
from recoeval.providers.proxy.relay import JSON, error_document

_NO_JOB = (
    "recoeval made this client's address, and serves it only while a job runs; call the model in "
    "a class's __init__ or prepare, or set provider.proxy=false"
)
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_OF_THIS_HOP = re.compile(
    r"host|connection|keep-alive|te|upgrade|expect|transfer-encoding|user-agent|idempotency-key"
    r"|(accept|content|proxy|x-stainless).*"
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any  # The endpoint.

    def do_POST(self) -> None:
        endpoint, data = self.server, self._body()
        relay = next(reversed(endpoint.relays), None)
        first, *steps = [*filter(None, self.path.partition("?")[0].split("/"))] or [""]
        path = "".join(f"/{step}" for step in steps).removeprefix("/v1")
        keys = (self.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS)
        if not self._has_token([first]):
            self._refuse(401, "use the address that OPENAI_BASE_URL holds", "invalid_api_key")
        elif self.command == "GET" and path.startswith("/models"):
            # Libraries probe this, and go on without it. It is free, so the job does not fail.
            self._refuse(404, "the proxy does not list models", "not_found")
        elif relay is None:
            endpoint.was_called_too_early = True
            self._refuse(400, _NO_JOB, "no_job")
        else:
            is_stranger = relay.is_declared and not self._has_token(keys)
            try:
                if is_stranger:
                    relay.refuse_key()
                self._send(200, *relay.answer(self.command, path, self._passed_on(), data))
            except IncompleteError as error:
                # Clients retry neither. The provider has made the retries that are approved.
                self._refuse(401 if is_stranger else 400, error.cause, "call_failed")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log nothing, since a line for each request would drown the user's own output."""

    def _has_token(self, texts: Iterable[str]) -> bool:
        token = self.server.token.encode()
        return any(hmac.compare_digest(text.encode(errors="replace"), token) for text in texts)

    def _passed_on(self) -> dict[str, str]:
        """Return the headers to forward, such as the API's version and the project to bill."""
        headers = {name.lower(): value for name, value in self.headers.items()}
        return {
            name: value
            for name, value in headers.items()
            if name not in _KEY_HEADERS and not _OF_THIS_HOP.fullmatch(name)
            if self.server.token not in value
        }

    def _body(self) -> bytes | None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and len(length) < 20 and int(length) <= MAX_RESPONSE_BYTES:
            return self.rfile.read(int(length))
        self.close_connection = True
        return None

    def _refuse(self, status: int, message: str, code: str) -> None:
        self._send(status, JSON, orjson.dumps(error_document(message, code)))

    def _send(self, status: int, media_type: str, content: bytes) -> None:
        for key in self.server.real_keys:
            for form in spellings(key):
                content = content.replace(form.encode(), HIDDEN.encode())
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(content)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)
