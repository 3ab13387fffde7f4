"""A measure from the user's function `(query, response, judgments) -> number or None`."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recoeval.core.case import Case
from recoeval.core.corpus import Corpus
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.measures.hosted_measure import (
    SETTING,
    Declaration,
    Measuring,
    declaration_of,
    keep_provider,
)
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values
from recoeval.plugins.hosts import host_for
from recoeval.plugins.plain_objects import with_absolute_paths
from recoeval.plugins.sessions import Session
from recoeval.plugins.supervision import Limits, Rows, Scheduler
from recoeval.plugins.tasks import Raised

_IMPORT_SECONDS = 1200.0


def own_measure(target: str, options: MeasureOptions) -> Measure:
    where = target, SETTING, _IMPORT_SECONDS
    declared = host_for(*where).session().examine(partial(declaration_of, target), *where)
    name = re.split(r"[:.]", target)[-1]
    measure = Measure(
        name,
        partial(_compute, declared, name),
        {"target": target, "version": declared.version, "direction": declared.direction},
        declared.needs,
        declared.direction,
    )
    if "provider" not in declared.extras or options.judging is None or options.provider is None:
        return measure
    model = options.judging.model_identity(options.provider)
    return replace(
        measure,
        definition={**measure.definition, "provider": model},
        label=UNCHECKED,
        judge=f"{name} {model.get('model', options.provider.type)}",
        calls=declared.calls,
    )


def _compute(declared: Declaration, name: str, scoring: Scoring) -> Values:
    values = np.full(len(scoring.case.queries), np.nan)
    errors: dict[int, str] = {}

    def finished(rows: Rows, result: Any) -> None:
        if isinstance(result, Raised):
            errors[rows[0]] = f"measure {name} failed: {result.message}"
        else:
            values[rows[0]] = result
        advance(1)

    def open_session() -> Session:
        session = host.session()
        session.load(*where)
        if "provider" in declared.extras:
            session.call(partial(keep_provider, session.share(scoring.provider)), _IMPORT_SECONDS)
        return session

    where = declared.target, SETTING, _IMPORT_SECONDS
    host = host_for(*where)
    scheduler = Scheduler(open_session, "measure")
    limits = Limits(declared.timeout, hint=f"; set {name}.timeout to more seconds")
    rows = [(row,) for row in range(len(values))]
    with progress(f"measuring {name}", len(values)) as advance:
        scheduler.run(_measuring(declared, scoring.case, scoring.run), rows, limits, finished)
    return Values(values, errors=errors)


def _measuring(declared: Declaration, case: Case, run: Run) -> Measuring:
    """With no more of the case and the run than the function is given."""
    corpus = case.corpus if "corpus" in declared.extras else Corpus(case.item_ids)
    queries = with_absolute_paths(case.queries)
    folds = [Case(fold.queries, Corpus(fold.item_ids)) for fold in case.folds]
    return Measuring(
        declared,
        Case(queries, corpus, judgments=case.judgments, request=case.request, folds=folds),
        replace(run, passed_over=None, latency_ms=None, details={}),
    )
