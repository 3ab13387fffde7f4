"""Decides a job's verdict and exit code under `drift=local`, `drift=gate` or `drift=none`.

Both are read from its list of checks, which gains the fixed limits of `require` here.
"""

import numpy as np

from recoeval.model.errors import Exit
from recoeval.model.job import COSTS, OWN_TYPES, DriftSettings, Label, RequireSettings
from recoeval.model.provider import MODELS
from recoeval.model.records.report import SYSTEM, Report
from recoeval.model.records.results import Baseline, Results
from recoeval.model.records.verdict import (
    LIMIT_BROKEN,
    LIMIT_CAVEAT,
    BaselinePlace,
    Check,
    Finding,
    Limit,
    Mode,
    Note,
    Verdict,
)
from recoeval.pipeline.evaluation.design import required_names
from recoeval.pipeline.gate.comparing import against_baseline
from recoeval.store.baselines import LOCAL, baseline_to_store, write_baseline

_UNGATED = "regressed-in-ci"


def verdict_of(
    finding: Finding,
    results: Results,
    require: RequireSettings,
    mode: Mode,
    place: BaselinePlace,
    *,
    is_guarded: bool = False,
) -> Verdict:
    """The one place that turns results into an exit code.

    A job that `is_guarded` fails for a regression although it is no gate.
    """
    finding = finding.with_checks(limit_checks(results, require), limit_caveats(results, require))
    if is_guarded and place.source == "accepted" and finding.status == "regressed":
        text = "In CI, that fails the job. Gate it with drift=gate, or report it with drift=local."
        finding = finding.with_checks([Check.failed(_UNGATED, text, None)])
    fails_gate = mode == "gate" and not finding.passes
    # To ask for an old system and get no comparison is a failure under any option.
    lacks_old_side = finding.against is not None and finding.comparison is None
    has_failed = fails_gate or lacks_old_side or bool(finding.texts(LIMIT_BROKEN, _UNGATED))
    return Verdict(
        **vars(finding),
        mode=mode,
        fails_gate=fails_gate,
        baseline=place,
        exit_code=max(results.report.exit_code, Exit.FAILED if has_failed else Exit.DONE),
        limits=checked_limits(results, require),
    )


def no_baseline(label: Label) -> Check:
    text = f"There is no accepted baseline named {label.baseline}. Accept a run, and commit it."
    return Check.not_made("no-baseline", text, "no-baseline")


def local_finding(
    results: Results, drift: DriftSettings, label: Label, baseline: Baseline | None
) -> Finding:
    """Under `drift=local`, a sound run that has no baseline becomes the local one."""
    if baseline is not None:
        return against_baseline(baseline, results, drift)
    if not results.report.is_sound:
        return _not_checked(
            "unsound", "There is no baseline, and a failed run does not become one."
        )
    if label.shares_baseline:
        text = "Several jobs share this baseline's name; accept one of them."
        return _not_checked("shared-name", text)
    created = baseline_to_store(results, label.baseline)
    if not write_baseline(LOCAL, created, replace=False):
        return _not_checked("created-elsewhere", "Another run has just created this baseline.")
    text = "This run is now the local baseline; nothing was compared."
    return Finding((Check.not_made("baseline-created", text, "baseline-created"),))


def why_not_compared(report: Report, drift: DriftSettings) -> Finding | None:
    if drift.type == "none":
        return _not_checked("drift-none", "drift=none compares with no baseline.")
    if report.is_dry:
        return _not_checked("dry-run", "A dry run has no results to compare.")
    if not report.is_measured:
        return _not_checked("incomplete", "An incomplete run is not compared with a baseline.")
    return None


def _not_checked(code: str, text: str) -> Finding:
    return Finding((Check.not_made(code, text, "not-checked"),))


def checked_limits(results: Results, require: RequireSettings) -> tuple[Limit, ...]:
    """A value that is missing has not met its limit. A dry run has no values to check."""
    report = results.report
    if report.is_dry:
        return ()
    names = required_names(require, report.definitions, report.dialect)
    values = {**_costs(results), **report.system.measures}
    values |= {name: None for name, own in report.system.uncertainty.items() if own.doubt}
    low = (Limit(n, "min", at, values[n]) for key, at in require.min.items() for n in names[key])
    high = (Limit(n, "max", at, values[n]) for key, at in require.max.items() for n in names[key])
    return (*low, *high)


def _costs(results: Results) -> dict[str, float | None]:
    made = results.provenance
    values = made.latency_p50_ms.get(SYSTEM), made.latency_p95_ms.get(SYSTEM), _dollars(results)
    return dict(
        zip(COSTS, (*values, made.first_token_p50_ms, made.first_token_p95_ms), strict=True)
    )


def _dollars(results: Results) -> float | None:
    """Return what the system reported, or else what the job spent, if that can be all of it."""
    made, parts = results.provenance, results.report.fingerprint_parts.system
    spent = 0.0 if made.cost_usd is None and not results.report.provider.calls else made.cost_usd
    types = [
        results.config[group].get("type") for group in ("strategy", "retriever") if group in parts
    ]
    uses_provider = "provider" in parts or MODELS in parts
    if (reported := made.recorded_cost_usd) is not None or results.is_of_traces:
        if reported is None or types[0] in OWN_TYPES or not uses_provider:
            return reported
        return None if spent is None else reported + spent
    is_unseen = "http" in types or (not uses_provider and not set(types).isdisjoint(OWN_TYPES))
    is_partly_reported = results.report.system.measures.get("cost") is not None
    return None if is_unseen or is_partly_reported else spent


def limit_checks(results: Results, require: RequireSettings) -> list[Check]:
    return list(map(_limit_check, checked_limits(results, require)))


def _limit_check(limit: Limit) -> Check:
    if not limit.is_met:
        return Check.failed(LIMIT_BROKEN, _described(limit), None)
    asked = f"require.{limit.kind} of {limit.limit:g}"
    return Check.held("limit-met", f"{limit.name} is {limit.value:.6g}, which meets its {asked}.")


def _described(limit: Limit) -> str:
    asked = f"require.{limit.kind} of {limit.limit:g}"
    if limit.value is None:
        fix = (
            " Every reply or trace needs its cost, as reply.cost or evidence.cost gives it, and "
            "the provider's calls need provider.prices."
            if limit.name == "cost_usd"
            else ""
        )
        fix += " It needs a service that streams." * limit.name.startswith("first_token")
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
