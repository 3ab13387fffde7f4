"""The server on loopback. It outlives a job, as a client that was made at import time does."""

import hmac
import secrets
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

import orjson

from recoeval.core.errors import IncompleteError
from recoeval.formats.limits import MAX_RESPONSE_BYTES
from recoeval.formats.text.secrets import HIDDEN, remember_secret, spellings
from recoeval.providers.proxy.forms import error_document
from recoeval.providers.proxy.relay import JSON, Relay

TOO_EARLY = "your code called a model while it was imported or loaded a case, before any job ran"
CALL_LATER = "make the client there if you like, but call it in a class's __init__ or prepare"


class Endpoint(socketserver.ThreadingTCPServer):
    """`relay` is that of the job that is running. Without one, nothing is served."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, real_keys: frozenset[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.token = f"sk-recoeval-{secrets.token_hex(24)}"
        remember_secret(self.token)
        self.withheld = [form.encode() for key in real_keys for form in spellings(key)]
        self.relay: Relay | None = None
        self.was_called_too_early = False
        name = "recoeval-proxy"
        threading.Thread(target=self.serve_forever, args=[0.05], name=name, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Endpoint

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        relay, data = self.server.relay, self._body()
        given = self.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self.server.token}".encode()):
            if relay is not None:
                relay.met_a_stranger = True
            self._refuse(401, "use the token that OPENAI_API_KEY holds", "invalid_api_key")
        elif self.command == "GET":
            self._refuse(404, "the proxy serves chat and embeddings alone", "not_found")
        elif relay is None:
            self.server.was_called_too_early = True
            self._refuse(400, f"{TOO_EARLY}; {CALL_LATER}", "no_job")
        else:
            path = self.path.partition("?")[0].replace("//", "/").removeprefix("/v1").rstrip("/")
            try:
                self._send(200, *relay.answer(path, data))
            except IncompleteError as error:
                # Clients do not retry a 400. The provider has made the retries that are approved.
                self._refuse(400, error.cause, "call_failed")

    def do_GET(self) -> None:
        self.do_POST()

    def log_message(self, format: str, *arguments: Any) -> None:
        """A line for each request would drown the user's own output."""

    def _body(self) -> bytes | None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and len(length) < 20 and int(length) <= MAX_RESPONSE_BYTES:
            return self.rfile.read(int(length))
        self.close_connection = True
        return None

    def _refuse(self, status: int, message: str, code: str) -> None:
        self._send(status, JSON, orjson.dumps(error_document(message, code)))

    def _send(self, status: int, media_type: str, content: bytes) -> None:
        for key in self.server.withheld:
            content = content.replace(key, HIDDEN.encode())
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(content)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)
