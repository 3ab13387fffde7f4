"""Responses from the user's Python function or class."""

from recoeval.systems.adapters.settings import AsStrategy, PythonSettings


class Settings(PythonSettings, AsStrategy):
    pass
