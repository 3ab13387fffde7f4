"""Matches a run's item ids with the case's: picks the column that fits, and checks the overlap."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recoeval.measures.hits import returned_positions
from recoeval.measures.measure import Measure, Scoring
from recoeval.model.arrays import Ints, Ragged, spans
from recoeval.model.case import Case, Run
from recoeval.model.context import Reading, UndecidedRun
from recoeval.model.errors import InputError
from recoeval.model.id_matching import (
    Match,
    best_match,
    choose,
    explain_mismatch,
    other_spellings,
    plain_spellings,
    undecided_spelling,
)
from recoeval.model.ids import Ids, decode, encode
from recoeval.pipeline.evaluation.choices import changes_a_measure

logger = logging.getLogger(__name__)

_SAMPLED_IDS = 10_000
_SAMPLED_QUERIES = 40
_SAMPLED_ITEMS = 100
_MOST_ENTRIES_CHECKED_WHOLE = 100_000
_BLOCK_QUERIES = 1_000
_BOTH_SIDES = "the item ids of the judgments and of the system's responses"


def with_matching_ids(run: Run, case: Case) -> Run:
    if isinstance(run, UndecidedRun):
        run = _best_reading(run, case)
    if case.judgments.other_ids and case.corpus is None and len(run.lists.codes):
        run = _in_judged_ids(run, case)
    if case.request.similar_ids == "merge" and len(run.extra_ids):
        returned = run.extra_ids.tolist()
        spellings = other_spellings(
            dict.fromkeys(returned), [*case.item_ids, *case.judgments.extra_ids]
        )
        run = _renamed(run, [spellings.get(one, one) for one in returned], case)
    return run


def _renamed(run: Run, ids: Sequence[str], case: Case) -> Run:
    """Give the run's extra ids these names."""
    codes, extra_ids = encode(ids, case.item_ids)
    codes = np.concatenate([np.arange(len(case.item_ids), dtype=codes.dtype), codes])
    return replace(run, lists=replace(run.lists, codes=codes[run.lists.codes]), extra_ids=extra_ids)


def _noting(run: Run, observation: str) -> Run:
    logger.warning(observation)
    return replace(run, observations=[observation, *run.observations])


def _best_reading(run: UndecidedRun, case: Case) -> Run:
    matches = _matches(run.readings, case)
    best = choose(matches, "item", run.origin)
    at = next(at for at, match in enumerate(matches) if match is best)
    if at and not best.is_usual and _misses_by_spelling(run.readings[0], case):
        at = 0
    taken, passed = run.readings[at], [r for r in run.readings if r is not run.readings[at]]
    runner_up = max(passed, key=lambda reading: reading.is_usual)
    if runner_up.column == taken.column:
        if not at:
            return taken.run()
        note = f"Whether the cells of the run's column {taken.column!r} are lists is decided by"
        return _noting(taken.run(), f"{note} the ids of the case.")
    if not at and not runner_up.is_usual:
        return taken.run()
    return _noting(
        taken.run(),
        f"Column {taken.column!r} of the run is read as the item, and not {runner_up.column!r}, "
        "because its ids match those of the case.",
    )


def _misses_by_spelling(reading: Reading, case: Case) -> bool:
    known = [*case.item_ids, *case.judgments.extra_ids]
    return explain_mismatch(reading.pairs()[2].tolist()[:_SAMPLED_IDS], known) is not None


def _matches(readings: Sequence[Reading], case: Case) -> list[Match]:
    """Score how well each reading's ids match the case's.

    The corpus decides where it can, because it says nothing of how good the run is.
    """
    pairs = [reading.pairs() for reading in readings]
    if case.corpus is not None:
        known = [(ids.codes_in(case.item_ids) >= 0)[codes] for _, codes, ids in pairs]
        shares = [float(found.mean()) if len(found) else 0.0 for found in known]
        matches = [
            Match(reading.column, round(share * len(known[0])), share, reading.is_usual)
            for reading, share in zip(readings, shares, strict=True)
        ]
        if best_match(matches) is not None or case.judgments.grades is None:
            return matches
    judged = Ids([*case.item_ids, *case.judgments.extra_ids])
    found = [(rows, ids.codes_in(judged)[codes]) for rows, codes, ids in pairs]
    return _judged_matches([(r.column, r.is_usual) for r in readings], found, case)


def _judged_matches(
    columns: Sequence[tuple[str, bool]], entries: Sequence[tuple[Ints, Ints]], case: Case
) -> list[Match]:
    """Score each column by its judged query-item pairs, or by judged items if none has a pair."""
    grades = case.judgments.grades
    counts = [
        0 if grades is None else int((grades.locate(rows[c >= 0], c[c >= 0]) >= 0).sum())
        for rows, c in entries
    ]
    anywhere = [int((codes >= 0).sum()) for _, codes in entries]
    if not any(counts):
        counts = anywhere
    # A poor run has few judged pairs, so a column with an unusual name must not win by chance.
    is_alone = not anywhere[0] or (not counts[0] and max(counts) > 1)
    return [
        Match(name, count if is_usual or is_alone else 0, is_usual=is_usual)
        for (name, is_usual), count in zip(columns, counts, strict=True)
    ]


