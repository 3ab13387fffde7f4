"""Where a run or the judgments have two columns of ids, takes those that the other has."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.case import Case
from recoeval.core.errors import InputError
from recoeval.core.id_choice import Match, best_match, undecided
from recoeval.core.ids import Ids, encode
from recoeval.core.mismatch import explain_mismatch
from recoeval.core.run import Run
from recoeval.formats.runs.readings import Reading, UndecidedRun

logger = logging.getLogger(__name__)

_SAMPLED_IDS = 10_000


def with_ids_settled(run: Run, case: Case) -> Run:
    if isinstance(run, UndecidedRun):
        run = _best_reading(run, case)
    if case.judgments.other_ids and case.corpus is None and len(run.lists.codes):
        run = _in_judged_ids(run, case)
    return run


def _noting(run: Run, observation: str) -> Run:
    logger.warning(observation)
    return replace(run, observations=[observation, *run.observations])


def _best_reading(run: UndecidedRun, case: Case) -> Run:
    matches = _matches(run.readings, case)
    if (best := best_match(matches)) is None:
        raise undecided(matches, "item", run.origin, None)
    at = next(at for at, match in enumerate(matches) if match is best)
    if at and not best.is_usual and _misses_by_spelling(run.readings[0], case):
        at = 0
    taken, passed = run.readings[at], [r for r in run.readings if r is not run.readings[at]]
    rival = max(passed, key=lambda reading: reading.is_usual)
    if rival.column == taken.column:
        if not at:
            return taken.run()
        note = f"Whether the cells of the run's column {taken.column!r} are lists is decided by"
        return _noting(taken.run(), f"{note} the ids of the case.")
    if not at and not rival.is_usual:
        return taken.run()
    return _noting(
        taken.run(),
        f"Column {taken.column!r} of the run is read as the item, and not {rival.column!r}, "
        "because its ids match those of the case.",
    )


def _misses_by_spelling(reading: Reading, case: Case) -> bool:
    known = [*case.item_ids, *case.judgments.extra_ids]
    return explain_mismatch(reading.pairs()[2].tolist()[:_SAMPLED_IDS], known) is not None


def _matches(readings: Sequence[Reading], case: Case) -> list[Match]:
    """A corpus decides where it can, because it says nothing of how good the run is."""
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
    """By judged pairs of query and item, of any grade; where none has any, by judged items."""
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
    """The judgments are fingerprinted before any run is seen, so it is the run that is renamed."""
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
            "the item ids of the judgments and of the system's responses",
            "name the column of items with case.columns.item=NAME, or remove the other",
        )
    taken = set(judged)
    ids = [renamed.get(one, f"{name}={one}" if one in taken else one) for one in run.extra_ids]
    codes, extra_ids = encode(ids, Ids())
    return _noting(
        replace(run, lists=replace(run.lists, codes=codes[run.lists.codes]), extra_ids=extra_ids),
        f"The run's ids match column {name!r} of the judgments, so judged items are found by it "
        "and shown under the ids of the judgments' item column.",
    )
