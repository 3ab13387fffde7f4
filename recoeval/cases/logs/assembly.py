"""A split as a case: its corpus, training interactions, queries and judgments."""

from dataclasses import replace

import numpy as np

from recoeval.cases.logs.audit import history_slices
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.targets import Split, Steps
from recoeval.core.arrays import Ints, Ragged, offsets_from
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.corpus import Corpus, Interactions
from recoeval.core.events import Events, Histories
from recoeval.core.ids import Ids, encode
from recoeval.core.sorting import is_first, oldest_first


def assembled(split: Split, items: Corpus | None, graded: bool, suffix: str) -> Case:
    """The corpus leaves out items that only the test side has: their ids would give it away.

    `suffix` ends the id of a user's query, to tell it from the user's queries in other folds.
    """
    train, test = split.train, split.test
    corpus = _corpus(train, items)
    codes, extra_ids = encode(train.item_ids.tolist(), corpus.ids)
    pairs, events = _by_user(train, codes), _events(split.events, codes)
    trained = np.flatnonzero(pairs.lengths)
    interactions = Interactions(
        Ids(train.user_ids.take(trained)),
        _without_empty_rows(pairs),
        train.times,
        Ragged(_without_empty_rows(events.rows).offsets, events.rows.codes),
    )
    if split.steps is None:
        opens = np.diff(test.users, prepend=-1) > 0
        asked, rows = test.users[opens], np.cumsum(opens) - 1
        users = train.user_ids.take(asked)
        queries = Queries(
            Ids(user + suffix for user in users),
            seed_items=Ragged(pairs.offsets, pairs.codes).take(asked),
            history=Histories.of(events).take(asked),
            users=users if suffix else None,
        )
    else:
        queries, rows = _steps(split.steps, codes, corpus, extra_ids), np.arange(len(test))
    grades = test.ratings if graded and test.ratings is not None else np.ones(len(test))
    judgments = Judgments(
        Ragged.from_pairs(len(queries), rows, codes[test.items], grades),
        extra_ids,
        relevant_from=float(grades[grades > 0].min(initial=1.0)),
    )
    assert queries.seed_items is not None
    lengths = queries.seed_items.lengths if split.steps is None else split.steps.lengths
    slices = history_slices(lengths)
    return Case(
        queries, corpus, interactions, judgments, slices=slices, human_measure="user_satisfaction"
    )


def with_clusters(case: Case, log: Log, has_sessions: bool) -> Case:
    """A person's queries are related, and those of an anonymous session to each other alone."""
    owners = case.queries.user_ids.tolist()
    if case.queries.users is None and not has_sessions:
        return case
    columns = {"user": owners}
    if has_sessions:
        people = [log.people.get(session, f"session {session}") for session in owners]
        columns = {"user": people, "session": owners}
    cluster = next((name for name, own in columns.items() if len(set(own)) > 1), None)
    notes = []
    if cluster is None and len(owners) > 1:
        notes = ["All queries are one user's, so a test says nothing about other users."]
    return replace(
        case, query_columns=columns, cluster=cluster, observations=[*case.observations, *notes]
    )


def _steps(steps: Steps, codes: Ints, corpus: Corpus, extra_ids: Ids) -> Queries:
    """A query is named by its user and by the place of its event among the user's, from 1."""
    log, lengths = steps.rows, steps.lengths
    events = replace(_events(log, codes), extra_ids=extra_ids)
    targets = log.take(steps.targets)
    by_line = np.argsort(targets.lines)
    times = None if targets.times is None else targets.times[by_line]
    turns = np.argsort(by_line[oldest_first(np.zeros(len(targets), np.int32), times)])
    history = Histories(events, targets.users, lengths, turns)
    is_seed = is_first(log.users, log.items) & (events.rows.codes < len(corpus))
    users = log.user_ids.take(targets.users)
    ids = Ids(f"{user}#{n + 1}" for user, n in zip(users, lengths.tolist(), strict=True))
    return Queries(ids, seed_items=history.items.where(is_seed), history=history, users=users)


def _by_user(log: Log, codes: Ints) -> Ragged:
    counts = np.bincount(log.users, minlength=len(log.user_ids))
    return Ragged(offsets_from(counts), codes[log.items], log.ratings)


def _without_empty_rows(rows: Ragged) -> Ragged:
    return Ragged(offsets_from(rows.lengths[rows.lengths > 0]), rows.codes, rows.values)


def _events(log: Log, codes: Ints) -> Events:
    return Events(_by_user(log, codes), log.times, log.further_columns())


def _corpus(train: Log, items: Corpus | None) -> Corpus:
    trained = train.item_ids.take(np.flatnonzero(np.bincount(train.items)))
    if items is None:
        return Corpus(Ids(trained))
    if (items.ids.find(trained) >= 0).all():
        return items
    from recoeval.cases.logs.items import widened

    return widened(items, Ids.in_tie_order([*items.ids, *trained]))
