"""Sending requests: each attempt is reserved in the budget first, and counted after."""

import re
import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import httpx
import orjson

from recoeval.io.retries import LONGEST_WAIT, RetryPolicy, asked_wait
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.provider import Prices, Usage
from recoeval.model.secrets import hide
from recoeval.providers.served.budget import (
    NEEDED,
    TEXT_SERVICES,
    Budget,
    Size,
    cost,
    reported_size,
)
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

_NO_MONEY = re.compile("insufficient_quota|credit.balance|spend_limit|usage_limit|billing_hard")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|(invalid|unknown|no such|not a valid)[ _]model"
    r"|\bmodels?\b.{0,120}(not found|does not exist)"
)
# Gemini answers a bad key with 400, and states its wait in the body as a google.rpc.RetryInfo.
_BAD_KEY = re.compile("api.key.(not valid|invalid|expired)|pass a valid api key")
_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')
_FILTERED = re.compile("content_filter|content.?policy|content management policy|responsibleai")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(?<!took )(?<!taking )too long|too large to process"
    r"|(less|fewer) than \d+ tokens|maximum (input|prompt|model) length"
    r"|exceeds the maximum number of tokens"
)
_TOO_MANY = re.compile("batch.?size|too many inputs")
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
_UNKNOWN_FIELD = re.compile(
    "unsupported.parameter|not supported|unrecognized|unknown|extra.(forbidden|inputs)|unexpected"
)
_OWN_FIELDS = {"model", "messages", "temperature", "response_format", *_LIMIT_FIELDS}
_MODEL_KEYS = {
    "chat": "provider.model",
    "embeddings": "provider.embedding_model (or provider.model)",
    "transcription": "provider.transcription_model (or provider.model)",
}
_SHORTER = {
    "chat": "send fewer or shorter passages, lower provider.max_tokens, or use a larger model",
    "embeddings": "cut documents into shorter passages with retriever.chunk_size (in words)",
    "transcription": "cut the audio into shorter clips",
}


@dataclass(frozen=True)
class Call:
    """`most` bounds its size. With `audio`, a file's name and bytes, the body is sent as a form.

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
    """The JSON of a reply with status 200. What it holds is for the caller to check.

    `halt` is the reason to stop, once this reply, which is paid for, has been recorded.
    """

    document: dict[str, Any]
    halt: IncompleteError | None = None


class RefusedInputError(IncompleteError):
    """The server might take a part of what was sent."""


# What a failed HTTP exchange means: whether to try again, and what the user can do.


@dataclass
class FaultError(Exception):
    """`is_final`: every later request would fail alike. `may_be_billed`: the model may have run.

    `blames_input`: the server refused what this request held, and might take a part of it.
    """

    cause: str
    fix: str = ""
    can_retry: bool = False
    is_final: bool = False
    may_be_billed: bool = False
    blames_input: bool = False
    wait: float | None = None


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
        """Under `max_usd`, requests for text take turns until the server has kept their limit."""
        is_limited = call.service in TEXT_SERVICES
        with self._budget.turn(self._limit_of(call)) if is_limited else nullcontext():
            return self._send(call)

    def _limit_of(self, call: Call) -> str:
        """A server may read one name of the limit and not another, or for one model alone."""
        names = [name for name in LIMIT_FIELDS[call.service] if call.body.get(name)]
        return repr([str(self._url), call.service, call.body.get("model"), names])

    def _send(self, call: Call) -> Received:
        most = cost(call.prices or self._settings.prices, call.service, call.most)
        if most is None and self._settings.max_usd is not None:
            raise InputError(
                f"provider.max_usd cannot be kept without a price for {call.service}",
                fix=f"set {NEEDED[call.service]}",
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
        """The cap in dollars rests on the server keeping to max_tokens."""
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


def quoted(text: object, length: int = 300) -> str:
    """A server's words on one short line. A key is hidden before the cut could split it."""
    printable = "".join(c if c.isprintable() else " " for c in hide(str(text))[:1000])
    line = " ".join(printable.split())
    return line if len(line) <= length else line[:length] + "..."


def error_in(document: Any) -> tuple[str, str]:
    """The message of an error body, and its codes and message together for matching."""
    if isinstance(document, list) and document:
        document = document[0]
    error = document.get("error") or document if isinstance(document, dict) else document
    if not isinstance(error, dict):
        error = {"message": error}
    message = error.get("message") or error.get("detail") or ""
    signs = f"{error.get('code')} {error.get('type')} {error.get('param')} {message}"
    return quoted(message), signs[:2000].lower()


