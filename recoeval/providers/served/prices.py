"""What a request can cost at most, and what it did cost."""

import math
from dataclasses import dataclass
from typing import Any

from recoeval.formats.text.server_settings import Prices


@dataclass(frozen=True)
class Size:
    """`seconds` is None for audio of unknown length.

    `extra_reasoning` is the part of `output_tokens` that the server reported on top of the reply.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None
    extra_reasoning: int = 0


NEEDED = {
    "chat": "provider.prices.input and provider.prices.output",
    "embeddings": "provider.prices.embedding",
    "transcription": "provider.prices.audio_minute, and audio in WAV or FLAC",
}


def cost(prices: Prices, service: str, size: Size) -> float | None:
    """None where a price is missing."""
    if service == "chat" and prices.input is not None and prices.output is not None:
        return (size.input_tokens * prices.input + size.output_tokens * prices.output) / 1e6
    if service == "embeddings" and prices.embedding is not None:
        return size.input_tokens * prices.embedding / 1e6
    if service == "transcription" and prices.audio_minute is not None and size.seconds is not None:
        return math.ceil(size.seconds) / 60 * prices.audio_minute
    return None


def reported_size(document: Any, service: str) -> Size | None:
    """The tokens that the server says it used, if it says."""
    usage = document.get("usage")
    if not isinstance(usage, dict):
        return None
    read = _count(usage, "prompt_tokens", "input_tokens")
    written = _count(usage, "completion_tokens", "output_tokens")
    total = _count(usage, "total_tokens") or 0
    if service == "embeddings":
        return Size(most) if (most := max(read or 0, total)) else None
    if not read or (written is None and total <= read and service == "chat"):
        return None
    written = written or 0
    # xAI and Gemini count reasoning in the total alone, where OpenAI counts it in the completion.
    details = usage.get("completion_tokens_details")
    reasoning = _count(details if isinstance(details, dict) else usage, "reasoning_tokens") or 0
    billed = max(written, total - read, written + reasoning if reasoning > written else 0)
    return Size(read, billed, extra_reasoning=billed - written)


def _count(usage: dict[str, Any], *names: str) -> int | None:
    values = (usage.get(name) for name in names)
    return next(
        (int(v) for v in values if type(v) in (int, float) and v is not None and v >= 0), None
    )
