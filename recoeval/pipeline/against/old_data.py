"""Gives a revision's system that revision's item table, user table and corpus.

An edit to such a table is a part of the change. Rows that were only added are not, where today's
queries need them: without those the old system would lose, and so hide a loss of the new one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.io.folders import is_there
from recoeval.model.case import Case, Judgments
from recoeval.model.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.model.hashing import split_part
from recoeval.model.ids import Ids
from recoeval.model.places import Place, is_address
from recoeval.pipeline.against.checkout import copy_of
from recoeval.pipeline.against.old_config import OldConfig, fitting, quiet
from recoeval.pipeline.against.own_system import Tracking
from recoeval.pipeline.footprint import system_data
from recoeval.pipeline.workspace import NewSide


def case_shown(side: NewSide, config: OldConfig, tracking: Tracking, revision: str) -> Case | None:
    """Today's case with the revision's tables, or None if they are today's."""
    job, then = side.job, config.whole.tree["case"]
    today, places = dict(job.case), dict[str, Place]()
    for key, table in system_data(job).items():
        named = then.get(key) if then.get("type") == job.case.type else None
        if isinstance(named, str) and "${" not in named:
            place = named if is_address(named) else Path(named)
            places |= {key: place} if place != today[key] else {}
        if isinstance(table, Path) and tracking.has_changed(str(split_part(table)[0])):
            places.setdefault(key, today[key])
    if not places:
        return None
    case = side.workspace.prepare(job).case
    is_log = case.interactions is not None
    # Today's questions may quote documents that the revision lacks.
    questions = {} if is_log else {"path": Path(str(then.get("path") or today["path"]))}
    paths = questions | {key: own for key, own in places.items() if isinstance(own, Path)}
    wanted = [tracking.path(str(split_part(path)[0])) for path in paths.values()]
    with copy_of(tracking.commit, wanted) as checkout, fitting(revision), quiet():
        checkout.check_has(wanted, revision)
        moved = {key: checkout.in_copy(path) for key, path in paths.items()}
        found: dict[str, Any] = {key: own for key, own in moved.items() if is_there(own)}
        found |= {key: own for key, own in places.items() if isinstance(own, str)}
        if found.keys().isdisjoint(places):
            return None
        unwritten = {"write_split": None} if is_log else {}
        old = job.case.model_copy(update=found | unwritten).load(job.seed)
    return _with_old_tables(case, old) if is_log else _with_old_documents(case, old)


def _with_old_tables(case: Case, old: Case) -> Case:
    """The log decides which items and users there are, so only their values change."""
    assert case.corpus is not None and old.corpus is not None
    rows = case.queries.ids.codes_in(old.queries.ids).tolist()
    users = _mixed_fields(old.queries.user_fields, case.queries.user_fields, rows, range(len(rows)))
    corpus = _mixed_corpus(old.corpus, case.corpus, case.corpus.ids)
    return replace(
        case,
        # Availability is a hard rule of today's.
        corpus=replace(corpus, available=case.corpus.available),
        queries=replace(case.queries, user_fields=users),
        folds=[_with_old_tables(fold, old) for fold in case.folds],
    )


def _with_old_documents(case: Case, old: Case) -> Case:
    if case.corpus is None or old.corpus is None:
        return case
    needed, grades = case.item_ids.tolist(), case.judgments.grades
    if grades is not None and len(grades.codes):
        needed = case.item_ids.take(np.unique(grades.codes[grades.codes < len(needed)]))
    ids = Ids.in_tie_order([*old.item_ids, *needed])
    return replace(case, corpus=_mixed_corpus(old.corpus, case.corpus, ids), judgments=Judgments())


def _mixed_corpus(old: Corpus, new: Corpus, ids: Ids) -> Corpus:
    then, now = (ids.codes_in(own.ids).tolist() for own in (old, new))

    def texts(before: Sequence[str] | None, after: Sequence[str] | None) -> list[str] | None:
        if before is None:
            return None
        return [
            (before[a] if a >= 0 else "") or (after[b] if after and b >= 0 and is_added else "")
            for a, b, is_added in zip(then, now, added, strict=True)
        ]

    # An item that is in the log and not in the table has a row without values.
    added = [
        row < 0
        or not (
            any(own and own[row] for own in (old.titles, old.texts))
            or _has_values(old.fields, row)
            or (old.vectors is not None and old.vectors[row].any())
        )
        for row in then
    ]
    then = [-1 if is_added else row for row, is_added in zip(then, added, strict=True)]
    vectors = None
    if old.vectors is not None:
        vectors = np.where(np.array(added)[:, None], 0, old.vectors[then])
        if new.vectors is not None and new.vectors.shape[1] == vectors.shape[1]:
            is_taken = np.array(added) & (np.array(now) >= 0)
            vectors[is_taken] = new.vectors[np.array(now)[is_taken]]
    fields = _mixed_fields(old.fields, new.fields, then, now)
    return Corpus(ids, texts(old.titles, new.titles), texts(old.texts, new.texts), fields, vectors)


def _has_values(fields: Mapping[str, Field], row: int) -> bool:
    return any(column.value_of(row) not in (None, []) for column in fields.values())


def _mixed_fields(
    old: Mapping[str, Field], new: Mapping[str, Field], then: Sequence[int], now: Sequence[int]
) -> dict[str, Field]:
    """The old columns. Each row is the old table's, or today's where that has no values for it."""
    is_old = [row >= 0 and _has_values(old, row) for row in then]
    mixed: dict[str, Field] = {}
    for name, column in old.items():
        other = new.get(name) if type(new.get(name)) is type(column) else None
        values: list[Any] = [
            column.value_of(a) if has else other.value_of(b) if other and b >= 0 else None
            for a, b, has in zip(then, now, is_old, strict=True)
        ]
        if isinstance(column, Numbers):
            mixed[name] = Numbers(np.array(values, dtype=np.float64))
        else:
            is_tags = isinstance(column, Tags)
            mixed[name] = Tags.of([own or () for own in values]) if is_tags else Labels.of(values)
    # A hard rule of today's may need a column that is new.
    rows = np.array(now)
    return {n: own.take(rows) for n, own in new.items() if (rows >= 0).all()} | mixed