def status_fault(
    status: int,
    headers: httpx.Headers,
    body: bytes,
    key_name: str,
    service: str = "chat",
    sent: Mapping[str, Any] | None = None,
) -> FaultError:
    """`sent` is the body of the request."""
    try:
        message, signs = error_in(orjson.loads(body))
    except orjson.JSONDecodeError:
        message, signs = error_in(body.decode(errors="replace"))
    said = f"HTTP {status}" + (f": {message}" if message else "")
    wait = asked_wait(headers)
    if wait is None and (delay := _RETRY_DELAY.search(body)):
        wait = float(delay[1])
    if status == 402 or _NO_MONEY.search(signs):
        fix = "add credit, then run again with provider.reuse=true"
        return FaultError(f"the account's quota is exhausted ({said})", fix, is_final=True)
    if status == 429:
        fix = "lower provider.concurrency, or run again later with provider.reuse=true"
        return FaultError(f"the rate limit was hit ({said})", fix, True, wait=wait)
    if "model_not_found" in signs or (status in (400, 404, 422) and _NO_MODEL.search(signs)):
        fix = f"set {_MODEL_KEYS[service]} to a model that this server has and your key may use"
        return FaultError(f"the server has no such model ({said})", fix, is_final=True)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(signs)):
        fix = f"put a valid key in ${key_name}, or name another variable in provider.api_key_env"
        return FaultError(f"the server denied access ({said})", fix, is_final=status != 403)
    # llama.cpp sends a 500 for a text that is too long.
    if refusal := _refused_input(status, signs, said, service):
        return refusal
    if status in (408, 409) or (status >= 500 and status != 501):
        fix = "run again with provider.reuse=true"
        cause = f"the server failed ({said})"
        return FaultError(cause, fix, True, may_be_billed=True, wait=wait)
    is_invalid = status in (400, 422)
    if is_invalid and service == "chat" and (refusal := _refused_field(signs, said, sent or {})):
        return refusal
    fix = f"check {_MODEL_KEYS[service]}, and that provider.base_url is the API's root (often /v1)"
    return FaultError(f"the server rejected the request ({said})", fix, blames_input=is_invalid)


def _refused_input(status: int, signs: str, said: str, service: str) -> FaultError | None:
    is_too_long = _TOO_LONG.search(signs)
    if _FILTERED.search(signs) and status < 500:
        cause = "the server's content filter refused the request"
        fix = "reword this query or its passages, or relax the filter of the deployment"
    elif service == "embeddings" and _TOO_MANY.search(signs) and not is_too_long:
        cause, fix = "the server refused the batch of texts", "lower provider.embedding_batch"
    elif status == 413 or is_too_long:
        cause, fix = "the request is too long for the model's context", _SHORTER[service]
    else:
        return None
    return FaultError(f"{cause} ({said})", fix, blames_input=True)


def _refused_field(signs: str, said: str, sent: Mapping[str, Any]) -> FaultError | None:
    """A field that every chat request has is refused every time."""
    if "response_format" in sent and re.search("response_format|json_schema", signs):
        fix = (
            "use a model with structured output, or ask for plain JSON with "
            "provider.options.response_format.type=json_object"
        )
        return FaultError(f"the server refused the JSON schema ({said})", fix)
    named = [name for name in sent if re.search(rf"\b{re.escape(name.lower())}\b", signs)]
    limit = next((name for name in _LIMIT_FIELDS if name in sent), None)
    if "temperature" in named:
        field, fix = "temperature", "set provider.temperature=null, which leaves it to the server"
    elif options := [name for name in named if name not in _OWN_FIELDS]:
        field, fix = options[0], f"remove or correct provider.options.{options[0]}"
    elif limit in named and _UNKNOWN_FIELD.search(signs):
        (other,) = set(_LIMIT_FIELDS) - {limit}
        field, fix = limit, f"set provider.max_tokens_field={other}"
    elif limit and any(name in signs for name in _LIMIT_FIELDS):
        field, fix = limit, f"set provider.max_tokens, which is {sent[limit]}, to what it allows"
    else:
        return None
    return FaultError(f"the server refused {field} ({said})", fix, is_final=True)
