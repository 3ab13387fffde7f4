"""Generates the log of `case=shop`: a year of purchases that a recommender can learn from.

A few products sell far more than the rest. Each customer favours two departments and a brand, and
often goes on to another product of the same bundle. Products and customers keep arriving. The
data is the same under every seed, and any change to it needs a new `VERSION`.
"""

import numpy as np

from recoeval.cases.logs.rows import Log
from recoeval.model.arrays import Floats, Ints
from recoeval.model.context import random_stream
from recoeval.model.corpus import Corpus, Labels, Numbers
from recoeval.model.ids import Ids

VERSION = 1
_CUSTOMERS, _PRODUCTS, _BUNDLE_SIZE, _MOST_PURCHASES = 800, 320, 4, 40
_CATEGORIES = ("books", "coffee", "cycling", "games", "garden", "kitchen", "music", "pets")
_BRANDS = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Rowan")
_NEW_YEAR_2024, _YEAR_SECONDS = 1_704_067_200, 366 * 86_400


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
