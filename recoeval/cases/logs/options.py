"""The options `case=interactions` and `case=shop`, and the shop's generated log."""

from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from recoeval.cases.item_columns import UNUSED
from recoeval.cases.logs.periods import LogCaseSettings, LogColumns
from recoeval.cases.logs.rows import Log
from recoeval.model.arrays import Floats, Ints
from recoeval.model.case import Case
from recoeval.model.context import random_stream
from recoeval.model.corpus import Corpus, Labels, Numbers
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.settings import LocalPath

VERSION = 1
_CUSTOMERS, _PRODUCTS, _BUNDLE_SIZE, _MOST_PURCHASES = 800, 320, 4, 40
_CATEGORIES = ("books", "coffee", "cycling", "games", "garden", "kitchen", "music", "pets")
_BRANDS = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Rowan")
_NEW_YEAR_2024, _YEAR_SECONDS = 1_704_067_200, 366 * 86_400


# The user's own log of user, item and time.


class InteractionsCaseSettings(LogCaseSettings):
    path: LocalPath
    test: LocalPath | None = None
    items: LocalPath | None = None
    columns: LogColumns
    anonymous: Literal["keep", "drop"] = "keep"

    @model_validator(mode="after")
    def _one_way_to_a_test_side(self) -> Self:
        if self.test is not None and self.is_backtest():
            raise ValueError("case.folds and case.horizon split the log, so remove case.test")
        return self

    def has_sessions(self) -> bool:
        return self.columns.session not in (None, UNUSED)

    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from
        from recoeval.cases.logs.reading import check_events, log_of, log_schema, read_log_table
        from recoeval.cases.logs.tables import (
            items_of,
            noting_rivals,
            read_item_table,
            with_items,
            with_test,
            with_users,
        )

        read = partial(read_log_table, columns=self.columns, has_events=bool(self.events))
        schema, table = log_schema(self.columns), read(self.path)
        test, items, notes = None, None, list[str]()
        if self.items is not None:
            listed = read_item_table(self.items, self.columns, table.name_of("item"))
            table, item_table = with_items(table, schema, *listed)
            items, notes = items_of(item_table, self.columns)
        tables = [table]
        if self.test is not None:
            tables = list(with_test(table, read(self.test), schema))
        elif self.items is None:
            tables = [noting_rivals(table, schema)]
        if self.events:
            check_events(tables, self.events)
        as_log = partial(log_of, drops_anonymous=self.anonymous == "drop", events=self.events or ())
        has_window = self.since is not None or self.until is not None
        if self.test is not None:
            test = as_log(tables[1], needs_every_time=has_window or self.split == "next_item")
        by_time = self.split == "next_item" or (self._is_split() and self.split != "random")
        log = as_log(tables[0], needs_every_time=has_window or by_time)
        user_column = self.columns.user if self.has_sessions() else tables[0].name_of("user")
        del table, tables
        case = case_from(self, seed, log, test, items)
        if self.users is not None:
            case = with_users(case, self.users, self.columns.users_id, user_column)
        return replace(case, observations=(*case.observations, *notes))

    def uses_seed(self) -> bool:
        return self._is_split() and super().uses_seed()

    def _is_split(self) -> bool:
        return self.test is None or self.part == "validation"


# A generated log, so that recommenders can be tried with no download.


class ShopCaseSettings(LogCaseSettings):
    def load(self, seed: int) -> Case:
        from recoeval.cases.logs.building import case_from

        if self.events:
            cause = "the shop's log has purchases alone, and no types of event"
            raise InputError(cause, "case.events", "remove it")
        log, products = generate_shop()
        case = case_from(self, seed, log, items=products)
        if self.users is not None:
            from recoeval.cases.logs.tables import with_users

            case = with_users(case, self.users, None, None)
        return replace(case, version=VERSION)


# The shop: a year of purchases with a structure that a recommender can learn.
#
# A few products sell far more than the rest. Each customer favours two departments and a brand, and
# often goes on to another product of the same bundle. Products and customers keep arriving. The
# data is the same under every seed, and any change to it needs a new VERSION.


def generate_shop() -> tuple[Log, Corpus]:
    # Only uniform draws are used: NumPy may change how it derives other distributions.
    draw = random_stream(VERSION, "shop").random

    def choice(options: int, size: int) -> Ints:
        return (draw(size) * options).astype(np.int64)

    bundles = np.arange(_PRODUCTS) // _BUNDLE_SIZE
    categories, brands = bundles % len(_CATEGORIES), choice(len(_BRANDS), _PRODUCTS)
    appeal = 1 / (0.04 + draw(_PRODUCTS))
    launched = np.maximum(0, 8 * draw(_PRODUCTS) - 7)
    taste = 1.0 + 3 * (choice(len(_BRANDS), _CUSTOMERS)[:, None] == brands)
    for weight in (16, 8):
        taste *= 1 + weight * (choice(len(_CATEGORIES), _CUSTOMERS)[:, None] == categories)
    joined = np.maximum(0, 1.6 * draw(_CUSTOMERS) - 0.65)
    purchases = 2 + ((_MOST_PURCHASES - 2) * draw(_CUSTOMERS) * draw(_CUSTOMERS)).astype(np.int64)
    happens = np.arange(_MOST_PURCHASES) < purchases[:, None]
    moments = np.sort(np.where(happens, draw(happens.shape), 1), axis=1)
    moments = joined[:, None] + (1 - joined[:, None]) * moments

    bought = np.empty(happens.shape, np.int64)
    wish = taste * appeal
    for step in range(_MOST_PURCHASES):
        bought[:, step] = _weighted(wish * (launched <= moments[:, step, None]), draw(_CUSTOMERS))
        wish *= 1 + 5 * (bundles[bought[:, step], None] == bundles)
        wish[np.arange(_CUSTOMERS), bought[:, step]] = 0

    users, items = np.nonzero(happens)[0], bought[happens]
    ratings = np.floor(1 + 3 * draw(len(users)) + 2 * (taste[users, items] > 4))
    times = _NEW_YEAR_2024 + np.floor(moments[happens] * _YEAR_SECONDS)
    products = _products(categories, brands, np.floor(3 + 117 * draw(_PRODUCTS) * draw(_PRODUCTS)))
    customers = Ids(str(number + 1) for number in range(_CUSTOMERS))
    return Log("case=shop", customers, products.ids, users, items, ratings, times), products


def _weighted(weights: Floats, draws: Floats) -> Ints:
    totals = weights.cumsum(axis=1)
    chosen: Ints = (totals <= (draws * totals[:, -1])[:, None]).sum(axis=1)
    return chosen


def _products(categories: Ints, brands: Ints, prices: Floats) -> Corpus:
    ids = Ids(str(1001 + number) for number in range(_PRODUCTS))
    category, brand = Labels(categories, Ids(_CATEGORIES)), Labels(brands, Ids(_BRANDS))
    titles = [f"{brand.value_of(at)} {category.value_of(at)} {ids[at]}" for at in range(_PRODUCTS)]
    fields = {"brand": brand, "category": category}
    return Corpus(ids, titles, fields={**fields, "price": Numbers(prices)})
