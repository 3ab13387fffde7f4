"""Responses from the user's program, over pipes."""

from recoeval.systems.adapters.settings import AsStrategy, CommandSettings


class Settings(CommandSettings, AsStrategy):
    send_candidates: bool
