"""What a failed request to a model server means: whether to retry, and what the user can do."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx
import orjson

from recoeval.io.retries import asked_wait
from recoeval.model.secrets import hide
from recoeval.providers.served.relayed import LIMIT_FIELDS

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
_LIMIT_FIELDS = LIMIT_FIELDS["chat"]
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


@dataclass
class FaultError(Exception):
    """A failed attempt, with what the retry logic and the budget need to know.

    `is_final` means that every later request would fail alike, and `may_be_billed` that the model
    may have run. `blames_input` means that the server refused the request's content, and might
    accept a part of it.
    """

    cause: str
    fix: str = ""
    can_retry: bool = False
    is_final: bool = False
    may_be_billed: bool = False
    blames_input: bool = False
    wait: float | None = None


def status_fault(
    status: int,
    headers: httpx.Headers,
    body: bytes,
    key_name: str,
    service: str = "chat",
    sent: Mapping[str, Any] | None = None,
) -> FaultError:
    """Classify a reply with an error status. `sent` is the body of the request."""
    try:
        message, signs = error_in(orjson.loads(body))
    except orjson.JSONDecodeError:
        message, signs = error_in(body.decode(errors="replace"))
    said = f"HTTP {status}" + (f": {message}" if message else "")
    model_key, wait = _MODEL_KEYS.get(service, "your client's model"), asked_wait(headers)
    if wait is None and (delay := _RETRY_DELAY.search(body)):
        wait = float(delay[1])
    if status == 402 or _NO_MONEY.search(signs):
        fix = "add credit, then run again with provider.reuse=true"
        return FaultError(f"the account's quota is exhausted ({said})", fix, is_final=True)
    if status == 429:
        fix = "lower provider.concurrency, or run again later with provider.reuse=true"
        return FaultError(f"the rate limit was hit ({said})", fix, True, wait=wait)
    if "model_not_found" in signs or (status in (400, 404, 422) and _NO_MODEL.search(signs)):
        fix = f"set {model_key} to a model that this server has and your key may use"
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
    fix = f"check {model_key}, and that provider.base_url is the API's root (often /v1)"
    return FaultError(f"the server rejected the request ({said})", fix, blames_input=is_invalid)


def _refused_input(status: int, signs: str, said: str, service: str) -> FaultError | None:
    is_too_long = _TOO_LONG.search(signs)
    if _FILTERED.search(signs) and status < 500:
        cause = "the server's content filter refused the request"
        fix = "reword this query or its passages, or relax the filter of the deployment"
    elif service == "embeddings" and _TOO_MANY.search(signs) and not is_too_long:
        cause, fix = "the server refused the batch of texts", "lower provider.embedding_batch"
    elif status == 413 or is_too_long:
        cause = "the request is too long for the model's context"
        fix = _SHORTER.get(service, _SHORTER["chat"])
    else:
        return None
    return FaultError(f"{cause} ({said})", fix, blames_input=True)


def _refused_field(signs: str, said: str, sent: Mapping[str, Any]) -> FaultError | None:
    """Name the request field that the server refused, if its message does.

    The fault is final for a field that every chat request has.
    """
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


def quoted(text: object, length: int = 300) -> str:
    """Put a server's words on one short line. Keys are hidden before a cut can split them."""
    printable = "".join(c if c.isprintable() else " " for c in hide(str(text))[:1000])
    line = " ".join(printable.split())
    return line if len(line) <= length else line[:length] + "..."
