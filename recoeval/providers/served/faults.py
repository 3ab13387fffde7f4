"""What a failed HTTP exchange means: whether to try again, and what the user can do."""

import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx
import orjson

from recoeval.formats.text.secrets import scrub

_NO_MONEY = ("insufficient_quota", "credit_balance", "spend_limit", "usage_limit", "billing_hard")
_TOO_LONG = ("context_length", "context length", "context size", "context window", "too long")


@dataclass
class FaultError(Exception):
    """`is_final`: every later request would fail alike. `may_be_billed`: the model may have run."""

    cause: str
    fix: str = ""
    can_retry: bool = False
    is_final: bool = False
    may_be_billed: bool = False
    wait: float | None = None


def quoted(text: object) -> str:
    """A server's words on one short line. A key is hidden before the cut could split it."""
    printable = "".join(c if c.isprintable() else " " for c in scrub(str(text))[:1000])
    line = " ".join(printable.split())
    return line if len(line) <= 300 else line[:300] + "..."


def error_in(document: Any) -> tuple[str, str]:
    """The message of an error body, and its codes and message together for matching."""
    if isinstance(document, list) and document:
        document = document[0]
    error = document.get("error") or document if isinstance(document, dict) else document
    if not isinstance(error, dict):
        error = {"message": error}
    message = quoted(error.get("message") or error.get("detail") or "")
    return message, f"{error.get('code')} {error.get('type')} {message}".lower()


def status_fault(status: int, headers: httpx.Headers, body: bytes, key_name: str) -> FaultError:
    try:
        message, signs = error_in(orjson.loads(body))
    except orjson.JSONDecodeError:
        message, signs = error_in(body.decode(errors="replace"))
    said = f"HTTP {status}" + (f": {message}" if message else "")
    if status == 402 or any(sign in signs for sign in _NO_MONEY):
        fix = "add credit, then run again with provider.reuse=true"
        return FaultError(f"the account's quota is exhausted ({said})", fix, is_final=True)
    if status in (401, 403):
        fix = f"put a valid key in ${key_name}, or name another variable in provider.api_key_env"
        return FaultError(f"the server denied access ({said})", fix, is_final=status == 401)
    if status == 413 or (status != 429 and any(sign in signs for sign in _TOO_LONG)):
        fix = "send fewer or shorter passages, lower provider.max_tokens, or use a larger model"
        return FaultError(f"the request is too long for the model's context ({said})", fix)
    if status == 429:
        fix = "lower provider.concurrency, or run again later with provider.reuse=true"
        return FaultError(f"the rate limit was hit ({said})", fix, True, wait=_wait(headers))
    if status in (408, 409) or (status >= 500 and status != 501):
        fix = "run again with provider.reuse=true"
        cause = f"the server failed ({said})"
        return FaultError(cause, fix, True, may_be_billed=True, wait=_wait(headers))
    fix = "check provider.model, and that provider.base_url is the API's root (often /v1)"
    if "max_completion_tokens" in signs or "max_tokens" in signs:
        fix = (
            "check provider.max_tokens; an older server needs provider.max_tokens_field=max_tokens"
        )
    return FaultError(f"the server rejected the request ({said})", fix)


def _wait(headers: httpx.Headers) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers.get(name, "")) * seconds)
        except ValueError:
            continue
    date = parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else max(0.0, mktime_tz(date) - time.time())
