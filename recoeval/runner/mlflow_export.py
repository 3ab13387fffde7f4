"""Logging a run folder to the MLflow store that MLflow's own variables name."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from recoeval.core.errors import (
    DEBUG_VARIABLE,
    IncompleteError,
    InputError,
    RecoevalError,
    missing_extra,
)
from recoeval.core.files import locked
from recoeval.core.progress import stage
from recoeval.core.temporary import temporary_folder
from recoeval.records.outcome import Summary
from recoeval.records.run_files import MARKDOWN, PAGE
from recoeval.render.blocks import Paragraph, counted, printable
from recoeval.render.markdown import markdown
from recoeval.render.mlflow_runs import TrackedRun, tracked_run
from recoeval.render.page import footer, page
from recoeval.render.web.document import plain_page, summary_page
from recoeval.runner.stored_summary import read_summary

_KEY_TAG, _PARENT_TAG = "recoeval.key", "mlflow.parentRunId"
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_REDACTED = "This page has no ids, titles or text, because output.redact is on."


@stage("exporting to MLflow")
def export_to_mlflow(folder: Path, *, unredacted: bool) -> str:
    """Returns what happened, in a sentence."""
    summary = _summary_of(folder)
    # A second export of this folder waits, and then finds the first one's runs.
    with locked(summary.folder):
        redact = not unredacted and any(job.label.redact for job in summary.jobs)
        run = tracked_run(summary, _pages(summary, redact), redact=redact)
        with _connected() as store:
            run_id = store.log(run)
    nested = f", with {counted(len(run.children), 'nested run')}" if run.children else ""
    verb = "Logged" if store.has_written else "Already logged"
    return printable(f"{verb} {run.name} as the MLflow run {run_id}{nested}.")


def _summary_of(folder: Path) -> Summary:
    """For a job of a sweep, that is the job's alone."""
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
    blocks, closing = page(summary, public=True), footer(summary)
    if redact:
        html = plain_page([*blocks, Paragraph(_REDACTED, "quiet"), *closing])
    else:
        stored = summary.folder / PAGE
        html = stored.read_bytes() if stored.exists() else summary_page(summary)
    return {PAGE: html, MARKDOWN: markdown(blocks, closing).encode()}


class _Store:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._experiment = _experiment_id(client)
        self.has_written = False

    def log(self, run: TrackedRun, parent: str | None = None) -> str:
        """A run is ended last, so one that is still running was cut off, and gets completed."""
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

    def _fill(self, run_id: str, run: TrackedRun, present: Any) -> None:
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
