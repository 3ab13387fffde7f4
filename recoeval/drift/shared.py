"""`drift.queries=shared`: two sides cut to the queries that are the same on both."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.canonical import canonical
from recoeval.core.job import DriftSettings
from recoeval.drift.baseline import baseline_of, with_hashed_queries
from recoeval.drift.redaction import redactor_of
from recoeval.measures.measure import mean_of
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import IdRows, Questions, Results
from recoeval.records.verdict import DATA_CHANGED, ON_SHARED_QUERIES, Note, SharedQueries

_CORPUS_PARTS = {"corpus": "the corpus", "split": "the training set"}
_AGAINST = "To run the old system on today's data, set drift.against=REV"
_LISTED = 1000


class Shared(NamedTuple):
    before: Baseline
    after: Baseline
    questions: Questions
    queries: SharedQueries


def obstacles(
    before: Baseline, after: Baseline, differing: list[str], drift: DriftSettings
) -> list[Note]:
    """Why sides whose inputs differ in these parts cannot be compared, and the way that fits."""
    text = f"The inputs differ from the baseline's in: {', '.join(differing)}."
    has_new_corpus = not _CORPUS_PARTS.keys().isdisjoint(differing)
    if "request" in differing or "self_matches" in differing:
        way = f"A baseline cannot speak for another request. {_AGAINST}."
    elif has_new_corpus and not (drift.allow and drift.queries != "same"):
        way = (
            f"{_AGAINST}. To keep the stored baseline although the data may then be the cause of a "
            "change, set drift.queries=shared drift.allow=[corpus]."
        )
    elif drift.queries == "unpaired":
        return []
    elif drift.queries != "shared" and after.head.config["case"].get("type") == "traces":
        way = "To compare one day's questions with another's, set drift.queries=unpaired."
    elif drift.queries != "shared":
        way = f"To compare the queries that are unchanged, set drift.queries=shared. {_AGAINST}."
    elif before.digests is None or after.digests is None:
        way = (
            "Version 0.1.0 stored no digest for each query, which drift.queries=shared needs: "
            f"run the job and accept it once more, best on the old data. {_AGAINST}."
        )
    elif before.head.redaction != after.head.redaction:
        way = without_the_key(before.head, after.head)
    else:
        return []
    return [Note("inputs-differ", text), Note("how-to-compare", way)]


def without_the_key(before: BaselineHead, after: BaselineHead) -> str:
    """Why the queries of two sides with different keys cannot be paired."""
    if after.redaction is not None or before.redaction is None:
        return "The two baselines were not hashed with the same key, so their queries do not pair."
    if before.vault is None:
        return "Its queries were hashed with another key: set RECOEVAL_REDACT_KEY to that one."
    return (
        "Too little of the data is unchanged to recover the key that hashed the baseline's "
        f"queries. {_AGAINST}, or accept a baseline under RECOEVAL_REDACT_KEY."
    )


def shared_by(before: Baseline, after: Baseline, questions: Questions) -> Shared:
    """`questions` are those of `after`, with their real ids."""
    assert before.digests is not None and after.digests is not None
    old_rows = dict(zip(before.query_ids, range(len(before.query_ids)), strict=True))
    same: dict[int, int] = {}
    added, edited = [], []
    for row, query in enumerate(after.query_ids):
        if (old := old_rows.pop(query, None)) is None:
            added.append(questions.ids[row])
        elif before.digests[old] == after.digests[row]:
            same[row] = old
        else:
            edited.append(questions.ids[row])
    lists = {"added": added, "removed": list(old_rows), "edited": edited}
    queries = SharedQueries(
        shared=len(same),
        counts={name: len(ids) for name, ids in lists.items()},
        added=tuple(added[:_LISTED]),
        removed=tuple(lists["removed"][:_LISTED]),
        edited=tuple(edited[:_LISTED]),
    )
    new_at, old_at = (np.fromiter(rows, np.int64, len(same)) for rows in (same, same.values()))
    kept = questions.take(new_at)
    return Shared(_cut(before, old_at, kept), _cut(after, new_at, kept), kept, queries)


def _cut(side: Baseline, rows: Ints, questions: Questions) -> Baseline:
    side = side.take(rows)
    means = {name: mean_of(own, questions.weights.get(name)) for name, own in side.values.items()}
    head = replace(side.head, measures=side.head.measures | canonical(means))
    return replace(side, head=head, query_ids=questions.ids)


def too_few(queries: SharedQueries, total: int) -> list[Note]:
    if 2 * queries.shared >= total:
        return []
    text = (
        f"Only {queries.shared:,} of the baseline's {total:,} queries are unchanged, which is "
        f"under half ({_changes(queries)}). {_AGAINST}."
    )
    return [Note("too-few-shared", text)]


def shared_notes(shared: Shared, differing: list[str]) -> list[Note]:
    notes, queries = [], shared.queries
    if any(queries.counts.values()):
        text = f"Compared on the {queries.shared:,} unchanged queries."
        notes.append(Note(ON_SHARED_QUERIES, f"{text} Not tested: {_changes(queries)}."))
        gated = shared.after.head.gated_measures
        if whole := [name for name in gated if name not in shared.after.values]:
            text = (
                f"Measured on all of each side's queries, as it has no value for each: {whole[0]}."
            )
            notes.append(Note("whole-run-on-other-queries", text))
    return [*notes, *data_notes(differing)]


def data_notes(differing: list[str]) -> list[Note]:
    if changed := [words for part, words in _CORPUS_PARTS.items() if part in differing]:
        text = f"{' and '.join(changed)} changed too, and may be the cause of any difference."
        return [Note(DATA_CHANGED, text.capitalize())]
    return []


def _changes(queries: SharedQueries) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in queries.counts.items() if count)


def on_rows_of(baseline: Baseline, results: Results) -> Baseline:
    """With a row for each of the results' queries, which is empty for one that is not shared."""
    after = baseline_of(results)
    if (redactor := redactor_of(baseline.head, results)) is not None:
        after = with_hashed_queries(after, redactor)
    old, new = (zip(side.query_ids, side.digests or (), strict=True) for side in (baseline, after))
    old_rows = {key: row for row, key in enumerate(old)}
    rows = [old_rows.get(key, -1) for key in new]
    values = {name: np.append(own, np.nan)[rows] for name, own in baseline.values.items()}
    items = IdRows.of([baseline.items.row(row) if row >= 0 else [] for row in rows])
    return Baseline(baseline.head, after.query_ids, values, items)
