"""Candidates from the user's Python function or class."""

from recoeval.systems.adapters.settings import AsRetriever, PythonSettings


class Settings(PythonSettings, AsRetriever):
    pass
