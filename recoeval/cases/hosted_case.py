"""The user's case function, on the side where it is hosted."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from recoeval.core.case import Case
from recoeval.core.errors import InputError
from recoeval.plugins.declarations import check_call
from recoeval.plugins.imports import import_target
from recoeval.plugins.messages import crash_text

SETTING = "case.target"


@dataclass(frozen=True)
class CaseFunction:
    target: str
    params: Mapping[str, Any]
    relevant_from: float

    @property
    def place(self) -> str:
        return f"{SETTING}={self.target}"

    def case(self) -> Case:
        """Its data is read here too, since a frame or a mapping of the user's runs their code."""
        from recoeval.cases.plain_data import case_from

        return case_from(self._data(), self.relevant_from, self.place)

    def run_again(self) -> None:
        """For what the function leaves in its module."""
        self._data()

    def _data(self) -> object:
        function = import_target(self.target, SETTING)
        check_call(function, (), self.params, self.place)
        try:
            return _with_generators_read(function(**deepcopy(self.params)))
        except BaseException as error:
            cause = f"the case failed: {crash_text(error)}"
            raise InputError(cause, self.place, "correct the function") from None


def _with_generators_read(data: object) -> object:
    """They are the user's code too, and can fail as the function can."""
    if not isinstance(data, dict):
        return data
    return {key: list(part) if hasattr(part, "__next__") else part for key, part in data.items()}
