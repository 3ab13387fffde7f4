"""`require`: fixed limits, which need no baseline."""

import numpy as np

from recoeval.core.job import COSTS, RequireSettings
from recoeval.evaluation.gated import required_names
from recoeval.records.report import SYSTEM
from recoeval.records.results import Results
from recoeval.records.verdict import LIMIT_BROKEN, LIMIT_CAVEAT, Limit, Note


def checked_limits(results: Results, require: RequireSettings) -> tuple[Limit, ...]:
    """A value that is missing has not met its limit. A dry run has no values to check."""
    report = results.report
    if report.is_dry:
        return ()
    names = required_names(require, report.definitions, report.dialect)
    values = {**_costs(results), **report.system.measures}
    low = (Limit(n, "min", at, values[n]) for key, at in require.min.items() for n in names[key])
    high = (Limit(n, "max", at, values[n]) for key, at in require.max.items() for n in names[key])
    return (*low, *high)


def _costs(results: Results) -> dict[str, float | None]:
    made, calls = results.provenance, results.report.provider.calls
    cost = 0.0 if made.cost_usd is None and not calls else made.cost_usd
    cost = made.recorded_cost_usd if results.is_of_traces else cost
    values = made.latency_p50_ms.get(SYSTEM), made.latency_p95_ms.get(SYSTEM), cost
    return dict(zip(COSTS, values, strict=True))


def limit_reasons(limits: tuple[Limit, ...]) -> list[Note]:
    return [Note(LIMIT_BROKEN, _described(limit)) for limit in limits if not limit.is_met]


def _described(limit: Limit) -> str:
    asked = f"require.{limit.kind} of {limit.limit:g}"
    if limit.value is None:
        fix = (
            " Set provider.prices, or give every trace its cost."
            if limit.name == "cost_usd"
            else ""
        )
        return f"{limit.name} could not be measured, so its {asked} is not met.{fix}"
    side = "below" if limit.kind == "min" else "above"
    return f"{limit.name} is {limit.value:.6g}, {side} its {asked}."


def limit_caveats(results: Results, require: RequireSettings) -> list[Note]:
    """Where a limit is met more easily than its name suggests."""
    names, report, texts = {*require.min, *require.max}, results.report, []
    if names and report.is_dry:
        texts.append("A dry run measures nothing, so the limits in `require` were not checked.")
    if names and (most := results.config["case"].get("max_queries")) == report.case.queries:
        texts.append(f"The limits in `require` were checked on a sample of {most:,} queries.")
    if "latency_p95_ms" in names and "batch" in results.provenance.latency_method.get(SYSTEM, ""):
        texts.append("The system answers in batches, so latency_p95_ms is a batch's mean.")
    retries = results.provenance.retries.get(SYSTEM)
    if retries and any(name.startswith("latency_") for name in names):
        texts.append(f"Latency leaves out the waits between attempts (retries: {retries:,}).")
    if names.intersection(COSTS) and report.provider.mode == "replay" and not results.is_of_traces:
        texts.append("Replayed calls cost nothing and take no time; live ones would.")
    for name in dict.fromkeys(limit.name for limit in checked_limits(results, require)):
        values = results.responses.values.get(name)
        if values is not None and 0 < 2 * (had := int(np.isfinite(values).sum())) < len(values):
            texts.append(f"The limit on {name} rests on {had:,} of {len(values):,} queries.")
    return [Note(LIMIT_CAVEAT, text) for text in texts]
