"""Finds the stage at which each relevant item that a list lacks was lost."""

from dataclasses import dataclass

import numpy as np

from recoeval.measures.hits import candidate_positions, returned_positions
from recoeval.measures.invariants import groups_of, is_eligible
from recoeval.measures.measure import Scoring
from recoeval.model.arrays import Ints, Mask, Ragged
from recoeval.model.case import (
    GroupCap,
)

STAGES = ("not_eligible", "not_retrieved", "dropped_by_constraint", "ranked_too_low")


@dataclass(frozen=True, eq=False)
class Losses:
    """The relevant items that each list found and missed, in the judgments' codes.

    `stages` has an index into STAGES for each miss. A query on which the system failed has its
    `relevant` items, and no miss.
    """

    relevant: Ragged
    found: Ragged
    missed: Ragged
    stages: Ints

    def counts(self) -> dict[str, int]:
        totals = np.bincount(self.stages, minlength=len(STAGES)).tolist()
        return dict(zip(STAGES, totals, strict=True))


def attribute_losses(scoring: Scoring) -> Losses | None:
    judgments = scoring.case.judgments
    if judgments.grades is None or judgments.grades.values is None:
        return None
    relevant = judgments.grades.values >= max(judgments.relevant_from, 0)
    returned = scoring.once(returned_positions) >= 0
    is_missed = relevant & ~returned
    if scoring.run.errors:
        is_missed &= ~np.isin(judgments.grades.owners(), list(scoring.run.errors))
    missed = judgments.grades.where(is_missed)
    rows = missed.owners()
    eligible = is_eligible(scoring.case, rows, missed.codes)
    if scoring.candidates is None:
        # A whole system shows no candidates, so all that is known is that it never offered them.
        retrieved = np.zeros(len(rows), bool)
    elif scoring.candidates.all_eligible:
        retrieved = eligible
    else:
        retrieved = scoring.once(candidate_positions)[is_missed] >= 0
    dropped = eligible & retrieved
    dropped[dropped] = _dropped(scoring, rows[dropped], missed.codes[dropped])
    if scoring.candidates is not None and scoring.candidates.passed_over is not None:
        dropped |= scoring.candidates.passed_over.locate(rows, missed.codes) >= 0
    stages = np.select([~eligible, dropped, ~retrieved], [0, 2, 1], 3)
    found = judgments.grades.where(relevant & returned)
    # In rank order, so that cutting them keeps those of the stored part of each list.
    by_rank = np.argsort(scoring.once(returned_positions)[relevant & returned])
    in_order = Ragged(found.offsets, found.codes[by_rank])
    return Losses(judgments.grades.where(relevant), in_order, missed, stages)


def _dropped(scoring: Scoring, rows: Ints, codes: Ints) -> Mask:
    """Whether a cap or the threshold, and not its rank, kept each candidate out of its list."""
    case, run = scoring.case, scoring.run
    lists, request = run.lists, case.request
    if case.corpus is None or not len(rows):
        return np.zeros(len(rows), bool)
    is_short = lists.lengths[rows] < (request.limit or np.inf)
    dropped = is_short & (request.min_score is not None)
    capped = np.zeros(len(rows), bool)
    known = lists.where(lists.codes < len(case.corpus))
    for rule in request.constraints:
        if isinstance(rule, GroupCap):
            members, groups = groups_of(case.corpus, rule.field, known.codes)
            taken = np.sort((known.owners()[members].astype(np.int64) << 32) | groups)
            members, groups = groups_of(case.corpus, rule.field, codes)
            wanted = (rows[members].astype(np.int64) << 32) | groups
            used = np.searchsorted(taken, wanted, side="right") - np.searchsorted(taken, wanted)
            capped[members[used >= rule.max_per_value]] = True
    if run.passed_over is not None:
        capped &= is_short | (run.passed_over.locate(rows, codes) >= 0)
    result: Mask = dropped | capped
    return result
