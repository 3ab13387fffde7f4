"""An HTTP service as the user's system. Messages never hold its address."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import httpx

from recoeval.core.context import Context
from recoeval.core.plugin import Query
from recoeval.formats.limits import MAX_RESPONSE_BYTES
from recoeval.plugins.messages import one_short_line
from recoeval.systems.adapters.dispatch import over_lines
from recoeval.systems.adapters.failures import CallError, MalformedError, OutageError
from recoeval.systems.adapters.own_system import OwnSystem
from recoeval.systems.adapters.replies import TOO_LARGE
from recoeval.systems.adapters.wire import Wire, excerpt, parse_json, reply_in, request_json

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HINTS = {
    3: "redirects are not followed, so give the final url",
    401: "check the headers",
    403: "check the headers",
    429: "lower the concurrency",
}


class _HttpLine:
    def __init__(self, client: httpx.Client, url: str, wire: Wire) -> None:
        self._client, self._url, self._wire = client, url, wire

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        query = queries[0]
        request = request_json(query, given, self._wire)
        try:
            with self._client.stream("POST", self._url, content=request) as response:
                body = _body(response)
        except httpx.DecodingError:
            raise MalformedError("its compression is damaged") from None
        except httpx.TransportError as error:
            cause = f"no reply from the service: {type(error).__name__}: {error}"
            raise OutageError(one_short_line(cause)) from None
        if not response.is_success:
            status = response.status_code
            hint = _HINTS.get(status, _HINTS.get(status // 100))
            raise CallError("; ".join(filter(None, [f"HTTP {status}: {excerpt(body)}", hint])))
        return [reply_in(parse_json(body), query)]

    def close(self, *, is_hung: bool) -> None:
        """The lines share one client, which is closed with the job."""


def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise MalformedError(TOO_LARGE)
    return bytes(body)


def connect(url: str, given_headers: Mapping[str, str], wire: Wire, context: Context) -> OwnSystem:
    headers = httpx.Headers({"Content-Type": "application/json", "Accept": "application/json"})
    headers.update({name: value.strip() for name, value in given_headers.items()})
    address = urlsplit(url)
    client = httpx.Client(
        headers=headers,
        # The dispatcher keeps the time. This only frees the socket of a call that it gave up on.
        timeout=2 * wire.timeout + 1,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=wire.concurrency),
        # A proxy from the environment cannot reach this machine's loopback.
        mounts={f"all://{address.netloc.rpartition('@')[2]}": None}
        if address.hostname in _LOOPBACK
        else None,
    )
    context.on_close(client.close)
    hint = f"; raise {wire.role}.timeout"
    return over_lines(lambda: _HttpLine(client, url, wire), wire, hint, context)
