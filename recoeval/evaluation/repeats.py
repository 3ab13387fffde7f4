"""Several runs of one system, as one result: repeats of a live model, or training seeds."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.core.canonical import rounded
from recoeval.evaluation.fingerprints import responses_hash
from recoeval.evaluation.scoring import SystemResult
from recoeval.measures.measure import mean_of
from recoeval.records.report import Repeats, Spread, SystemReport
from recoeval.stats.means import mean_over_runs


def spread(values: Sequence[float | None]) -> Spread | None:
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    deviation = statistics.stdev(measured) if len(measured) > 1 else None
    return Spread(statistics.fmean(measured), deviation, min(measured), max(measured))


def combined(by_seed: Mapping[int, Sequence[SystemResult]], query_ids: list[str]) -> SystemResult:
    """From each seed's repeats. A failure in any run counts against the job."""
    runs = [run for repeats in by_seed.values() for run in repeats]
    first, reports = runs[0], [run.report for run in runs]
    if len(runs) == 1:
        return first
    repeats = Repeats(
        len(runs),
        len({responses_hash(query_ids, run.responses) for run in runs}),
        {name: spread([own.measures[name] for own in reports]) for name in first.report.measures},
        {name: sum(own.checks[name] for own in reports) for name in first.report.checks},
        tuple(by_seed) if len(by_seed) > 1 else (),
    )
    report = _with_all_failures(reports, repeats)
    names = [
        name for name in first.responses.values if all(name in r.responses.values for r in runs)
    ]
    if not repeats.seeds:
        note = (
            f"Values and responses are those of the first of {len(runs)} repeats; "
            "checks, violations, failures and the comparison with a baseline cover all of them."
        )
        responses = replace(first.responses, replicates={n: _stacked(runs, n) for n in names})
        return SystemResult(report, responses, first.weights, [*first.observations, note])
    replicates = {
        name: rounded(np.stack([mean_over_runs(_stacked(own, name)) for own in by_seed.values()]))
        for name in names
    }
    values = {name: rounded(mean_over_runs(table)) for name, table in replicates.items()}
    means = {name: entry.mean if entry else None for name, entry in repeats.measures.items()}
    means |= {name: mean_of(values[name], first.weights.get(name)) for name in names}
    return SystemResult(
        replace(report, measures=means, tie_ranges={}),
        replace(first.responses, values=values, replicates=replicates),
        first.weights,
        [*first.observations, _about_seeds(repeats)],
    )


def _stacked(runs: Sequence[SystemResult], name: str) -> Floats:
    return np.stack([run.responses.values[name] for run in runs])


def _about_seeds(repeats: Repeats) -> str:
    if repeats.distinct_responses == 1:
        return (
            f"All {len(repeats.seeds)} seeds gave the same responses. If the system draws random "
            "numbers, it does not take them from the job's seed, so training noise was not "
            "tested: use context.rng, or pass ${seed} in its params."
        )
    return (
        f"Values are means over {len(repeats.seeds)} seeds, and the responses are those of the "
        "first; checks, violations and failures cover all of them."
    )


def _with_all_failures(reports: Sequence[SystemReport], repeats: Repeats) -> SystemReport:
    first = reports[0]
    return replace(
        first,
        repeats=repeats,
        checks={name: count == len(reports) for name, count in repeats.checks_held.items()},
        counts=first.counts | {"failed": max(own.failed for own in reports)},
        violations={
            name: count or max((own.violations[name] or 0) for own in reports) or count
            for name, count in first.violations.items()
        },
        errors=next((own.errors for own in reports if own.errors), ()),
        violation_examples=next(
            (r.violation_examples for r in reports if r.violation_examples), ()
        ),
    )
