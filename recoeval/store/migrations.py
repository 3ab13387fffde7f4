"""Turns the files of earlier releases into current ones.

A function named for a format makes that format from the one before it, and its kind of file lists
it under `migrations`. A function named `completed_...` supplies keys that were added within a
format, and leaves a file that has them as it is. The others make up for what an old baseline lacks
at the moment when it is compared.
"""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import orjson

from recoeval.model.errors import Exit, InputError
from recoeval.model.ids import Ids
from recoeval.model.records.outcome import SWEEP_FILE
from recoeval.model.records.record import Json
from recoeval.model.records.report import SELF_MATCHES_KEPT, combined_fingerprints
from recoeval.model.records.results import Baseline, BaselineHead
from recoeval.model.records.verdict import (
    LIMIT_BROKEN,
    MET,
    VERDICT_FILE,
    SettingChange,
    VerdictStatus,
    notes_from,
)
from recoeval.model.secrets import holds_a_secret

# Without RECOEVAL_REDACT_KEY, releases up to 0.2.0 hashed ids with this key.
FORMER_DEFAULT_KEY = b""
# The slice columns that recoeval makes itself, whose values need no hiding.
_MADE_BY_RECOEVAL = {"history", "fold", "hops"}

_REVISED = (
    *("exact_match", "token_f1", "citation_validity", "abstention", "answer_rate"),
    *("faithfulness", "answer_relevancy", "context_precision", "correctness"),
)


def baseline_format_2(baseline: Json) -> Json:
    """Format 2 records the slices and the user's code, and may have more or packed columns."""
    return baseline | {"slices": None, "code": None}


def baseline_format_3(baseline: Json) -> Json:
    """Format 3 may have a vault and shuffled rows, and no longer packs hashes as plain bytes."""
    return baseline | ({"packed": _without_hex(baseline["packed"])} if "packed" in baseline else {})


def _without_hex(column: Any) -> Any:
    if not isinstance(column, dict):
        return column
    if "hex" not in column:
        return {key: _without_hex(branch) for key, branch in column.items()}
    from recoeval.store.packing import inflated

    joined, width = inflated(column["hex"]).hex(), column["width"]
    texts = [joined[start : start + width] for start in range(0, len(joined), width)]
    return {"json": zlib.compress(orjson.dumps(texts), 1)}


def slices_of_format_1(then: Json, now: Mapping[str, Any], query_ids: list[str]) -> dict[str, int]:
    """The size of each slice that a baseline expects, from its config and today's.

    Format 1 recorded only the file that defined them.
    """
    file = then.get("case", {}).get("slices")
    if not file or file == now["case"]["slices"]:
        return {}
    from recoeval.io.runs.queries import read_slices

    with suppress(InputError):
        slices, _ = read_slices(Path(file).expanduser(), Ids(query_ids))
        return {label: len(rows) for label, rows in slices.items()}
    is_replaced = now["case"]["slices"] is not None
    return {} if is_replaced else {f"those of {file}": len(query_ids)}


def with_self_matches(baseline: Baseline, other: Baseline) -> Baseline:
    """Add the input part that releases up to 0.2.0 left out of a baseline that kept self-matches.

    Release 0.1.0, which stored no digests, always kept them. Its baselines take the setting of the
    `other` side, since they do not say whether their data had any.
    """
    head, setting = baseline.head, other if baseline.digests is None else baseline
    if not setting.head.config["case"].get("keep_self_matches"):
        return baseline
    parts = head.fingerprint_parts
    parts = replace(parts, inputs={**parts.inputs, **SELF_MATCHES_KEPT})
    head = replace(head, fingerprint_parts=parts, fingerprints=combined_fingerprints(parts))
    return replace(baseline, head=head)


def with_revised_measures(baseline: Baseline, other: Baseline) -> Baseline:
    """Give the measures of answers today's definitions, where that leaves their values as they are.

    Their formulas were revised after release 0.2.0. If the same responses still get the same
    values, the baseline is what today's formulas would have stored. Otherwise it is incomparable.
    """
    old, new = baseline.head, other.head
    parts, today = old.fingerprint_parts, new.fingerprint_parts
    is_same = (
        parts.inputs == today.inputs and parts.results["responses"] == today.results["responses"]
    )
    if not is_same or any(old.config.get(g) != new.config.get(g) for g in ("judge", "provider")):
        return baseline
    revised = {
        name: today.measures[name]
        for name in _REVISED
        if name in old.measures
        and name in new.measures
        and old.measures[name] == new.measures[name]
    }
    if revised.items() <= parts.measures.items():
        return baseline
    parts = replace(parts, measures={**parts.measures, **revised})
    head = replace(old, fingerprint_parts=parts, fingerprints=combined_fingerprints(parts))
    return replace(baseline, head=head)


