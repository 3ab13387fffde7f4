"""A generated log, so that recommenders can be tried with no download."""

from dataclasses import replace

from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.core.case import Case
from recoeval.core.errors import InputError


class Settings(LogCaseSettings):
    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.generated import VERSION, generate_shop

        if self.events:
            cause = "the shop's log has purchases alone, and no types of event"
            raise InputError(cause, "case.events", "remove it")
        log, products = generate_shop()
        case = case_from(self, seed, log, items=products)
        if self.users is not None:
            from recoeval.cases.logs.user_table import with_users

            case = with_users(case, self.users, None, None)
        return replace(case, version=VERSION)
