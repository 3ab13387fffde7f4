"""Logs a run folder to the MLflow store that MLflow's environment variables name."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from recoeval.io.files import locked, temporary_folder
from recoeval.model.errors import (
    DEBUG_VARIABLE,
    IncompleteError,
    InputError,
    RecoevalError,
    missing_extra,
)
from recoeval.model.hashing import compact_json, pretty_json
from recoeval.model.progress import stage
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import Provenance
from recoeval.report import views
from recoeval.report.blocks import Heading, Paragraph, counted, printable, setting
from recoeval.report.exports import settings_of
from recoeval.report.page import in_text
from recoeval.report.summary import page
from recoeval.store.job_folder import MARKDOWN, PAGE
from recoeval.store.redaction import hidden_config, inputs_to_post, own_redactor
from recoeval.store.run_folder import read_summary

_KEY_TAG, _PARENT_TAG = "recoeval.key", "mlflow.parentRunId"
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_REDACTED = "This page has no ids, titles or text, because output.redact is on."

_REFUSED = re.compile(r"[^\w.\- ]+|^\.+")
# MLflow allows 250 characters, and its file store makes a file of each name.
_LONGEST_NAME_BYTES = 200
_LONGEST_VALUE = 6000
_LONGEST_RUN_NAME = 250


@dataclass(frozen=True, kw_only=True)
class _TrackedRun:
    """A finished run in MLflow's terms and within its limits.

    `key` tells this run from any other, wherever its folder is moved. Times are in ms.
    """

    key: str
    name: str
    started: int
    ended: int
    has_failed: bool
    tags: Mapping[str, str]
    params: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    children: tuple["_TrackedRun", ...] = ()


@stage("exporting to MLflow")
def export_to_mlflow(folder: Path, *, unredacted: bool) -> str:
    """Log a run or a sweep, and return a sentence that says what happened."""
    summary = _summary_of(folder)
    # A second export of this folder waits, and then finds the first one's runs.
    with locked(summary.folder):
        redact = not unredacted and any(job.label.redact for job in summary.jobs)
        run = _tracked_run(summary, _pages(summary, redact), redact=redact)
        with _connected() as store:
            run_id = store.log(run)
    nested = f", with {counted(len(run.children), 'nested run')}" if run.children else ""
    verb = "Logged" if store.has_written else "Already logged"
    return printable(f"{verb} {run.name} as the MLflow run {run_id}{nested}.")


def _summary_of(folder: Path) -> Summary:
    """Read a folder's summary. For one job of a sweep, it covers that job alone."""
    folder = folder.resolve() if folder.name in ("", "..") else folder
    summary = read_summary(folder)
    if summary.folder == folder:
        return summary
    job = next(job for job in summary.jobs if job.folder == folder)
    assert job.results is not None
    alone = replace(job, label=replace(job.label, folder=""))
    return Summary(folder, [alone], provenance=job.results.provenance)


def _pages(summary: Summary, redact: bool) -> dict[str, bytes]:
    if redact:
        # A job that did not finish has left no config that would say so.
        jobs = [replace(job, label=replace(job.label, redact=True)) for job in summary.jobs]
        summary = replace(summary, jobs=jobs)
    posted, stored = page(summary, public=True), summary.folder / PAGE
    if redact:
        ending = [Heading("Provenance"), Paragraph(_REDACTED, "quiet"), *posted.ending]
        html = views.html(replace(posted, blocks=[*in_text(posted.blocks), *ending]))
    else:
        html = stored.read_bytes() if stored.exists() else views.html(page(summary, public=False))
    return {PAGE: html, MARKDOWN: views.comment(posted)}


