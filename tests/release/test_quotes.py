import json

from tests.measures.test_passages import JOB, write_case
from tests.release.running import commands


def test_a_baseline_of_a_release_stays_comparable(cli, release):
    write_case(cli, "get 28 days")
    old, _ = commands(release, cli.home, list(JOB), ["accept"])
    run = cli(*JOB, "drift=gate")
    assert run.json["fingerprints"]["inputs"] == json.loads(old)["fingerprints"]["inputs"]
    assert (run.verdict["status"], run.verdict["config_diff"]) == ("unchanged", [])
    assert run.measures["quote_recall@5"] == 1
