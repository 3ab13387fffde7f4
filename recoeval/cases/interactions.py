"""The user's own log of user, item and time."""

from dataclasses import replace
from typing import Literal

from recoeval.cases.logs.settings import ColumnSettings, LogCaseSettings
from recoeval.core.case import Case
from recoeval.core.settings import LocalPath, added_key


class Settings(LogCaseSettings):
    path: LocalPath
    test: LocalPath | None = None
    items: LocalPath | None = None
    columns: ColumnSettings
    anonymous: Literal["keep", "drop"] = added_key("keep")

    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.items import items_of, read_item_table
        from recoeval.cases.logs.joining import noting_rivals, with_items, with_test
        from recoeval.cases.logs.reading import log_of, log_schema, read_log_table

        schema, table = log_schema(self.columns), read_log_table(self.path, self.columns)
        test, items, notes = None, None, list[str]()
        if self.items is not None:
            listed = read_item_table(self.items, self.columns, table.name_of("item"))
            table, item_table = with_items(table, schema, *listed)
            items, notes = items_of(item_table, self.columns)
        drops = self.anonymous == "drop"
        if self.test is not None:
            table, test_table = with_test(table, read_log_table(self.test, self.columns), schema)
            test = log_of(test_table, needs_every_time=False, drops_anonymous=drops)
        elif self.items is None:
            table = noting_rivals(table, schema)
        by_time = self.test is None and self.split != "random"
        log = log_of(table, needs_every_time=by_time, drops_anonymous=drops)
        del table
        sources = [path for path in (self.path, self.test, self.items) if path is not None]
        case = case_from(self, seed, log, test, items, sources)
        return replace(case, observations=(*case.observations, *notes))

    def uses_seed(self) -> bool:
        return self.test is None and super().uses_seed()
