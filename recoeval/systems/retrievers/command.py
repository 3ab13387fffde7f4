"""Candidates from the user's program, over pipes."""

from recoeval.systems.adapters.settings import AsRetriever, CommandSettings


class Settings(CommandSettings, AsRetriever):
    pass
