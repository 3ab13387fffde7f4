"""What a request can cost at most, and what it did cost."""

import math
from dataclasses import dataclass
from typing import Any

from pydantic import NonNegativeFloat

from recoeval.core.settings import Settings


class Prices(Settings):
    """US dollars for a million tokens, or for a minute of audio."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    embedding: NonNegativeFloat | None = None
    audio_minute: NonNegativeFloat | None = None


@dataclass(frozen=True)
class Size:
    """`seconds` is None for audio of unknown length."""

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None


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
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    written = usage.get("completion_tokens", usage.get("output_tokens"))
    written = 0 if written is None and service != "chat" else written
    if type(read) is not int or type(written) is not int or read <= 0 or written < 0:
        return None
    return Size(read, written)
