"""What a request can cost at most, and what it did cost."""

import math
from dataclasses import dataclass
from typing import Any

from recoeval.formats.text.server_settings import Prices


@dataclass(frozen=True)
class Size:
    """`seconds` is None for audio of unknown length.

    `extra_reasoning` is the part of `output_tokens` that the server reported on top of the reply.
    `surcharge` is what writing Anthropic's prompt cache cost on top, in input tokens.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None
    extra_reasoning: int = 0
    surcharge: float = 0


TEXT_SERVICES = ("chat", "responses", "messages")
NEEDED = {
    **dict.fromkeys(TEXT_SERVICES, "provider.prices.input and provider.prices.output"),
    "embeddings": "provider.prices.embedding",
    "transcription": "provider.prices.audio_minute, and audio in WAV or FLAC",
}


def cost(prices: Prices, service: str, size: Size) -> float | None:
    """None where a price is missing."""
    if service in TEXT_SERVICES and prices.input is not None and prices.output is not None:
        read = size.input_tokens + size.surcharge
        return (read * prices.input + size.output_tokens * prices.output) / 1e6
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
