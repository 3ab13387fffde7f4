"""Candidates from the user's HTTP service."""

from recoeval.systems.adapters.settings import AsRetriever, HttpSettings


class Settings(HttpSettings, AsRetriever):
    pass
