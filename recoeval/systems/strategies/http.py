"""Responses from the user's HTTP service."""

from recoeval.systems.adapters.settings import AsStrategy, HttpSettings


class Settings(HttpSettings, AsStrategy):
    send_candidates: bool
