"""Simulated click logs, in which the clicks that any ranking would earn are known exactly.

The simulator imports nothing of recoeval, so that it can check recoeval's estimates.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats, Ints = NDArray[np.float64], NDArray[np.int64]
Users = Literal["position", "cascade", "trust"]

POSITIONS = 10
_CURVE = 1 / np.arange(1, POSITIONS + 1)
# A cascade user leaves after a click this often, and otherwise goes on this often.
_SATISFIED, _PATIENCE = 0.7, 0.9
# A trusting user clicks an unattractive first result this often.
_TRUST = 0.2
# How far each ranker's scores are from the items' quality, whose standard deviation is 1.
_LOGGED_NOISE, _BETTER_NOISE, _WORSE_NOISE = 1.2, 0.5, 3.0


@dataclass(frozen=True)
class World:
    """Traffic and its users.

    users    `position` looks at position p with probability 1/p, and clicks what attracts it.
             `cascade` reads from the top until it is satisfied. `trust` is `position` with
             extra clicks on the first result.
    items    The candidates of each query, of which ten are shown.
    jitter   The noise in the logging ranker's scores on each request. At 0 its lists are fixed.
    """

    users: Users = "position"
    requests: int = 30_000
    queries: int = 300
    items: int = POSITIONS
    jitter: float = 0.7


def click_chances(attraction: Floats, users: Users) -> Floats:
    """Return the probability of a click at each position, for rows of items in shown order."""
    if users == "cascade":
        goes_on = _PATIENCE * (1 - _SATISFIED * attraction[:, :-1])
        return attraction * np.cumprod(np.insert(goes_on, 0, 1, axis=1), axis=1)
    chances = attraction * _CURVE
    if users == "trust":
        chances[:, 0] += _TRUST * (1 - chances[:, 0])
    return chances


def simulate(folder: Path, world: World, seed: int = 0) -> dict[str, float]:
    """Write `log.csv`, `better.csv`, `equal.csv` and `worse.csv`, and return the truth.

    The truth is the expected clicks on a request of the log, for each ranker and for `logged`.
    """
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=(world.queries, world.items))
    attraction = 1 / (1 + np.exp(1.5 - 1.2 * quality))
    popularity = 1 / np.sqrt(np.arange(1, world.queries + 1))
    asked = rng.choice(world.queries, world.requests, p=popularity / popularity.sum())
    traffic = np.bincount(asked, minlength=world.queries) / world.requests

    def scores(noise: float) -> Floats:
        return quality + noise * rng.normal(size=quality.shape)

    def earned(lists: Ints) -> float:
        chances = click_chances(np.take_along_axis(attraction, lists, axis=1), world.users)
        return float(traffic @ chances.sum(axis=1))

    jitter = world.jitter * rng.normal(size=(world.requests, world.items))
    shown = _top(scores(_LOGGED_NOISE)[asked] + jitter)
    chances = click_chances(attraction[asked[:, None], shown], world.users)
    logged = float(chances.sum(axis=1).mean())
    clicks = _clicks(attraction[asked[:, None], shown], world.users, rng)
    _rows(asked, shown).select(
        request_id=pl.int_range(pl.len()) // POSITIONS,
        query="query",
        item_id="item",
        position="position",
        click=pl.Series(clicks.ravel()).cast(pl.Int8),
    ).write_csv(folder / "log.csv")

    # The equal ranker makes other mistakes than the logging one, which cost as much.
    tried = (_top(scores(noise)) for noise in np.linspace(1, 2, 200))
    rankers = {
        "better": _top(scores(_BETTER_NOISE)),
        "equal": min(tried, key=lambda lists: abs(earned(lists) - logged)),
        "worse": _top(scores(_WORSE_NOISE)),
    }
    for name, lists in rankers.items():
        run = _rows(np.arange(world.queries), lists).select(
            query="query", item_id="item", score=POSITIONS + 1 - pl.col("position")
        )
        run.write_csv(folder / f"{name}.csv")
    return {"logged": logged} | {name: earned(lists) for name, lists in rankers.items()}


def _top(scores: Floats) -> Ints:
    return np.argsort(-scores, axis=1)[:, :POSITIONS]


def _clicks(attraction: Floats, users: Users, rng: np.random.Generator) -> NDArray[np.bool_]:
    if users != "cascade":
        return rng.random(attraction.shape) < click_chances(attraction, users)
    attracted = rng.random(attraction.shape) < attraction
    goes_on = rng.random(attraction.shape) < _PATIENCE * (1 - _SATISFIED * attracted)
    reads: NDArray[np.bool_] = np.insert(goes_on[:, :-1], 0, True, axis=1).cumprod(axis=1) > 0
    return attracted & reads


def _rows(queries: Ints, lists: Ints) -> pl.DataFrame:
    numbers = {
        "query": np.repeat(queries, POSITIONS),
        "item": lists.ravel(),
        "position": np.tile(np.arange(1, POSITIONS + 1), len(lists)),
    }
    return pl.DataFrame(numbers).with_columns(
        query=pl.format("q{}", "query"), item=pl.format("d{}_{}", "query", "item")
    )
