"""Each export is read back with MLflow's own client, from a SQLite store."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recoeval.commands.mlflow_export import mlflow_names
from tests.commands.history.past import commit
from tests.report.runs import regression
from tests.support import one_hit_job

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("mlflow") is None, reason="needs the mlflow extra"
)
EXPORT = ("export", "--format", "mlflow")


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            patch.delenv(name)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"


class Store:
    def __init__(self, experiment):
        from mlflow import MlflowClient

        self.client, self.experiment = MlflowClient(), experiment

    def runs(self):
        found = self.client.get_experiment_by_name(self.experiment)
        return self.client.search_runs([found.experiment_id])

    def files(self, run):
        folder = Path(self.client.download_artifacts(run.info.run_id, ""))
        return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def store(cli, uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", cli.home.name)
    return Store(cli.home.name)


@pytest.mark.slow
def test_a_run_reads_back_and_is_logged_once(cli, store, monkeypatch):
    head = commit(cli.home)
    ran = cli(*one_hit_job(cli, [1, 2]), f"drift.name={'n' * 7000}")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    assert cli(*EXPORT).out.startswith("Logged")
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    shutil.copytree(ran.folder, "moved")
    assert cli(*EXPORT, "moved").out.startswith("Already logged")
    (run,) = store.runs()
    assert run.info.status == "FINISHED" and run.data.metrics["mrr"] == 0.75
    assert run.data.metrics["ndcg_at_10"] == ran.measures["ndcg@10"]
    assert run.data.params["retriever.path"] == "run.txt" and run.data.params["seed"] == "7"
    assert run.data.tags["mlflow.source.git.commit"] == head
    for name, value in ran.json["fingerprints"].items():
        assert run.data.tags[f"recoeval.fingerprint.{name}"] == value
    files = store.files(run)
    assert files["summary.html"] == ran.read("summary.html")
    assert "(cut; hash" in run.data.params["drift.name"]
    assert json.loads(files["settings.json"])["drift.name"] == "n" * 7000


@pytest.mark.parametrize("step", ["log_batch", "log_artifacts", "set_terminated"])
def test_a_sweep_is_nested_and_an_export_that_was_cut_off_is_completed(cli, store, step):
    cli("-m", *one_hit_job(cli, [1, 2]), "measures=[mrr]", "case.limit=1,3")

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(store.client), step, interrupt)
        cli(*EXPORT, code=3)
    last = cli(*EXPORT)
    assert "Already" in cli(*EXPORT, next(last.folder.glob("001-*"))).out
    runs = {run.data.params.get("case.limit"): run for run in store.runs()}
    assert [run.info.status for run in store.runs()] == ["FINISHED"] * 3
    for limit, mrr in (("1", 0.5), ("3", 0.75)):
        assert runs[limit].data.tags["mlflow.parentRunId"] == runs[None].info.run_id
        logged = store.client.get_metric_history(runs[limit].info.run_id, "mrr")
        assert [metric.value for metric in logged] == [mrr]
    assert "summary.html" in store.files(runs[None])


def test_a_failed_gate_is_a_failed_run_and_redacted_ids_stay_here(cli, store):
    regression(cli, "output.redact=true", "drift=gate", code=1)
    cli(*EXPORT)
    (run,) = store.runs()
    assert run.info.status == "FAILED" and run.data.tags["recoeval.verdict"] == "regressed"
    sent = store.files(run)
    assert "group=cold" in sent["summary.html"]
    assert not any(word in text for word in ("good7", ">q7<", " q7 ") for text in sent.values())
    store.client.delete_run(run.info.run_id)
    cli(*EXPORT, "--unredacted")
    assert "good7" in store.files(store.runs()[0])["summary.html"]


def test_ids_in_a_redacted_runs_settings_are_hashed(cli, store):
    cli("case=dense", "output.redact=true", "case.seed_items=['7']")
    cli(*EXPORT)
    (run,) = store.runs()
    assert '"7"' not in run.data.params["case.seed_items"] + store.files(run)["settings.json"]


@settings(max_examples=30)
@given(st.sets(st.text("aA@_t10./:( é\n", max_size=5) | st.text(max_size=300), max_size=6))
def test_any_names_become_distinct_names_that_mlflow_takes(uri, names):
    from mlflow.utils.validation import _validate_metric_name

    names |= {"ndcg@10", "ndcg_at_10"}
    mapped = mlflow_names(names)
    assert len({key.casefold() for key in mapped.values()}) == len(names)
    for key in mapped.values():
        _validate_metric_name(key)
        assert len(key.encode()) <= 250


def test_a_bad_store_or_a_missing_extra_is_a_clear_error(cli, uri, monkeypatch):
    cli(*one_hit_job(cli, [1]))
    assert "writes no file" in cli(*EXPORT, "--to", "x", code=2).err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nothing://user:hunter22@store")
    refused = cli(*EXPORT, code=2).err
    assert "MLFLOW_TRACKING_URI" in refused and "hunter22" not in refused
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "'.[mlflow]'" in cli(*EXPORT, code=2).err
