"""Responses from the user's program, over pipes."""

from recoeval.systems.adapters.settings import AsStrategy
from recoeval.systems.adapters.wire_settings import CommandSettings


class Settings(CommandSettings, AsStrategy):
    send_candidates: bool
