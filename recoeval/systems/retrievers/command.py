"""Candidates from the user's program, over pipes."""

from recoeval.systems.adapters.settings import AsRetriever
from recoeval.systems.adapters.wire_settings import CommandSettings


class Settings(CommandSettings, AsRetriever):
    pass
