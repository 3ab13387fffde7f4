"""A case from the user's own function, which returns plain data."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, TypeVar

from pydantic import Field

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.errors import InputError
from recoeval.core.settings import FreeForm, Text

if TYPE_CHECKING:
    from recoeval.plugins.sessions import Session

T = TypeVar("T")


class Settings(CaseSettings):
    operational: ClassVar[frozenset[str]] = CaseSettings.operational | {"timeout"}

    target: Text
    params: FreeForm
    relevant_from: float
    timeout: Annotated[float, Field(gt=0, le=1e7)] = 3600.0

    def default_name(self) -> str:
        return re.split(r"[:.]", self.target)[-1]

    def load(self, seed: int) -> Case:
        from recoeval.cases.hosted_case import SETTING, CaseFunction
        from recoeval.plugins.hosts import host_for

        function = CaseFunction(self.target, self.params, self.relevant_from)
        host = host_for(self.target, SETTING, self.timeout)
        case = self._call(function.case, function.place, host.session())
        host.replay_on_restart(self.target, partial(self._call, function.run_again, function.place))
        return case

    def _call(self, work: Callable[[], T], place: str, session: "Session") -> T:
        from recoeval.plugins.sessions import HostedError, HostedTimeoutError

        try:
            return session.call(work, self.timeout)
        except HostedError as error:
            is_late = isinstance(error, HostedTimeoutError)
            fix = "raise case.timeout" if is_late else "correct the function"
            raise InputError(error.about("the case"), place, fix) from None
