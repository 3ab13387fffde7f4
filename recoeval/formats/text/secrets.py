"""The former names of `core/secrets.py`, until their last importers have moved there."""

from typing import Any

from recoeval.core.secrets import HIDDEN, _known, hide_record, known_secrets, pattern_of, spellings
from recoeval.core.secrets import hide as scrub
from recoeval.core.secrets import remember as remember_secret

__all__ = [
    "HIDDEN",
    "_known",
    "known_secrets",
    "pattern_of",
    "remember_secret",
    "scrub",
    "scrub_data",
    "spellings",
]


def scrub_data(value: Any) -> Any:
    return hide_record({"evidence": value})["evidence"]
