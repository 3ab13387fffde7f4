"""The options `case=interactions` and `case=shop`."""

from dataclasses import replace
from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from recoeval.cases.item_columns import UNUSED
from recoeval.cases.logs.periods import LogCaseSettings, LogColumns
from recoeval.cases.logs.shop import VERSION, generate_shop
from recoeval.model.case import Case
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.settings import DataPlace, LocalPath


class InteractionsCaseSettings(LogCaseSettings):
    """`case=interactions`: the user's own log of user, item and time."""

    path: DataPlace
    test: DataPlace | None = None
    items: DataPlace | None = None
    stock: LocalPath | None = None
    columns: LogColumns
    anonymous: Literal["keep", "drop"] | None = None

    @model_validator(mode="after")
    def _one_way_to_a_test_side(self) -> Self:
        if self.test is not None and self.is_backtest():
            raise ValueError("case.folds and case.horizon split the log, so remove case.test")
        return self

    @model_validator(mode="after")
    def _one_source_of_availability(self) -> Self:
        if self.columns.available_from or self.columns.available_until:
            if self.stock is not None:
                raise ValueError("give availability by case.stock or by two columns, not by both")
            if self.items is None:
                raise ValueError("the columns of availability need an item table in case.items")
        return self

    def has_sessions(self) -> bool:
        return self.columns.session not in (None, UNUSED)

    def load(self, seed: int) -> Case:
        from recoeval.cases.logs import rivals
        from recoeval.cases.logs.availability import read_stock
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.reading import (
            check_events,
            log_of,
            log_schema,
            read_log_table,
            refuse_row_numbers_as_users,
        )
        from recoeval.cases.logs.tables import (
            items_of,
            read_item_table,
            with_items,
            with_stock,
            with_test,
            with_users,
        )

        read = partial(read_log_table, columns=self.columns, has_events=bool(self.events))
        schema, table = log_schema(self.columns), read(self.path)
        refuse_row_numbers_as_users(table)
        test, items, notes = None, None, list[str]()
        if self.items is not None:
            listed = read_item_table(self.items, self.columns, table.name_of("item"))
            table, item_table = with_items(table, schema, *listed)
            items, notes = items_of(item_table, self.columns)
        if self.stock is not None:
            stock, remarks = read_stock(self.stock, self.columns, table.name_of("item"))
            items, notes = with_stock(items, stock), notes + remarks
        tables = [table]
        if self.test is not None:
            tables = list(with_test(table, read(self.test), schema))
        for role in ("user", "item") if items is None else ("user",):
            rivals.refuse_other_ids(tables, schema, role)
        tables = rivals.with_one_spelling(
            tables, Ids() if items is None else items.ids, self.similar_ids
        )
        if self.events:
            check_events(tables, self.events)
        as_log = partial(log_of, anonymous=self.anonymous, events=self.events or ())
        has_window = self.since is not None or self.until is not None
        if self.test is not None:
            test = as_log(tables[1], needs_every_time=has_window or self.split == "next_item")
        by_time = self.split == "next_item" or (self._is_split() and self.split != "random")
        if (has_window or by_time) and self.columns.time != UNUSED:
            rivals.refuse_other_times(tables[0], schema)
        if self.min_rating is not None or self.graded:
            rivals.refuse_other_ratings(tables[0], schema)
        log = as_log(tables[0], needs_every_time=has_window or by_time)
        user_column = self.columns.user if self.has_sessions() else tables[0].name_of("user")
        del table, tables
        case = case_from(self, seed, log, test, items)
        if self.users is not None:
            case = with_users(
                case, self.users, self.columns.users_id, user_column, self.similar_ids
            )
        return replace(case, observations=(*case.observations, *notes))

    def uses_seed(self) -> bool:
        return self._is_split() and super().uses_seed()

    def _is_split(self) -> bool:
        return self.test is None or self.part == "validation"


class ShopCaseSettings(LogCaseSettings):
    """`case=shop`: a generated log, so that recommenders can be tried with no download."""

    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from

        if self.events:
            cause = "the shop's log has purchases alone, and no types of event"
            raise InputError(cause, "case.events", "remove it")
        log, products = generate_shop()
        case = case_from(self, seed, log, items=products)
        if self.users is not None:
            from recoeval.cases.logs.tables import with_users

            case = with_users(case, self.users, None, None, self.similar_ids)
        return replace(case, version=VERSION)
