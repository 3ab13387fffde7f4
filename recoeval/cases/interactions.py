"""The user's own log of user, item and time."""

from dataclasses import replace

from recoeval.cases.logs.settings import ColumnSettings, LogCaseSettings
from recoeval.core.case import Case
from recoeval.core.settings import LocalPath


class Settings(LogCaseSettings):
    path: LocalPath
    test: LocalPath | None = None
    items: LocalPath | None = None
    columns: ColumnSettings

    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.items import read_items
        from recoeval.cases.logs.reading import read_log

        by_time = self.test is None and self.split != "random"
        log, item_column = read_log(self.path, self.columns, needs_every_time=by_time)
        test, items, notes = None, None, list[str]()
        if self.test is not None:
            test = read_log(self.test, self.columns, needs_every_time=False)[0]
        if self.items is not None:
            items, notes = read_items(self.items, self.columns, item_column)
        sources = [path for path in (self.path, self.test, self.items) if path is not None]
        case = case_from(self, seed, log, test, items, sources)
        return replace(case, observations=(*case.observations, *notes))

    def uses_seed(self) -> bool:
        return self.test is None and super().uses_seed()
