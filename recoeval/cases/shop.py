"""A generated log, so that recommenders can be tried with no download."""

from dataclasses import replace

from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.core.case import Case


class Settings(LogCaseSettings):
    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.generated import VERSION, generate_shop

        log, products = generate_shop()
        return replace(case_from(self, seed, log, items=products), version=VERSION)
