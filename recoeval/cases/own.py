"""A case from the user's own function, which returns plain data."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import Field

from recoeval.hosting.sessions import HostedError, HostedTimeoutError, Session
from recoeval.hosting.user_code import check_call, crash_text, import_target
from recoeval.model.case import Case
from recoeval.model.components import GradedCaseSettings
from recoeval.model.errors import InputError
from recoeval.model.settings import FreeForm, Text

T = TypeVar("T")

_SETTING = "case.target"


class PythonCaseSettings(GradedCaseSettings):
    operational: ClassVar[frozenset[str]] = GradedCaseSettings.operational | {"timeout"}

    target: Text
    params: FreeForm
    timeout: Annotated[float, Field(gt=0, le=1e7)] = 3600.0

    def default_name(self) -> str:
        return re.split(r"[:.]", self.target)[-1]

    def load(self, seed: int) -> Case:
        from recoeval.hosting.hosts import host_for

        function = _CaseFunction(self.target, self.params, self.relevant_from)
        host = host_for(self.target, _SETTING, self.timeout)
        case = self._call(function.case, function.place, host.session())
        host.replay_on_restart(self.target, partial(self._call, function.run_again, function.place))
        return case

    def _call(self, work: Callable[[], T], place: str, session: Session) -> T:
        try:
            return session.call(work, self.timeout)
        except HostedError as error:
            is_late = isinstance(error, HostedTimeoutError)
            fix = "raise case.timeout" if is_late else "correct the function"
            raise InputError(error.about("the case"), place, fix) from None


@dataclass(frozen=True)
class _CaseFunction:
    """The user's case function. Its methods run in the process that hosts it."""

    target: str
    params: Mapping[str, Any]
    relevant_from: float

    @property
    def place(self) -> str:
        return f"{_SETTING}={self.target}"

    def case(self) -> Case:
        """Call the function and read its data here, since a frame or mapping may run user code."""
        from recoeval.cases.plain_data import case_from

        return case_from(self._data(), self.relevant_from, self.place)

    def run_again(self) -> None:
        """Call the function after a restart, to restore the state that it leaves in its module."""
        self._data()

    def _data(self) -> object:
        function = import_target(self.target, _SETTING)
        check_call(function, (), self.params, self.place)
        try:
            return _with_generators_read(function(**deepcopy(self.params)))
        except BaseException as error:
            cause = f"the case failed: {crash_text(error)}"
            raise InputError(cause, self.place, "correct the function") from None


def _with_generators_read(data: object) -> object:
    """Read generators into lists, since they are the user's code and can fail too."""
    if not isinstance(data, dict):
        return data
    return {key: list(part) if hasattr(part, "__next__") else part for key, part in data.items()}
