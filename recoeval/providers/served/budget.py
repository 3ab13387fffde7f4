"""The budget of one invocation, shared by its jobs on whichever machines they run.

The ledger is a chain of numbered files, each with the totals so far. Spending is creating the next
file, which only one writer can do. The ledger needs no lock, so a killed worker blocks nobody, and
what it had reserved stays spent.
"""

import hashlib
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from recoeval.io.files import locked, write_atomic
from recoeval.model.errors import IncompleteError
from recoeval.model.provider import Prices

_turn = threading.Lock()  # For systems without file locks.


TEXT_SERVICES = ("chat", "responses", "messages")
NEEDED_PRICES = {
    **dict.fromkeys(TEXT_SERVICES, "provider.prices.input and provider.prices.output"),
    "embeddings": "provider.prices.embedding",
    "transcription": "provider.prices.audio_minute, and audio in WAV or FLAC",
}


@dataclass(frozen=True)
class Size:
    """The tokens or the seconds of audio that a request is billed for.

    `seconds` is None for audio of unknown length.

    `extra_reasoning` is the part of `output_tokens` that the server reported on top of the reply.
    `surcharge` is what writing Anthropic's prompt cache cost on top, in input tokens.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None
    extra_reasoning: int = 0
    surcharge: float = 0


class Budget:
    """The caps on calls and dollars, enforced through the ledger in a folder."""

    def __init__(self, folder: Path, max_calls: int, max_usd: float | None) -> None:
        self._folder, self._max_calls, self._max_usd = folder, max_calls, max_usd
        self._next, self._calls, self._usd = 0, 0, 0.0
        self._unsettled = 0
        self._changed = threading.Condition()

    def reserve(self, usd: float) -> None:
        """Count one request, at the most that it can cost. `settle` must follow."""
        with self._changed:
            while True:
                self._catch_up()
                if (halt := self._folder / "halt").exists():
                    cause, fix = orjson.loads(halt.read_bytes())
                    raise IncompleteError(cause, fix=fix)
                if self._calls >= self._max_calls:
                    raise self._spent(
                        "max_calls", f"all {self._max_calls} approved call(s) were used"
                    )
                if self._max_usd is None or self._usd + usd <= self._max_usd:
                    if self._extend(1, usd):
                        self._unsettled += 1
                        return
                elif self._unsettled:
                    self._changed.wait()  # A request in flight may cost less than was reserved.
                else:
                    raise self._spent(
                        "max_usd", f"the next call could take it past ${self._max_usd:g}"
                    )

    def has_room(self, calls: int, usd: float) -> bool:
        """Whether this much more fits under the caps."""
        self._catch_up()
        fits = self._max_usd is None or self._usd + usd <= self._max_usd
        return fits and self._calls + calls <= self._max_calls and not has_refused(self._folder)

    def settle(self, reserved: float, cost: float) -> None:
        """Replace a reservation with what the request really cost."""
        with self._changed:
            self._unsettled -= 1
            self._changed.notify_all()
            while cost != reserved and not self._extend(0, cost - reserved):
                self._catch_up()

    @contextmanager
    def turn(self, limit: str) -> Iterator[None]:
        """Run one request at a time across all jobs, until `trust` is called for this limit."""
        mark = self._mark("kept", limit)
        if self._max_usd is not None and not mark.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with _turn, locked(self._folder):
                if not mark.exists():
                    yield
                    return
        yield

    def trust(self, limit: str) -> None:
        """Record that a server has ended a reply at this token limit."""
        write_atomic(self._mark("kept", limit), b"", replace=False)

    def first_model(self, kind: str, model: str) -> str:
        """The first model that any job has named for this kind of call."""
        if not (mark := self._mark("model", kind)).exists():
            write_atomic(mark, model.encode(), replace=False)
        return mark.read_bytes().decode()

    def _mark(self, kind: str, subject: str) -> Path:
        return self._folder / f"{kind}-{hashlib.sha256(subject.encode()).hexdigest()[:16]}"

    def halt(self, reason: IncompleteError) -> None:
        """Refuse every further request, of any job."""
        write_atomic(self._folder / "halt", orjson.dumps([reason.cause, reason.fix]), replace=False)

    def _catch_up(self) -> None:
        known = self._next
        while (self._folder / str(self._next)).exists():
            self._next += 1
        if self._next > known:
            totals = orjson.loads((self._folder / str(self._next - 1)).read_bytes())
            self._calls, self._usd = totals["calls"], totals["usd"]

    def _extend(self, calls: int, usd: float) -> bool:
        totals = {"format": 1, "calls": self._calls + calls, "usd": self._usd + usd}
        if not write_atomic(self._folder / str(self._next), orjson.dumps(totals), replace=False):
            return False
        self._next, self._calls, self._usd = self._next + 1, self._calls + calls, self._usd + usd
        return True

    def _spent(self, key: str, detail: str) -> IncompleteError:
        write_atomic(self._folder / "spent", b"", replace=False)
        return IncompleteError(
            f"the budget ran out: {detail}",
            fix=f"raise provider.{key}, with provider.reuse=true to pay only for what is missing",
        )


def has_refused(folder: Path) -> bool:
    """Whether the budget in this folder has turned a request down."""
    return any((folder / mark).exists() for mark in ("spent", "halt"))


def cost(prices: Prices, service: str, size: Size) -> float | None:
    """Return the cost in dollars, or None where a price is missing."""
    if service in TEXT_SERVICES and prices.input is not None and prices.output is not None:
        read = size.input_tokens + size.surcharge
        return (read * prices.input + size.output_tokens * prices.output) / 1e6
    if service == "embeddings" and prices.embedding is not None:
        return size.input_tokens * prices.embedding / 1e6
    if service == "transcription" and prices.audio_minute is not None and size.seconds is not None:
        return math.ceil(size.seconds) / 60 * prices.audio_minute
    return None


def reported_size(document: Any, service: str) -> Size | None:
    """Read the token usage from a reply, or return None where the server reports none."""
    usage = document.get("usage")
    if not isinstance(usage, dict):
        return None
    read = _count(usage, "prompt_tokens", "input_tokens")
    written = _count(usage, "completion_tokens", "output_tokens")
    total = _count(usage, "total_tokens") or 0
    if service == "embeddings":
        return Size(most) if (most := max(read or 0, total)) else None
    stored = 0
    if service == "messages":
        # Anthropic leaves cached tokens out of the input, where OpenAI includes them.
        stored = _count(usage, "cache_creation_input_tokens") or 0
        read = (read or 0) + stored + (_count(usage, "cache_read_input_tokens") or 0)
    if not read or (written is None and total <= read and service in TEXT_SERVICES):
        return None
    written = written or 0
    # xAI and Gemini count reasoning in the total alone, where OpenAI counts it in the completion.
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    reasoning = _count(details if isinstance(details, dict) else usage, "reasoning_tokens") or 0
    billed = max(written, total - read, written + reasoning if reasoning > written else 0)
    # A write costs 1.25 times the input price for five minutes, and twice that price for an hour.
    kept = usage.get("cache_creation")
    for_an_hour = _count(kept, "ephemeral_1h_input_tokens") if isinstance(kept, dict) else 0
    surcharge = 0.25 * stored + 0.75 * (for_an_hour or 0)
    return Size(read, billed, extra_reasoning=billed - written, surcharge=surcharge)


def _count(usage: dict[str, Any], *names: str) -> int | None:
    values = (usage.get(name) for name in names)
    return next(
        (int(v) for v in values if type(v) in (int, float) and v is not None and v >= 0), None
    )
