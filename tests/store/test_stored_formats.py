"""What format 1 stored must open in every later version. Never edit or renew `tests/stored/`."""

import shutil

import pytest

from recoeval.store.job_folder import read_job
from tests.support import ROOT


@pytest.fixture
def stored(cli):
    shutil.copytree(ROOT / "tests" / "stored" / "format-1", cli.home, dirs_exist_ok=True)
    return cli


def test_baselines_still_gate_exactly(stored):
    jobs = stored("experiment=stored", "drift=gate").json["jobs"]
    assert [job["verdict"]["status"] for job in jobs] == ["unchanged"] * 3
    assert [job["verdict"]["comparison"]["churn"]["lists_changed"] for job in jobs] == [0] * 3


def test_a_run_folder_is_read_compared_and_accepted(stored):
    results = read_job(stored.home / "run")
    assert results.responses.items.row(0) == ["72", "73", "74", "75", "76"]
    assert results.systems.keys() == {"system", *results.report.references}
    measures = f"measures=[{','.join(results.report.definitions)}]"
    today = stored("case=narrow_era", measures)
    assert stored("diff", "run", today.folder).json["status"] == "unchanged"
    stored("accept", "run")
    stored("case=narrow_era", measures, "drift=gate")


def test_a_cassette_replays_to_the_known_fingerprints(stored):
    report = stored(
        *("case=qrels", "case.path=qrels.txt", "measures=[mrr]"),
        *("strategy=python", "strategy.target=asks_model:Asker"),
        *("provider=replay", "provider.cassette=calls.jsonl"),
    ).json
    assert report["system"]["measures"]["mrr"] == pytest.approx(1 / 6)
    assert report["fingerprints"] == {
        "inputs": "23bde17784b998cd46eea2f3351a9f2239815f3efe0593a5168ea5a1fadbc95b",
        "measures": "d166544e034fdb0f7fcf80bcc83258bec4e34a4f44e34a46921aa9f33f484377",
        "system": "5329927c89639e44cba9717f870f56d6ae2eacfafdca19b3e67462a9e340a662",
        "results": "b16727ccb5daf0bc43a3e12722d38de0d7a08e24ccbaa9f6554507ca1bc32660",
    }


def test_a_review_is_tallied_and_its_scripted_answers_are_no_persons(stored):
    (review,) = stored("review", "run", "--tally").json["tally"]["reviews"]
    assert review["people"] is None
    assert review["automation"]["preferences"]["all"]["ties"] == 1
