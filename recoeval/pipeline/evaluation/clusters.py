"""Which queries are related, such as those of one user or one session."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from recoeval.model.arrays import Ints
from recoeval.model.case import CONVERSATION, Case
from recoeval.model.errors import InputError, suggest

# Without "id", the last three words may well name a plan or a tier.
_OWNER = re.compile(
    r"(.*\.)?((user|session|conversation|thread|chat|visitor)([-_ ]?(uu)?id)?"
    r"|user[-_ ]?(name|email)|(customer|account|member)[-_ ]?(uu)?id)"
)
# A column with fewer values, such as new and returning, sorts people and does not name them.
_FEWEST_OWNERS = 5
_PLACE = "case.cluster"


def numbered(labels: Sequence[Hashable | None], place: str = _PLACE) -> Ints:
    """Number each query's cluster. A query without a label is a cluster of its own."""
    numbers: dict[Hashable, int] = {}
    keys = ((row,) if label in (None, "") else label for row, label in enumerate(labels))
    clusters = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    if len(numbers) < min(2, len(labels)):
        cause = "all queries are in one cluster, so nothing could be tested"
        raise InputError(cause, place, "name a column such as user, which has many values")
    return clusters


def cluster_labels(case: Case, column: str | None) -> Sequence[str | None]:
    """Return each query's cluster label. Unlike a number, it does not depend on other queries."""
    usual = "" if case.queries.conversation is None else CONVERSATION
    name = (column or case.cluster or usual).casefold()
    labels: list[str | None] = [None] * len(case.queries)
    groups = {key: rows for key, rows in case.slices.items() if key.startswith(f"{name}=")}
    for key, rows in groups.items():
        for row in rows.tolist():
            labels[row] = key.partition("=")[2]
    of_queries = {key.casefold(): values for key, values in case.query_columns.items()}
    return labels if groups or not name else of_queries.get(name, labels)


def with_clusters(case: Case, column: str | None) -> tuple[Case, Ints | None]:
    """Return the case without the slices of a named column, and each query's cluster number."""
    column = column or case.cluster
    if column is None:
        return case, _by_owner(case)
    prefix = f"{column.casefold()}="
    groups = {name: rows for name, rows in case.slices.items() if name.startswith(prefix)}
    of_queries = {name.casefold(): values for name, values in case.query_columns.items()}
    if not groups and column.casefold() in of_queries:
        return case, numbered(of_queries[column.casefold()])
    if not groups:
        known = [*of_queries, *(name.partition("=")[0] for name in case.slices)]
        fix = suggest(column, known) if known else "add it to the queries, or to case.slices"
        raise InputError(
            f"neither the slices nor the queries have a column {column!r}", _PLACE, fix
        )
    labels: list[str | None] = [None] * len(case.queries)
    for name, rows in groups.items():
        for row in rows.tolist():
            if labels[row] is not None:
                cause = f"query {case.queries.ids[row]!r} has several values for {column}"
                raise InputError(cause, _PLACE, "give each query one")
            labels[row] = name
    others = {name: rows for name, rows in case.slices.items() if name not in groups}
    return replace(case, slices=others), numbered(labels)


def _by_owner(case: Case) -> Ints | None:
    """Cluster by a column of users, sessions or the like. Of several, the coarsest counts."""
    columns = {*case.query_columns, *(label.partition("=")[0] for label in case.slices)}
    found = []
    for column in sorted(filter(names_an_owner, columns)):
        labels = cluster_labels(case, column)
        given = list(filter(None, labels))
        is_certain = column == CONVERSATION and case.queries.conversation is not None
        if (2 if is_certain else _FEWEST_OWNERS) <= len(set(given)) < len(given):
            found.append(numbered(labels))
    return min(found, key=np.max, default=None)


def names_an_owner(column: str) -> bool:
    return _OWNER.fullmatch(column.casefold()) is not None
