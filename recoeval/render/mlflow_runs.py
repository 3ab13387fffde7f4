"""A finished run in MLflow's terms: parameters, metrics, tags and files, within its limits."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from recoeval.core.canonical import compact_json, pretty_json
from recoeval.drift.redaction import hidden_config, inputs_to_post, own_redactor
from recoeval.records.outcome import Outcome, Summary
from recoeval.records.provenance import Provenance
from recoeval.records.report import SYSTEM
from recoeval.render.blocks import printable, setting
from recoeval.render.exports import settings_of

_REFUSED = re.compile(r"[^\w.\- ]+|^\.+")
# MLflow allows 250 characters, and its file store makes a file of each name.
_LONGEST_NAME_BYTES = 200
_LONGEST_VALUE = 6000
_LONGEST_RUN_NAME = 250


@dataclass(frozen=True, kw_only=True)
class TrackedRun:
    """`key` tells this run from any other, wherever its folder is moved. Times are in ms."""

    key: str
    name: str
    started: int
    ended: int
    has_failed: bool
    tags: Mapping[str, str]
    params: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    children: tuple["TrackedRun", ...] = ()


def tracked_run(summary: Summary, pages: Mapping[str, bytes], *, redact: bool) -> TrackedRun:
    """A sweep's jobs are its children, but for those that were skipped."""
    if summary.single is not None:
        run = _finished_job(summary.single, redact)
        return replace(run, files={**run.files, **pages})
    finished = [_finished_job(job, redact) for job in summary.jobs if job.results]
    failed = [job for job in summary.jobs if job.failure and not job.failure.is_skipped]
    sweep = TrackedRun(
        key=_digest(["sweep", [run.key for run in finished], [job.name for job in failed]]),
        name=printable(f"sweep {summary.folder.resolve().name}", _LONGEST_RUN_NAME),
        started=min(run.started for run in finished),
        ended=max(run.ended for run in finished),
        has_failed=bool(summary.exit_code),
        tags=_origin(summary.provenance) | {"recoeval.exit_code": str(int(summary.exit_code))},
    )
    unfinished = [
        replace(
            sweep,
            key=_digest([sweep.key, job.name]),
            name=printable(job.name, _LONGEST_RUN_NAME),
            has_failed=True,
            tags=_origin(summary.provenance) | {"recoeval.status": "failed"},
        )
        for job in failed
    ]
    shared = {
        name: value
        for name, value in finished[0].params.items()
        if all(run.params.get(name) == value for run in finished)
    }
    return replace(sweep, params=shared, files=pages, children=(*finished, *unfinished))


def _finished_job(job: Outcome, redact: bool) -> TrackedRun:
    assert job.results is not None and job.verdict is not None
    report, made, config = job.results.report, job.results.provenance, job.results.config
    settings = settings_of(hidden_config(config, own_redactor(job.results)) if redact else config)
    values = {
        f"{name} - {label}" if (label := report.definitions[name].label) else name: mean
        for name, mean in report.system.measures.items()
        if mean is not None
    }
    if SYSTEM in made.latency_p50_ms:
        values.setdefault("latency_p50_ms", made.latency_p50_ms[SYSTEM])
    metrics, params = mlflow_names(values), mlflow_names(settings)
    own = {
        **{f"fingerprint.{part}": text for part, text in vars(report.fingerprints).items()},
        **({"fingerprint.inputs": inputs_to_post(job.results)} if redact else {}),
        **{f"measure.{key}": name for name, key in metrics.items() if key != name},
        "status": report.status,
        "verdict": job.verdict.status,
        "exit_code": str(int(job.exit_code)),
        "queries": str(report.case.queries),
    }
    ended = int(datetime.fromisoformat(made.generated_at).timestamp() * 1000)
    return TrackedRun(
        key=_digest([made.report_sha256, made.generated_at, made.latency_p50_ms, config]),
        name=printable(job.name, _LONGEST_RUN_NAME),
        started=ended - int(made.seconds * 1000),
        ended=ended,
        has_failed=bool(job.exit_code),
        tags=_origin(made) | {f"recoeval.{key}": _fitted(text) for key, text in own.items()},
        params={params[key]: _fitted(setting(value)) for key, value in settings.items()},
        metrics={metrics[name]: value for name, value in values.items()},
        files={"settings.json": pretty_json(settings)},
    )


def _origin(made: Provenance) -> dict[str, str]:
    tags = {"mlflow.source.name": "recoeval", "recoeval.version": made.packages["recoeval"]}
    if made.git_commit:
        tags["mlflow.source.git.commit"] = made.git_commit
        tags["mlflow.source.git.dirty"] = setting(bool(made.git_dirty))
    return tags


def mlflow_names(names: Iterable[str]) -> dict[str, str]:
    """A name of its own for each. `@` becomes `_at_`, and any other change adds a hash."""
    chosen: dict[str, str] = {}
    taken: set[str] = set()
    # A name that MLflow takes as it is has the first claim.
    for name in sorted(names, key=lambda name: ("@" in name, name)):
        spelt = name.replace("@", "_at_")
        key = _REFUSED.sub("_", spelt).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        # Some stores and file systems do not tell upper from lower case.
        if not key or key != spelt or key.casefold() in taken:
            key = f"{key}-{_digest(name)[:8]}"
        chosen[name] = key
        taken.add(key.casefold())
    return chosen


def _fitted(value: str) -> str:
    """Two values that differ only after the cut still differ."""
    if len(value) <= _LONGEST_VALUE:
        return value
    ending = f"... (cut; hash {_digest(value)[:12]})"
    return value[: _LONGEST_VALUE - len(ending)] + ending


def _digest(value: object) -> str:
    return hashlib.sha256(compact_json(value)).hexdigest()
