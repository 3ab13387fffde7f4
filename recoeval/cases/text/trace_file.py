"""Traces as a case: the questions and their labels, and apart from them what was answered."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.cases.text.questions import SLICED_BY
from recoeval.cases.text.trace_rows import MILLISECONDS, SECONDS, Trace, read_rows
from recoeval.core.arrays import Ints, Ragged
from recoeval.core.case import Case, Judgments, Queries, Quote
from recoeval.core.errors import InputError, suggest
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.formats.tables.schema import is_id_name, name_key
from recoeval.formats.text.quotes import plain
from recoeval.formats.text.words import folded

logger = logging.getLogger(__name__)

_MOST_LABELS, _LONGEST_LABEL = 50, 40
_FEWEST_MILLISECONDS = 60
_PERSONAL = re.compile(r"(user|customer|client|account|session|author|person)(name)?|name|ip")
# Numbers, dates and addresses are no labels.
_NO_LABEL = re.compile(r"^[-+\d\s.,:/]+$|^\d{4}-\d\d-\d\d|@")


@dataclass(frozen=True, eq=False)
class _Responses:
    by_id: Mapping[str, Trace]
    milliseconds: float

    def __call__(self, queries: Ids) -> Run:
        traces = [self.by_id[query] for query in queries]
        # A list names each document once, however many of its chunks were retrieved.
        lists = [dict.fromkeys(name for name, _ in trace.contexts if name) for trace in traces]
        items = Ids.in_tie_order(name for own in lists for name in own)
        cost = float(np.sum([trace.cost for trace in traces]))
        return Run(
            Ragged.from_rows([items.find(own) for own in lists]),
            items,
            texts=[trace.answer for trace in traces],
            evidence=list(map(_evidence, traces)),
            latency_ms=np.array([trace.latency for trace in traces]) * self.milliseconds,
            is_recorded=True,
            recorded_cost_usd=None if np.isnan(cost) else cost,
        )


def _evidence(trace: Trace) -> dict[str, Any]:
    passages = [{"id": name or None, "text": text} for name, text in trace.contexts]
    said = {} if trace.abstained is None else {"abstained": trace.abstained}
    return {"passages": passages, **said}


def read_traces(
    path: Path, columns: Mapping[str, str], slice_by: Sequence[str] | None, unit: str | None
) -> Case:
    traces, roles = read_rows(path, columns)
    observations = [
        f"{lacking:,} of {len(traces):,} traces have no {role}, so {outcome}."
        for role, outcome in (
            ("latency", "its percentiles cover the others"),
            ("cost", "the total cost is unknown"),
        )
        if role in roles and (lacking := sum(np.isnan(getattr(one, role)) for one in traces))
    ]
    if "contexts" not in roles:
        observations.append(
            "The traces have no column of contexts; case.columns.contexts names it."
        )
    scale = _milliseconds(traces, roles.get("latency", ""), unit, observations)
    for observation in observations:
        logger.warning("%s: %s", path, observation)
    judgments = _judgments(traces)
    names = dict.fromkeys(name for trace in traces for name in trace.further)
    further = {name: [trace.further.get(name) or None for trace in traces] for name in names}
    has_ids = any(name for trace in traces for name, _ in trace.contexts)
    has_contexts = "contexts" in roles
    return Case(
        Queries(Ids(trace.id for trace in traces), tuple(trace.question for trace in traces)),
        judgments=judgments,
        slices=_slices(further, slice_by, path),
        query_columns=further,
        observations=observations,
        first_measures=("faithfulness", "context_precision") * has_contexts,
        last_measures=(
            *("recall@5", "mrr") * has_ids,
            *("abstention",) * (judgments.unanswerable is not None),
            *("quote_recall@5", "context_words") * has_contexts,
        ),
        recorded=_Responses({trace.id: trace for trace in traces}, scale),
    )


def _judgments(traces: Sequence[Trace]) -> Judgments:
    judged = Ids.in_tie_order(name for trace in traces for name in trace.relevant)
    rows = [sorted(judged.find(set(trace.relevant)).tolist()) for trace in traces]
    unanswerable = np.array([trace.unanswerable for trace in traces])
    answers = tuple(() if trace.unanswerable else trace.references for trace in traces)
    quotes = [tuple(Quote((q,)) for q in sorted(set(t.quotes)) if plain(q)) for t in traces]
    return Judgments(
        Ragged.from_rows(rows, [[1.0] * len(row) for row in rows]) if len(judged) else None,
        judged,
        answers=answers if any(answers) or unanswerable.any() else None,
        unanswerable=unanswerable if unanswerable.any() else None,
        quotes=quotes if any(quotes) else None,
    )


def _milliseconds(
    traces: Sequence[Trace], column: str, unit: str | None, observations: list[str]
) -> float:
    """How many make one unit of the latencies."""
    known = dict.fromkeys(map(name_key, MILLISECONDS), "ms")
    known |= dict.fromkeys(map(name_key, SECONDS), "s")
    suffix = re.search(r"[\W_](ms|s)\)?$", column)
    unit = unit or known.get(name_key(column)) or (suffix[1] if suffix else None)
    timed = sorted(trace.latency for trace in traces if not np.isnan(trace.latency))
    if unit is None and timed:
        unit = "ms" if timed[len(timed) // 2] >= _FEWEST_MILLISECONDS else "s"
        observations.append(
            f"Column {column!r} names no unit, and is read in {'milli' * (unit == 'ms')}seconds, "
            "judging by its values. To be sure, set case.latency_unit to ms or s."
        )
    return 1000.0 if unit == "s" else 1.0


def _slices(
    further: Mapping[str, Sequence[str | None]], chosen: Sequence[str] | None, path: Path
) -> dict[str, Ints]:
    by_key = {name_key(name): name for name in further}
    for name in chosen or ():
        if name_key(name) not in by_key:
            cause = f"there is no column {name!r} to slice by (case.slice_by)"
            raise InputError(cause, str(path), suggest(name, further))
    named = {by_key.get(name_key(name)) for name in (SLICED_BY if chosen is None else chosen)}
    slices: dict[str, Ints] = {}
    for column, labels in further.items():
        members = _by_label(labels)
        if column in named or (chosen is None and _holds_labels(column, members)):
            # A value that one trace alone has may be a person's own words.
            fewest = 1 if column in named else 2
            slices |= {
                f"{column}={label}": np.array(rows)
                for label, rows in members.items()
                if len(rows) >= fewest
            }
    return dict(sorted(slices.items()))


def _by_label(labels: Sequence[str | None]) -> dict[str, list[int]]:
    """Spellings that differ only in case or encoding go under the most common one."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        if label is not None:
            rows[folded(label)].append(row)
    spellings = (Counter(labels[row] or "" for row in own) for own in rows.values())
    names = (max(sorted(counts), key=counts.__getitem__) for counts in spellings)
    return dict(zip(names, rows.values(), strict=True))


def _holds_labels(column: str, members: Mapping[str, list[int]]) -> bool:
    is_personal = is_id_name(column) or _PERSONAL.fullmatch(name_key(column))
    are_labels = all(len(one) <= _LONGEST_LABEL and not _NO_LABEL.search(one) for one in members)
    return not is_personal and are_labels and len(members) <= _MOST_LABELS
