"""The HTTP connection to a model server, with retries. Each attempt is charged to the budget."""

import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import httpx
import orjson

from recoeval.io.retries import LONGEST_WAIT, RetryPolicy
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.provider import Prices, Usage
from recoeval.providers.served.budget import (
    NEEDED_PRICES,
    TEXT_SERVICES,
    Budget,
    Size,
    cost,
    reported_size,
)
from recoeval.providers.served.faults import FaultError, quoted, status_fault
from recoeval.providers.served.relayed import BEARER_OF_ANTHROPIC, LIMIT_FIELDS, LOOPBACK, is_cut
from recoeval.providers.served.settings import LiveSettings

_PATHS = {
    "chat": "chat/completions",
    "responses": "responses",
    "messages": "messages",
    "embeddings": "embeddings",
    "transcription": "audio/transcriptions",
}
_LARGEST_REPLY = 256 << 20
_FAILURES_IN_A_ROW = 5  # Then the server is taken to be down, and the rest of the budget is kept.


@dataclass(frozen=True)
class Call:
    """One HTTP request to a model server.

    `most` bounds its size. With `audio`, a file's name and bytes, the body is sent as a form.

    `prices` is for a model other than the provider's.
    """

    service: str
    body: Mapping[str, Any]
    most: Size
    audio: tuple[str, bytes] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    prices: Prices | None = None


@dataclass(frozen=True)
class Received:
    """The JSON of a reply with status 200, whose content the caller must check.

    `halt` is an error to raise after the reply, which is paid for, has been recorded.
    """

    document: dict[str, Any]
    halt: IncompleteError | None = None


class RefusedInputError(IncompleteError):
    """The server refused the request's content, and might accept a part of it."""


