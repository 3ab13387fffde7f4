"""What the trials say about the search: which keys mattered, and where the winner may mislead."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from recoeval.config.overrides import Interval, Override
from recoeval.config.search_space import SearchSpace
from recoeval.core.settings import as_plain
from recoeval.records.tuning import Searched
from recoeval.records.verdict import Note
from recoeval.render.blocks import counted
from recoeval.stats.importance import importances
from recoeval.studies.tune.scales import edge_of
from recoeval.studies.tune.search import Tried

_MOST_LISTED = 8


def searched_keys(
    space: SearchSpace, trials: Sequence[Tried], measure: str
) -> tuple[Searched, ...]:
    ranges: dict[str, dict[str, None]] = {}
    for branch in space.branches:
        for axis in (*branch.choices, *branch.axes):
            each = [axis] if isinstance(axis.value, Interval) else axis.each()
            spelt = (str(own.without_secrets()).partition("=")[2] for own in each)
            ranges.setdefault(axis.key, {}).update(dict.fromkeys(spelt))
    # A trial that broke a rule still shows what its settings do to the measure.
    measured = [trial for trial in trials if trial.measured.validation.get(measure) is not None]
    settings = [{own.key: as_plain(own.value) for own in trial.point} for trial in measured]
    shares = importances(
        {key: [own.get(key, ...) for own in settings] for key in ranges},
        np.array([trial.measured.validation[measure] for trial in measured], np.float64),
    )
    keys = sorted(ranges, key=lambda key: -shares.get(key, 0))
    return tuple(Searched(key, _listed(list(ranges[key])), shares.get(key)) for key in keys)


def _listed(values: list[str]) -> str:
    return ",".join(values if len(values) <= _MOST_LISTED else [*values[:3], "...", values[-1]])


def notes_on_the_search(
    space: SearchSpace, trials: Sequence[Tried], best: Tried, untuned: Tried
) -> Iterator[Note]:
    states = Counter(trial.measured.status for trial in trials if trial.score is None)
    if states:
        kinds = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        text = f"{states.total()} of {counted(len(trials), 'trial')} could not win: {kinds}."
        yield Note("trials-left-out", text)
    scores = [trial.score for trial in trials if trial.score is not None]
    if len(scores) > 1 and len(set(scores)) == 1:
        text = "The trials that could win all have the same value, so the first of them was taken."
        yield Note("no-effect", text)
    else:
        yield from _edges(space, best)
    assert best.score is not None
    if untuned.score is not None and untuned.score > best.score:
        text = "The untuned settings did better on the validation side than every trial."
        yield Note("untuned-leads", text)
    if untuned.measured.status in ("broke-a-rule", "limit-broken"):
        text = f"The untuned settings fail on the validation side: {untuned.measured.reason}"
        yield Note("untuned-fails", text)


def _edges(space: SearchSpace, best: Tried) -> Iterator[Note]:
    branch = next(b for b in space.branches if best.point[: len(b.choices)] == b.choices)
    values: dict[str, Override] = {own.key: own for own in best.point}
    for axis in branch.axes:
        if axis.key in values and (end := edge_of(axis, values[axis.key].value)):
            text = (
                f"{values[axis.key]} lies at the {end} edge of its range, so a better value may "
                "lie beyond it. Widen the range if the key allows it."
            )
            yield Note("edge", text)
