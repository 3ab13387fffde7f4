"""How much a system varies when the same job is run several times."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from recoeval.evaluation.fingerprints import results_parts
from recoeval.evaluation.results import Json
from recoeval.evaluation.scoring import SystemResult


def spread(values: Sequence[float | None]) -> Json | None:
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    return {
        "mean": statistics.fmean(measured),
        "sd": statistics.stdev(measured) if len(measured) > 1 else None,
        "min": min(measured),
        "max": max(measured),
    }


def with_repeats(runs: Sequence[SystemResult], query_ids: list[str]) -> SystemResult:
    """The first run is the one reported, but a failure in any repeat counts against the job."""
    first, blocks = runs[0], [run.block for run in runs]
    if len(runs) == 1:
        return first
    block = dict(first.block)
    block["repeats"] = {
        "count": len(runs),
        "distinct_responses": len(
            {results_parts(query_ids, r.responses)["responses"] for r in runs}
        ),
        "measures": {
            name: spread([b["measures"][name] for b in blocks]) for name in block["measures"]
        },
    }
    if "checks" in block:
        held = {name: sum(b["checks"][name] for b in blocks) for name in block["checks"]}
        block["repeats"]["checks_held"] = held
        block["checks"] = {name: count == len(runs) for name, count in held.items()}
    block["counts"] = block["counts"] | {"failed": max(b["counts"]["failed"] for b in blocks)}
    block["violations"] = {
        name: count or max((b["violations"][name] or 0) for b in blocks) or count
        for name, count in block["violations"].items()
    }
    for key in ("errors", "violation_examples"):
        if found := next((b[key] for b in blocks if key in b), None):
            block[key] = found
    note = (
        f"Values and responses are those of the first of {len(runs)} repeats; "
        "checks, violations and failures cover all of them."
    )
    return replace(first, block=block, observations=[*first.observations, note])
