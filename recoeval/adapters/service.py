"""An HTTP service as the user's system. Messages never hold its address."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import httpx

from recoeval.adapters.asking import known_ids
from recoeval.adapters.own_system import OwnSystem
from recoeval.adapters.replies import TOO_LARGE, CallError, MalformedError, OutageError
from recoeval.adapters.requests import filled_headers
from recoeval.adapters.streams import BROKE_OFF, Stream, is_stream, read_stream
from recoeval.adapters.wire import Wire, excerpt, over_lines, parse_json
from recoeval.hosting.user_code import one_short_line
from recoeval.io.retries import asked_wait
from recoeval.io.text import MAX_RESPONSE_BYTES
from recoeval.model.context import Context
from recoeval.model.ids import Ids
from recoeval.model.plugin import Query

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PASSING_STATUSES = (408, 429, 502, 503, 504)
_LOST = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
_OWN_REQUEST = "write the request that the service expects in {role}.body or {role}.query"
_HINTS = {
    3: "redirects are not followed, so give the final url",
    400: _OWN_REQUEST,
    401: "check the headers",
    403: "check the headers",
    405: "check {role}.method",
    406: "set the Accept header, as to text/event-stream",
    422: _OWN_REQUEST,
    429: "lower the concurrency, or raise {role}.retries",
    **dict.fromkeys((502, 503, 504), "if such errors are temporary, raise {role}.retries"),
}


def connect(
    url: str, method: str, given_headers: Mapping[str, str], wire: Wire, context: Context
) -> OwnSystem:
    headers = httpx.Headers({"Content-Type": "application/json", "Accept": "application/json"})
    fixed = (pair for pair in given_headers.items() if pair[0] not in wire.header_slots)
    headers.update({name: value.strip() for name, value in fixed})
    address = urlsplit(url)
    client = httpx.Client(
        headers=headers,
        # The scheduler enforces the timeout. This only frees the socket of an abandoned call.
        timeout=2 * wire.timeout + 1,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=wire.concurrency),
        # A proxy from the environment cannot reach this machine's loopback.
        mounts={f"all://{address.netloc.rpartition('@')[2]}": None}
        if address.hostname in _LOOPBACK
        else None,
    )
    context.on_close(client.close)
    hint, known = f"; raise {wire.role}.timeout", known_ids(context)
    return over_lines(lambda: _HttpLine(client, method, wire, known), wire, hint, context)


class _HttpLine:
    """A `Line` that sends each query as one HTTP request."""

    def __init__(self, client: httpx.Client, method: str, wire: Wire, known: Ids) -> None:
        self._client, self._method, self._wire, self._known = client, method, wire, known
        self._is_closed = False

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        query, wire = queries[0], self._wire
        values = wire.values(query, given)
        content = None if self._method == "GET" and wire.body is None else wire.request(values)
        assert wire.url is not None
        url, headers = wire.url.filled(values), filled_headers(wire.header_slots, values)
        started = time.perf_counter()
        try:
            with self._client.stream(
                self._method, url, content=content, headers=headers
            ) as response:
                if response.is_success and is_stream(response):
                    return [wire.streamed(self._stream(response), started, query, self._known)]
                body = b"".join(self._body(response))
        except httpx.InvalidURL as error:
            raise CallError(one_short_line(f"its url cannot be sent: {error}")) from None
        except httpx.DecodingError:
            raise MalformedError("its compression is damaged") from None
        except httpx.TransportError as error:
            cause = f"no reply from the service: {type(error).__name__}: {error}"
            is_passing = isinstance(error, _LOST) and "CERTIFICATE" not in cause
            raise OutageError(one_short_line(cause), is_passing=is_passing) from None
        if not response.is_success:
            status = response.status_code
            hint = _HINTS.get(status, _HINTS.get(status // 100, "")).format(role=wire.role)
            raise CallError(
                "; ".join(filter(None, [f"HTTP {status}: {excerpt(body)}", hint])),
                is_passing=status in _PASSING_STATUSES,
                wait=asked_wait(response.headers),
            )
        return [wire.reply(parse_json(body), query, self._known)]

    def close(self, *, is_hung: bool) -> None:
        """Stop reading. The lines share one client, which is closed with the job."""
        self._is_closed = True

    def _stream(self, response: httpx.Response) -> Stream:
        try:
            return read_stream(response, self._body(response))
        except httpx.TransportError as error:
            # It is not sent again: a user would have seen half an answer, and tools have run.
            cause = f"{BROKE_OFF}: {type(error).__name__}: {error}"
            raise CallError(one_short_line(cause)) from None

    def _body(self, response: httpx.Response) -> Iterator[bytes]:
        size = 0
        for piece in response.iter_bytes():
            if (size := size + len(piece)) > MAX_RESPONSE_BYTES:
                raise MalformedError(TOO_LARGE)
            if self._is_closed:
                raise CallError("the call was abandoned")
            yield piece