def _in_judged_ids(run: Run, case: Case) -> Run:
    """Rename the run's items if they match another id column of the judgments.

    The judgments cannot be renamed, as they are fingerprinted before any run is seen.
    """
    judged, rows = case.judgments.extra_ids, run.lists.owners()
    columns, entries = [("", True)], [(rows, run.extra_ids.codes_in(judged)[run.lists.codes])]
    for name, pairs in case.judgments.other_ids.items():
        items = dict(pairs)
        own = np.append(judged.find(items.values()), -1)
        at = run.extra_ids.codes_in(Ids(items))
        entries.append((rows, own[at][run.lists.codes]))
        columns.append((name, True))
    matches = _judged_matches(columns, entries, case)
    best = best_match(matches)
    if best is matches[0] or matches[0].count == max(match.count for match in matches):
        return run
    name = max(matches, key=lambda match: match.count).name
    pairs = case.judgments.other_ids[name]
    renamed = dict(pairs)
    if best is None or not len(pairs) == len(renamed) == len(set(renamed.values())):
        raise InputError(
            f"the run's ids match column {name!r} of the judgments better than their item column",
            _BOTH_SIDES,
            "name the column of items with case.columns.item=NAME, or remove the other",
        )
    taken = set(judged)
    ids = [renamed.get(one, f"{name}={one}" if one in taken else one) for one in run.extra_ids]
    return _noting(
        _renamed(run, ids, case),
        f"The run's ids match column {name!r} of the judgments, so judged items are found by it "
        "and shown under the ids of the judgments' item column.",
    )


def check_overlap(scoring: Scoring, measures: Sequence[Measure]) -> list[str]:
    """Return notes on ids that fail to match the judged ones.

    Raise if their spelling changes a measure, or if no item is shared for a simple cause.
    """
    case, run = scoring.case, scoring.run
    grades = case.judgments.grades
    is_foreign = len(run.extra_ids) or len(case.judgments.extra_ids)
    if grades is None or not is_foreign or not len(grades.codes):
        return []
    found = scoring.once(returned_positions) >= 0
    missed = grades.where(~found)
    rows = np.flatnonzero((missed.lengths > 0) & (run.lists.lengths > 0))
    shares_items = bool(found.any())
    step = max(1, len(rows) // (_SAMPLED_QUERIES if shares_items else 10 * _SAMPLED_QUERIES))
    is_small = len(run.lists.codes) <= _MOST_ENTRIES_CHECKED_WHOLE
    judged_ids, returned_ids, cause = [], [], None
    for row in rows[::step].tolist():
        depth = _SAMPLED_ITEMS if shares_items else 10 * _SAMPLED_ITEMS
        judged = decode(missed.row(row)[:depth], case.item_ids, case.judgments.extra_ids)
        returned = decode(run.lists.row(row)[:depth], case.item_ids, run.extra_ids)
        judged_ids += judged[:_SAMPLED_ITEMS]
        returned_ids += returned[:_SAMPLED_ITEMS]
        if cause := explain_mismatch(judged, returned):
            break
    if case.request.similar_ids is None and (cause or is_small):
        _refuse_misspelled(scoring, measures, missed, rows)
    if not len(run.extra_ids):
        return []
    if not shares_items and not set(judged_ids) & set(returned_ids):
        if cause := cause or explain_mismatch(judged_ids, returned_ids):
            raise InputError(
                f"the judgments and the run share no item; their ids differ by {cause}",
                _BOTH_SIDES,
                "write ids the same way on both sides, as text; spreadsheets turn 007 into 7",
            )
        _refuse_unsplit_lists(judged_ids, returned_ids)
    if not shares_items and len(rows):
        logger.warning(
            "No returned item is judged for its query; ids look like %r (judged) and %r (run).",
            judged_ids[0],
            returned_ids[0],
        )
        return ["No returned item is judged for its query; check that both use the same ids."]
    return []


def _refuse_misspelled(
    scoring: Scoring, measures: Sequence[Measure], missed: Ragged, rows: Ints
) -> None:
    """Raise if misses are listed under another spelling, and as hits would change a measure."""
    case, run = scoring.case, scoring.run
    known, spellings = len(case.item_ids), dict[str, str]()
    places, names = list[int](), list[str]()
    for start in range(0, len(rows), _BLOCK_QUERIES):
        block = rows[start : start + _BLOCK_QUERIES]
        wanted, listed = missed.take(block), run.lists.take(block)
        judged = decode(wanted.codes, case.item_ids, case.judgments.extra_ids)
        returned = decode(listed.codes, case.item_ids, run.extra_ids)
        plain_judged, plain_returned = plain_spellings(judged), plain_spellings(returned)
        if plain_judged == judged and plain_returned == returned:
            continue
        keys = Ids(dict.fromkeys(plain_judged))
        at = Ragged(listed.offsets, keys.find(plain_returned) + 1).locate(
            wanted.owners(), keys.find(plain_judged) + 1
        )
        positions = spans(run.lists.offsets[block], listed.lengths)
        # The corpus settles that two of its own items are different.
        is_open = (wanted.codes >= known) | (listed.codes[at] >= known)
        for twin in np.flatnonzero((at >= 0) & is_open).tolist():
            spellings[judged[twin]] = returned[at[twin]]
            places.append(positions[at[twin]])
            names.append(judged[twin])
    if not spellings:
        return
    codes, (own, added) = run.lists.codes.copy(), encode(names, case.item_ids)
    codes[places] = np.where(own < known, own, own + len(run.extra_ids))
    lists, extra_ids = replace(run.lists, codes=codes), Ids([*run.extra_ids, *added])
    if changes_a_measure(scoring, measures, case, replace(run, lists=lists, extra_ids=extra_ids)):
        raise undecided_spelling(spellings, "judged and returned ids", _BOTH_SIDES)


def _refuse_unsplit_lists(judged: list[str], returned: list[str]) -> None:
    known = set(returned)
    lists = [members for cell in judged if len(members := re.split(r"[|;,\s]+", cell)) > 1]
    if not any(re.search(r"[|;,\s]", one) for one in known) and any(known & set(m) for m in lists):
        raise InputError(
            "the judgments and the run share no item, but judged ids hold several of the run's",
            "the item column of the judgments",
            "if its cells are lists, name the column items",
        )