class ModelConnection:
    def __init__(self, settings: LiveSettings, budget: Budget) -> None:
        self._settings, self._budget = settings, budget
        self._url = httpx.URL(settings.base_url or "")
        self._key = settings.api_key()
        self._client = httpx.Client(
            timeout=settings.timeout,
            limits=httpx.Limits(max_connections=None),
            trust_env=self._url.host not in LOOPBACK,
        )
        self._slots = threading.BoundedSemaphore(settings.concurrency)
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._final = FaultError("the run was stopped")
        self._retries, self._failures = RetryPolicy(settings.retries, first_wait=0.5), 0
        self.usage = Usage(usd=0.0)
        self.estimated = 0
        self.overrun: IncompleteError | None = None

    def send(self, call: Call) -> Received:
        """Send a request, with retries.

        Under `max_usd`, requests for text take turns until the server has kept their limit.
        """
        is_limited = call.service in TEXT_SERVICES
        with self._budget.turn(self._limit_of(call)) if is_limited else nullcontext():
            return self._send(call)

    def _limit_of(self, call: Call) -> str:
        """Identify a token limit. A server may obey only one field name, or for only one model."""
        names = [name for name in LIMIT_FIELDS[call.service] if call.body.get(name)]
        return repr([str(self._url), call.service, call.body.get("model"), names])

    def _send(self, call: Call) -> Received:
        most = cost(call.prices or self._settings.prices, call.service, call.most)
        if most is None and self._settings.max_usd is not None:
            raise InputError(
                f"provider.max_usd cannot be kept without a price for {call.service}",
                fix=f"set {NEEDED_PRICES[call.service]}",
            )
        faults: list[FaultError] = []
        with self._slots:
            while not self._stopped.is_set():
                try:
                    self._budget.reserve(most or 0.0)
                except IncompleteError as error:
                    after = f"{faults[-1].cause}, and " if faults else ""
                    raise IncompleteError(after + error.cause, fix=error.fix) from None
                try:
                    return self._attempt(call, most)
                except FaultError as fault:
                    faults.append(fault)
                    self._prepare_retry(fault, len(faults))
        raise IncompleteError(self._final.cause, fix=self._final.fix)

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _prepare_retry(self, fault: FaultError, attempts: int) -> None:
        """Hold back every thread for the wait, or raise where there is to be no retry."""
        if (fault.wait or 0) > LONGEST_WAIT:
            fault = replace(fault, cause=f"{fault.cause}; it asks for a wait of {fault.wait:.0f} s")
            fault.can_retry, fault.is_final = False, True
        with self._lock:
            wait = self._retries.wait_after(attempts, fault.wait) if fault.can_retry else None
            if wait is not None:
                self._retries.hold_back(wait)
                return
            self._failures += fault.can_retry
            if fault.is_final or self._failures >= _FAILURES_IN_A_ROW:
                self._final = fault
                self.stop()
        tries = f", after {attempts} attempts" if attempts > 1 else ""
        kind = RefusedInputError if fault.blames_input else IncompleteError
        raise kind(fault.cause + tries, fix=fault.fix) from None

    def _attempt(self, call: Call, most: float | None) -> Received:
        if self._stopped.wait(self._retries.held_back()):
            self._budget.settle(most or 0.0, 0.0)
            raise IncompleteError(self._final.cause, fix=self._final.fix)
        size, usd, is_estimate = None, most, True
        try:
            document = self._exchange(call)
            size, self._failures = reported_size(document, call.service), 0
            if size is not None and call.audio is None:
                usd = cost(call.prices or self._settings.prices, call.service, size)
            is_estimate = size is None and call.audio is None
            return Received(document, self._check_length(call, size, document))
        except FaultError as fault:
            if not fault.may_be_billed:
                usd, is_estimate = None if most is None else 0.0, False
            raise
        finally:
            self._budget.settle(most or 0.0, usd or 0.0)
            with self._lock:
                before, size = self.usage, size or Size()
                self.estimated += is_estimate and bool(usd)
                self.usage = Usage(
                    before.calls + 1,
                    before.input_tokens + size.input_tokens,
                    before.output_tokens + size.output_tokens,
                    None if usd is None or before.usd is None else before.usd + usd,
                )

    def _check_length(
        self, call: Call, size: Size | None, document: dict[str, Any]
    ) -> IncompleteError | None:
        """Check that the server obeyed the token limit, on which `max_usd` depends."""
        limit = call.most.output_tokens
        # A reply that ends well short of the limit met the end of the model's context.
        if size and limit and 0.9 * limit <= size.output_tokens <= limit and is_cut(document):
            self._budget.trust(self._limit_of(call))
        if size is None or not 0 < limit < size.output_tokens:
            return None
        cause = f"a reply used {size.output_tokens:,} tokens, over provider.max_tokens={limit}"
        if limit != self._settings.max_tokens:
            cause = f"a reply used {size.output_tokens:,} tokens, over its limit of {limit:,}"
        if size.output_tokens - size.extra_reasoning <= limit:
            fix = "this server does not limit reasoning; raise provider.max_tokens to cover it"
        elif call.prices is not None:
            fix = "give your client the name of the limit that this server reads, or raise it"
        elif "max_tokens" in call.body:
            fix = (
                "try provider.max_tokens_field=max_completion_tokens, or raise provider.max_tokens"
            )
        else:
            fix = "set provider.max_tokens_field=max_tokens, the only name that Ollama reads"
        self.overrun = self.overrun or IncompleteError(cause, fix=fix)
        if self._settings.max_usd is None:
            return None
        halt = IncompleteError(f"{cause}, so provider.max_usd cannot be kept", fix=fix)
        self._budget.halt(halt)
        return halt

    def _exchange(self, call: Call) -> dict[str, Any]:
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{_PATHS[call.service]}")
        content: dict[str, Any] = {"json": call.body}
        if call.audio is not None:
            content = {"data": call.body, "files": {"file": call.audio}}
        content["headers"] = {**call.headers, **self._credentials(call)}
        deadline, body = time.monotonic() + self._settings.timeout, bytearray()
        try:
            with self._client.stream("POST", url, **content) as response:
                # httpx times each read, which a reply that trickles in would never exceed.
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    if len(body) > _LARGEST_REPLY:
                        raise FaultError("the server's reply is too large", may_be_billed=True)
        except httpx.HTTPError as error:
            raise self._transport_fault(error) from None
        if not response.is_success:
            status, key_name = response.status_code, self._settings.api_key_env
            raise status_fault(
                status, response.headers, bytes(body), key_name, call.service, call.body
            )
        try:
            document = orjson.loads(body)
        except orjson.JSONDecodeError:
            document = None
        if not isinstance(document, dict):
            cause = (
                f"the server's reply is not a JSON object: {quoted(body.decode(errors='replace'))}"
            )
            raise FaultError(cause, "check provider.base_url", may_be_billed=True)
        return document

    def _credentials(self, call: Call) -> dict[str, str]:
        if call.service == "messages" and self._settings.api_key_env != BEARER_OF_ANTHROPIC:
            return {"x-api-key": self._key} if self._key else {}
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

    def _transport_fault(self, error: httpx.HTTPError) -> FaultError:
        detail = quoted(error) or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            fix = "check provider.base_url, and that the server is running"
            return FaultError(f"cannot connect to the server: {detail}", fix, can_retry=True)
        if isinstance(error, httpx.TimeoutException):
            cause = f"the request timed out after {self._settings.timeout:g} s"
            return FaultError(cause, "raise provider.timeout", can_retry=True, may_be_billed=True)
        return FaultError(f"the connection broke: {detail}", can_retry=True, may_be_billed=True)
