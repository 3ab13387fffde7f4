"""Candidates from the user's HTTP service."""

from recoeval.systems.adapters.settings import AsRetriever
from recoeval.systems.adapters.wire_settings import HttpSettings


class Settings(HttpSettings, AsRetriever):
    pass
