import pytest

from tests.release.running import commands
from tests.store.test_redaction import JOB, write_log


@pytest.mark.parametrize("key", ["", "a key"])
def test_a_redacted_baseline_gives_the_comparison_that_the_runs_give(
    cli, release, monkeypatch, key
):
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", key)
    write_log(cli)
    commands(release, cli.home, [*JOB, "output.dir=before"], ["accept", "before"])
    assert cli(*JOB, "drift=gate").verdict["status"] == "unchanged"
    after = cli(*JOB, "drift=gate", "retriever=item_knn", "output.dir=after", code=None).verdict
    assert 0 < after["comparison"]["churn"]["items_replaced"] < 1
    assert after["comparison"] == cli("diff", "before", "after").json["comparison"]
    if release.name != "0.1.0":
        write_log(cli, 180)
        grown = cli(*JOB, "drift=gate", "drift.queries=shared", "drift.allow=[corpus]", code=None)
        assert grown.verdict["queries"]["shared"] == 165
