"""Turns the files of earlier releases into current ones.

A function named for a format makes that format from the one before it, and its kind of file lists
it under `migrations`. A function named `completed_...` supplies keys that were added within a
format, and leaves a file that has them as it is.
"""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from recoeval.model.errors import Exit, InputError
from recoeval.model.ids import Ids
from recoeval.model.records.outcome import SWEEP_FILE
from recoeval.model.records.record import Json
from recoeval.model.records.verdict import VERDICT_FILE

_MADE_BY_RECOEVAL = {"history", "fold", "hops"}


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


def completed_report(report: Json, config: Json, labels: Iterable[str]) -> Json:
    """Up to 0.2.0, a redacted job's report had no salt, and did not say which slices were named.

    Where its config leaves that open, they count as not named.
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


def completed_verdict(verdict: Json) -> Json:
    """Release 0.1.0 stored no exit code, and the texts of its notes without their codes."""
    gate = Exit.FAILED if verdict.get("fails_gate") else Exit.DONE
    return {"exit_code": gate} | _with_codes(verdict, "reason", "note")


def completed_exit_code(of_verdict: Exit, of_report: Exit) -> Exit:
    """A verdict of 0.1.0 did not cover a broken rule or an incomplete run, as its report did."""
    return max(of_verdict, of_report)


def completed_sweep(sweep: Json) -> Json:
    """Release 0.1.0 stored no exit code for the sweep or for its jobs."""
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
    verdict = {"verdict": completed_verdict(job["verdict"])} if job.get("verdict") else {}
    return {"exit_code": code} | job | verdict


def _with_codes(stored: Json, *names: str) -> Json:
    return {
        f"{name}_codes": ["other"] * len(stored.get(f"{name}s") or ()) for name in names
    } | stored


def completed_finish_time(stored: float | None, round_file: Path) -> float:
    """Release 0.1.0 stored only a round's date, but never wrote to a finished round again."""
    return stored or round_file.stat().st_mtime


# These kinds read the files of every release.
ANY_VERDICT = replace(VERDICT_FILE, completed=completed_verdict)
ANY_SWEEP = replace(SWEEP_FILE, completed=completed_sweep)
