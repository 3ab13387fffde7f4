"""The options `case=interactions` and `case=shop`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from recoeval.cases.item_columns import UNUSED
from recoeval.cases.logs.parts import NeedsWholeLogError, Parts
from recoeval.cases.logs.periods import LogCaseSettings, LogColumns
from recoeval.cases.logs.shop import VERSION, generate_shop
from recoeval.model.case import Case
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.settings import DataPlace, Text

if TYPE_CHECKING:
    from recoeval.cases.logs.scanning import Scan
    from recoeval.io.tables.table import Table


class InteractionsCaseSettings(LogCaseSettings):
    """`case=interactions`: the user's own log of user, item and time."""

    path: DataPlace
    sql: Text | None = None
    test: DataPlace | None = None
    items: DataPlace | None = None
    stock: DataPlace | None = None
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
        from recoeval.cases.logs.reading import log_schema, read_log_table
        from recoeval.cases.logs.scanning import Scan, is_plain_file, refuse_what_will_not_fit
        from recoeval.io.tables.databases import Database
        from recoeval.io.tables.reader import open_source

        read = partial(read_log_table, columns=self.columns, has_events=bool(self.events))
        source = open_source(self.path, log_schema(self.columns), self.sql)
        scan, obstacle = None, "only Parquet files, folders and databases are read in parts"
        if self.test is not None:
            obstacle = "case.test is set"
        elif source is not None and any(n == "*" or n[:1] == "^" for n in source.head(0).columns):
            obstacle = "Polars takes a column's name, such as * or ^a$, for a pattern"
        elif source is not None and (self.sample or not is_plain_file(self.path)):
            scan = Scan(source, partial(read, source), self)
        if scan is not None and self.sample is not None:
            try:
                return self._case(seed, scan.head, scan, in_parts=True)
            except NeedsWholeLogError as error:
                obstacle = str(error)
        refuse_what_will_not_fit(self.path, source, scan, obstacle if self.sample else None)
        whole = partial(read, source if isinstance(source, Database) else self.path)
        return self._case(seed, whole if scan is None else scan.whole, scan)

    def _case(
        self, seed: int, read: "Callable[[], Table]", scan: "Scan | None", in_parts: bool = False
    ) -> Case:
        """Build the case. `read` gives the log's table, or `in_parts` only its first rows."""
        from recoeval.cases.logs import rivals
        from recoeval.cases.logs.availability import read_stock
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.reading import (
            check_events,
            log_of,
            log_schema,
            read_log_table,
        )
        from recoeval.cases.logs.roles import refuse_row_numbers_as_users
        from recoeval.cases.logs.tables import (
            items_of,
            read_item_table,
            with_items,
            with_stock,
            with_test,
            with_users,
        )
        from recoeval.io.tables.opening import has_row_order

        schema, table = log_schema(self.columns), read()
        refuse_row_numbers_as_users(table)
        if self._needs_times() and not table.has("time") and not has_row_order(self.path):
            cause = "the log has no times, and a database's rows have no order to stand for them"
            fix = "name a time or a serial id with case.columns.time=NAME, or use case.split=random"
            raise InputError(cause, table.origin, fix)
        test, items, notes = None, None, list[str]()
        if self.items is not None:
            listed = read_item_table(self.items, self.columns, table.name_of("item"))
            table, item_table = with_items(table, schema, *listed)
            items, notes = items_of(item_table, self.columns)
        if self.stock is not None:
            stock, remarks = read_stock(self.stock, self.columns, table.name_of("item"))
            items, notes = with_stock(items, stock), notes + remarks
        checked = partial(self._without_rivals, has_items=items is not None)
        tables, known, later = [table], Ids() if items is None else items.ids, None
        if self.test is not None:
            given = read_log_table(self.test, columns=self.columns, has_events=bool(self.events))
            tables = list(with_test(table, given, schema))
        checked(*tables)
        if in_parts and scan is not None:
            names = rivals.checked_columns(table, schema)
            parts, later = scan.in_parts(table, names, self.anonymous == "drop")
        else:
            tables = rivals.with_one_spelling(tables, known, self.similar_ids)
            parts = Parts.of(tables[0])
        if self.events:
            check_events(parts if in_parts else tables, self.events)
        as_log = partial(log_of, anonymous=self.anonymous, events=self.events or ())
        if self.test is not None:
            needs_times = self._has_window() or self.split == "next_item"
            test = as_log(tables[1], Parts.of(tables[1]), needs_every_time=needs_times)
        parts = parts.map(checked) if in_parts else parts
        log = as_log(tables[0], parts, needs_every_time=self._needs_times())
        if in_parts:
            rivals.refuse_other_spellings(log, table, known, self.similar_ids)
        user_column = self.columns.user if self.has_sessions() else tables[0].name_of("user")
        del table, tables, parts
        case = case_from(
            self, seed, log, test, items, window=None if scan is None else scan.window, later=later
        )
        if self.users is not None:
            case = with_users(
                case, self.users, self.columns.users_id, user_column, self.similar_ids
            )
        return replace(case, observations=(*case.observations, *notes))

    def _without_rivals(self, *sides: "Table", has_items: bool) -> "Table":
        """Return the log's table, unless another column could have a role that the job uses."""
        from recoeval.cases.logs import rivals
        from recoeval.cases.logs.reading import log_schema

        schema = log_schema(self.columns)
        for role in ("user",) if has_items else ("user", "item"):
            rivals.refuse_other_ids(sides, schema, role)
        if self._needs_times() and self.columns.time != UNUSED:
            rivals.refuse_other_times(sides[0], schema)
        if self.min_rating is not None or self.graded:
            rivals.refuse_other_ratings(sides[0], schema)
        return sides[0]

    def _has_window(self) -> bool:
        return self.since is not None or self.until is not None

    def _needs_times(self) -> bool:
        by_time = self.split == "next_item" or (self._is_split() and self.split != "random")
        return self._has_window() or by_time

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
        case = case_from(self, seed, Parts.of(log), items=products)
        if self.users is not None:
            from recoeval.cases.logs.tables import with_users

            case = with_users(case, self.users, None, None, self.similar_ids)
        return replace(case, version=VERSION)