def without_rehashed_groups(
    differing: list[str], head: BaselineHead, config_diff: Iterable[SettingChange]
) -> list[str]:
    """Drop the config groups whose hash differs only because an older release hashed their secrets.

    For such a group, only the configs can show a change.
    """
    if head.hides_secrets:
        return differing
    changed = {change.key.partition(".")[0] for change in config_diff}
    return [g for g in differing if g in changed or not holds_a_secret(head.config.get(g))]


def completed_report(report: Json, config: Json, labels: Iterable[str]) -> Json:
    """Add `unnamed_slices`, which a redacted job's report lacked up to release 0.2.0.

    Such a report has no salt. Where its config leaves it open, a slice counts as not named.
    """
    case = config["case"]
    if "salt" in report["case"] or not config["output"]["redact"]:
        return report
    has_unnamed = {
        "traces": case.get("slice_by") is None,
        "qa": True,
    }.get(case["type"], case.get("users") and not isinstance(case["slices"], list))
    columns = {label.partition("=")[0] for label in labels if has_unnamed} - _MADE_BY_RECOEVAL
    return report | {"case": report["case"] | {"unnamed_slices": sorted(columns)}}


def _completed_verdict(verdict: Json) -> Json:
    """Add what releases did not store: the checks, and in 0.1.0 the exit code and notes' codes."""
    gate = Exit.FAILED if verdict.get("fails_gate") else Exit.DONE
    verdict = {"exit_code": gate} | _with_codes(verdict, "reason", "note")
    return verdict if "checks" in verdict else verdict | {"checks": _checks_of(verdict)}


def _checks_of(verdict: Json) -> list[Json]:
    """Checks that give the stored status and reasons."""
    status = verdict["status"]
    if status not in get_args(VerdictStatus):
        raise ValueError(f"status: {status!r} is unknown")
    failed = "failed" if status in (*MET, "regressed", "changed") else "not-made"
    own = {"code": status, "state": "held" if status in MET else failed, "text": ""}
    return [own | {"status": status}] + [
        {"code": code, "state": "failed" if code == LIMIT_BROKEN else failed, "text": text}
        for code, text in notes_from(verdict, "reason")
    ]


def completed_exit_code(of_verdict: Exit, of_report: Exit) -> Exit:
    """Return the worse code: a verdict of 0.1.0 did not cover broken rules or incomplete runs."""
    return max(of_verdict, of_report)


def _completed_sweep(sweep: Json) -> Json:
    """Add the exit codes of the sweep and its jobs, which release 0.1.0 did not store."""
    own_code = Exit.FAILED if sweep.get("reasons") else Exit.DONE
    jobs = list(map(_completed_job, sweep["jobs"]))
    return {"exit_code": own_code} | _with_codes(sweep, "reason") | {"jobs": jobs}


def _completed_job(job: Json) -> Json:
    if job.get("outcome") == "skipped":
        # Only the reason tells the two kinds of skip apart.
        code = Exit.FAILED if str(job.get("reason")).endswith("fails the gate") else Exit.DONE
    else:
        failed = Exit.FAILED if job.get("folder") else Exit.BAD_INPUT
        codes = {"failed": failed, "incomplete": Exit.INCOMPLETE}
        code = codes.get(job.get("outcome", ""), Exit.DONE)
    verdict = {"verdict": _completed_verdict(job["verdict"])} if job.get("verdict") else {}
    return {"exit_code": code} | job | verdict


def _with_codes(stored: Json, *names: str) -> Json:
    return {
        f"{name}_codes": ["other"] * len(stored.get(f"{name}s") or ()) for name in names
    } | stored


def completed_finish_time(stored: float | None, round_file: Path) -> float:
    """Return when a review round was finished.

    Release 0.1.0 stored only the date, but never wrote to a finished round's file again.
    """
    return stored or round_file.stat().st_mtime


# These kinds read the files of every release.
ANY_VERDICT = replace(VERDICT_FILE, completed=_completed_verdict)
ANY_SWEEP = replace(SWEEP_FILE, completed=_completed_sweep)
