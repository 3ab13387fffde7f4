"""Which queries are reviewed. Ids alone decide, so the choice is the same from run to run."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from recoeval.core.errors import InputError
from recoeval.review.contest import Contest
from recoeval.review.records import Sample

FEWEST, USUAL, MOST = 5, 8, 10
_HELD_OUT_ONE_IN = 3


def _draw(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"review/{name}".encode()).digest()[:8])


def is_held_out(query: str) -> bool:
    return _draw(query) % _HELD_OUT_ONE_IN == 0


def sample(contest: Contest, size: int) -> Sample:
    """Queries on which two systems agree tell nothing, and only fill a sample that is short."""
    questions = contest.results.questions
    differing: list[str] = []
    identical: list[str] = []
    same_words: set[str] = set()
    for row, query in enumerate(questions.ids):
        if responses := contest.plain(row):
            is_same = len(responses) == 2 and responses[0] == responses[1]
            (identical if is_same else differing).append(query)
            if (
                contest.rival
                and responses[0].text is not None
                and responses[0].text == responses[1].text
            ):
                same_words.add(query)
    if not differing and not identical:
        cause = "no query has a response to show" + " from both systems" * bool(contest.rival)
        raise InputError(cause, "the run", "review a run whose lists are not empty")
    slices = {
        name: {questions.ids[row] for row in rows.tolist()}
        for name, rows in questions.slices.items()
    }
    # Where systems write answers, a difference in the documents alone is of less interest.
    pool = [query for query in differing if query not in same_words]
    pool += sorted(same_words.intersection(differing), key=_draw)[: max(0, size - len(pool))]
    pool += sorted(identical, key=_draw)[: max(0, FEWEST - len(differing))]
    chosen = _choose(sorted(pool, key=_draw), slices, size)
    held_out = [query for query in chosen if is_held_out(query)]
    if len(chosen) < FEWEST or len(held_out) == len(chosen):
        held_out = []
    return Sample(
        queries=tuple(chosen),
        held_out=tuple(held_out),
        total=len(questions.ids),
        unanswered=len(questions.ids) - len(differing) - len(identical),
        identical=len(identical),
    )


def _choose(pool: Sequence[str], slices: Mapping[str, set[str]], size: int) -> list[str]:
    """Each turn takes the first query of the slice that the sample so far covers least."""
    size = min(size, len(pool))
    place = {query: position for position, query in enumerate(pool)}
    kinds = {True: set(filter(is_held_out, pool))}
    kinds[False] = set(pool) - kinds[True]
    names = sorted(slices, key=_draw)
    covered: Counter[str] = Counter()
    chosen: list[str] = []
    for turn in range(size):
        wants_held_out = turn < round(size / _HELD_OUT_ONE_IN)
        free = kinds[wants_held_out] or kinds[not wants_held_out]
        in_slices = (slices[name] & free for name in sorted(names, key=covered.__getitem__))
        query = min(next(filter(None, in_slices), free), key=place.__getitem__)
        free.remove(query)
        covered.update(name for name in names if query in slices[name])
        chosen.append(query)
    return chosen
