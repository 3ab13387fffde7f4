"""A case from the user's own function, which returns plain data."""

import re
from copy import deepcopy
from functools import partial

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.errors import InputError
from recoeval.core.settings import FreeForm, Text


class Settings(CaseSettings):
    target: Text
    params: FreeForm
    relevant_from: float

    def default_name(self) -> str:
        return re.split(r"[:.]", self.target)[-1]

    def load(self, seed: int) -> Case:
        from recoeval.cases.plain_data import case_from
        from recoeval.plugins.own_code import check_call, crash_text, import_own, run_own

        place = f"case.target={self.target}"
        function = import_own(self.target, "case.target")
        check_call(function, (), self.params, place)
        call = partial(function, **deepcopy(self.params))
        done = run_own(lambda: _with_generators_read(call()))
        if (error := done.exception()) is not None:
            raise InputError(f"the case failed: {crash_text(error)}", place, "correct the function")
        return case_from(done.result(), self.relevant_from, place)


def _with_generators_read(data: object) -> object:
    """They are the user's code too, and can fail as the function can."""
    if not isinstance(data, dict):
        return data
    return {key: list(part) if hasattr(part, "__next__") else part for key, part in data.items()}
