"""Responses from the user's HTTP service."""

from recoeval.systems.adapters.settings import AsStrategy
from recoeval.systems.adapters.wire_settings import HttpSettings


class Settings(HttpSettings, AsStrategy):
    send_candidates: bool
