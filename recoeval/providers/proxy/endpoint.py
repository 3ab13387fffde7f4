"""The server on loopback. It outlives a job, as a client that was made at import time does.

Every job with code of the user's has one, so HTTP is imported only when a client connects.
"""

import os
import socket
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from recoeval.core.secrets import remember

if TYPE_CHECKING:
    from recoeval.providers.proxy.relay import Relay


class Endpoint:
    """The last of `relays` serves the requests. Without one, no job is running.

    `token` stands in for API keys. It is also in the URL, for a client with a key of its own.
    """

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.settimeout(None)
        self.token, self.owner = f"sk-recoeval-{os.urandom(24).hex()}", os.getpid()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self.token}"
        self.relays: list[Relay] = []
        self.real_keys: frozenset[str] = frozenset()
        self.was_called_too_early = self._is_closed = False
        threading.Thread(target=self._accept, name="recoeval-proxy", daemon=True).start()

    def close(self) -> None:
        if os.getpid() == self.owner:
            self._is_closed = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()

    def _accept(self) -> None:
        while not self._is_closed:
            with suppress(OSError):
                connection = self._socket.accept()
                threading.Thread(target=self._serve, args=connection, daemon=True).start()

    def _serve(self, connection: socket.socket, address: tuple[str, int]) -> None:
        from recoeval.providers.proxy.handler import Handler

        remember(self.token)
        with connection, suppress(OSError):
            Handler(connection, address, self)  # type: ignore[arg-type]