def _tracked_run(summary: Summary, pages: Mapping[str, bytes], *, redact: bool) -> _TrackedRun:
    """Convert a summary for MLflow. A sweep's jobs become its children, unless skipped."""
    if summary.single is not None:
        run = _finished_job(summary.single, redact)
        return replace(run, files={**run.files, **pages})
    finished = [_finished_job(job, redact) for job in summary.jobs if job.results]
    failed = [job for job in summary.jobs if job.failure and not job.failure.is_skipped]
    sweep = _TrackedRun(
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


def _finished_job(job: Outcome, redact: bool) -> _TrackedRun:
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
    return _TrackedRun(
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
    """Map names to distinct valid ones. `@` becomes `_at_`, and any other change adds a hash."""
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
    """Cut a value to MLflow's limit, with a hash that keeps different values apart."""
    if len(value) <= _LONGEST_VALUE:
        return value
    ending = f"... (cut; hash {_digest(value)[:12]})"
    return value[: _LONGEST_VALUE - len(ending)] + ending


def _digest(value: object) -> str:
    return hashlib.sha256(compact_json(value)).hexdigest()


class _Store:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._experiment = _experiment_id(client)
        self.has_written = False

    def log(self, run: _TrackedRun, parent: str | None = None) -> str:
        """Log a run and its children once. A run that was cut off earlier is completed."""
        client = self._client
        tags = {_KEY_TAG: run.key} | ({_PARENT_TAG: parent} if parent else {})
        found = client.search_runs([self._experiment], f"tags.`{_KEY_TAG}` = '{run.key}'")
        own = (
            found[0] if found else client.create_run(self._experiment, run.started, tags, run.name)
        )
        run_id: str = own.info.run_id
        if parent and own.data.tags.get(_PARENT_TAG) != parent:
            client.set_tag(run_id, _PARENT_TAG, parent)
        for child in run.children:
            self.log(child, run_id)
        if own.info.status not in ("FINISHED", "FAILED"):
            self.has_written = True
            self._fill(run_id, run, own.data)
            client.set_terminated(run_id, "FAILED" if run.has_failed else "FINISHED", run.ended)
        return run_id

    def _fill(self, run_id: str, run: _TrackedRun, present: Any) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self._client.log_batch(
            run_id,
            [
                Metric(k, v, run.ended, 0)
                for k, v in run.metrics.items()
                if k not in present.metrics
            ],
            [Param(k, v) for k, v in run.params.items() if k not in present.params],
            [RunTag(k, v) for k, v in run.tags.items()],
            synchronous=True,
        )
        if run.files:
            with temporary_folder() as scratch:
                for name, content in run.files.items():
                    (scratch / name).write_bytes(content)
                self._client.log_artifacts(run_id, str(scratch))


@contextmanager
def _connected() -> Iterator[_Store]:
    # MLflow reads this when it is imported.
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # Its own default waits for minutes on a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    with redirect_stdout(sys.stderr):
        try:
            import mlflow
        except ImportError:
            raise missing_extra("--format mlflow", "mlflow") from None
        store = None
        try:
            store = _Store(mlflow.MlflowClient())
            yield store
        except RecoevalError:
            raise
        # Each kind of store raises its own library's errors.
        except Exception as error:
            if os.environ.get(DEBUG_VARIABLE):
                raise
            raise (IncompleteError if store else InputError)(
                _PASSWORD.sub("", f"MLflow did not take the run: {error}"),
                _PASSWORD.sub("", mlflow.get_tracking_uri()),
                "check MLFLOW_TRACKING_URI and export again; nothing is logged twice",
            ) from None


def _experiment_id(client: Any) -> str:
    name, number = (os.environ.get(f"MLFLOW_EXPERIMENT_{part}") for part in ("NAME", "ID"))
    if number:
        found = client.get_experiment(number)
        if name and found.name != name:
            raise InputError(
                f"the MLflow experiment {number} is called {found.name!r}, and not {name!r}",
                "MLFLOW_EXPERIMENT_ID and MLFLOW_EXPERIMENT_NAME",
                "set only one of them",
            )
        return number
    found = client.get_experiment_by_name(name or "Default")
    return str(found.experiment_id if found else client.create_experiment(name or "Default"))
