"""A release's baseline may hold a key, which must be neither shown nor counted as a change."""

import pytest

from tests.model.test_hidden_secrets import KEY, NEEDS_IT, OTHER, judgments, typed  # noqa: F401
from tests.release.running import commands
from tests.support import commit_all


@pytest.mark.parametrize("key", [KEY, "${oc.env:SEARCH_KEY}"])
def test_a_baseline_with_a_key_is_unchanged_under_another(cli, release, monkeypatch, key):
    monkeypatch.setenv("SEARCH_KEY", KEY)
    cli.write("mine.py", NEEDS_IT)
    commands(release, cli.home, [*typed(key), "drift=none"], ["accept"])
    commit_all(cli.home)
    monkeypatch.setenv("SEARCH_KEY", OTHER)
    gate = cli(*typed(key.replace(KEY, OTHER)), "drift=gate", "output.dir=again")
    assert gate.verdict["status"] == "unchanged" and not gate.verdict["config_diff"]
    assert "Changed in settings" not in gate.read("verdict.json")
    shown = [gate, cli("history"), cli("accept"), cli("diff", "HEAD", code=None)]
    files = [*cli.home.glob("again/*"), *cli.home.glob("experiments/baselines/**/*.json")]
    texts = [*(own.out + own.err for own in shown), *(path.read_text() for path in files)]
    assert not any(secret in text for secret in (KEY, OTHER) for text in texts)
