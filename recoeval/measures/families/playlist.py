"""How full a list is, and how much of the exhaustive oracle's list a system kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recoeval.measures.invariants import eligible_counts, is_eligible
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Run
from recoeval.model.corpus import Labels, Numbers

_LISTED_QUERIES = 20


def find(name: str, options: MeasureOptions) -> Measure | None:
    return _MEASURES.get(name.lower())


def _oracle(scoring: Scoring) -> Run | None:
    return next((run for run in scoring.references.values() if run.is_oracle), None)


def _fill(scoring: Scoring) -> Values:
    """Returned / limit."""
    limit = scoring.case.request.limit
    assert limit is not None
    returned = scoring.run.lists.lengths
    return Values(returned / limit, observations=_why_short(scoring, limit))


def _why_short(scoring: Scoring, limit: int) -> list[str]:
    returned = scoring.run.lists.lengths
    answered = np.ones(len(returned), bool)
    answered[list(scoring.run.errors)] = False
    short = answered & (returned < limit)
    oracle = _oracle(scoring)
    if oracle is None:
        findings = {"Underfill: {} got fewer items than the limit.": short}
    else:
        possible = oracle.lists.lengths
        findings = {
            "Starvation: {} got fewer tracks than the oracle selects.": short
            & (returned < possible),
            "Infeasible: {} cannot be filled; the oracle underfills too.": short
            & (possible < limit),
        }
    return [
        text.format("the request" if len(rows) == 1 else f"{rows.sum()} of {len(rows)} requests")
        for text, rows in findings.items()
        if rows.any()
    ]


def _oracle_lists(scoring: Scoring) -> Ragged:
    """Return the oracle's lists, which are empty where it is not among the references."""
    oracle = _oracle(scoring)
    return Ragged.empty(len(scoring.run.lists)) if oracle is None else oracle.lists


def _ratio(parts: Ints | Floats, wholes: Ints) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)


def _oracle_fill(scoring: Scoring) -> Values:
    """Returned / the oracle's length."""
    return Values(_ratio(scoring.run.lists.lengths, _oracle_lists(scoring).lengths))


def _holds(lists: Ragged, wanted: Ragged) -> Mask:
    return lists.locate(wanted.owners(), wanted.codes) >= 0


def _oracle_overlap(scoring: Scoring) -> Values:
    """The share of the oracle's list that was returned."""
    oracle = _oracle_lists(scoring)
    return Values(_ratio(oracle.where(_holds(scoring.run.lists, oracle)).lengths, oracle.lengths))


def _oracle_candidate_recall(scoring: Scoring) -> Values:
    """The share of the oracle's list that was among the candidates."""
    oracle, case, offered = _oracle_lists(scoring), scoring.case, scoring.candidates
    if offered is None or not len(oracle.codes):
        return Values(np.full(len(oracle), np.nan))
    if offered.all_eligible:
        found = is_eligible(case, oracle.owners(), oracle.codes)
    else:
        found = _holds(offered.lists, oracle)
    lacking = oracle.where(~found)
    listed = [
        {"query": case.queries.ids[row], "items": case.item_ids.take(lacking.row(row))}
        for row in np.flatnonzero(lacking.lengths)[:_LISTED_QUERIES].tolist()
    ]
    return Values(
        _ratio(oracle.lengths - lacking.lengths, oracle.lengths),
        details={"oracle_items_not_retrieved": listed},
    )


def _candidates(scoring: Scoring) -> Values:
    """How many candidates the retriever offered; null where the strategy read none."""
    offered = scoring.candidates
    if offered is None:
        return Values(np.full(len(scoring.run.lists), np.nan))
    counts = eligible_counts(scoring.case) if offered.all_eligible else offered.lists.lengths
    return Values(counts.astype(np.float64))


def _mean_score(scoring: Scoring) -> Values:
    """The mean of a list's scores, on the system's own scale."""
    lists, scored = scoring.run.lists, scoring.run.scored
    if lists.values is None:
        return Values(np.full(len(lists), np.nan))
    means = _ratio(np.bincount(lists.owners(), lists.values, len(lists)), lists.lengths)
    measured = np.isfinite(means) & (True if scored is None else np.array(scored, bool))
    return Values(np.where(measured, means, np.nan))


def _unique_artists(scoring: Scoring) -> Values:
    """Distinct known artists in a list."""
    corpus = scoring.case.corpus
    assert corpus is not None
    column = corpus.fields["artist"]
    known = scoring.run.lists.where(scoring.run.lists.codes < len(corpus))
    rows = known.owners()
    if isinstance(column, Numbers):
        artists = column.values[known.codes]
    elif isinstance(column, Labels):
        artists = np.where(column.codes[known.codes] < 0, np.nan, column.codes[known.codes])
    else:
        credited = column.rows.take(known.codes)
        rows, artists = rows[credited.owners()], credited.codes.astype(np.float64)
    named = ~np.isnan(artists)
    distinct, codes = np.unique(artists[named], return_inverse=True)
    width = max(1, len(distinct))
    pairs = np.unique(rows[named].astype(np.int64) * width + codes)
    return Values(np.bincount(pairs // width, minlength=len(known)).astype(np.float64))


def _measure(
    name: str, compute: Callable[[Scoring], Values], *needs: str, **options: Any
) -> tuple[str, Measure]:
    return name, Measure(name, compute, {"name": name, "version": 1}, frozenset(needs), **options)


_MEASURES = dict(
    [
        _measure("fill", _fill, "limit"),
        _measure("oracle_fill", _oracle_fill, "playlist"),
        _measure("mean_score", _mean_score, gated=False),
        _measure("unique_artists", _unique_artists, "artists", gated=False),
        _measure("oracle_overlap", _oracle_overlap, "playlist"),
        _measure("candidates", _candidates, gated=False),
        _measure("oracle_candidate_recall", _oracle_candidate_recall, "playlist"),
    ]
)
NAMES = tuple(_MEASURES)
MEANINGS = {
    "fill": "the length of the list over the length that was asked for",
    "oracle_fill": "the length of the list over that of the ideal one",
    "oracle_overlap": "the share of the ideal list, from a search of all tracks, that was returned",
    "oracle_candidate_recall": "the share of the ideal list that was among the candidates",
    "candidates": "the number of items that the retriever offered",
    "unique_artists": "the number of different artists in a list",
    "mean_score": "the mean of the system's own scores, which cannot rank systems",
}
COUNTS = ("candidates", "unique_artists")
