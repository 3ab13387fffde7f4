"""What release 0.2.0 recorded and accepted with `provider.proxy=true`."""

import pytest

from tests.adapters.conftest import CASE, SHOP
from tests.adapters.test_spending import MINE, PLAIN, gpt, no_variables  # noqa: F401
from tests.release.running import commands

EMBEDDING = """
def target(query, candidates):
    ask("", "/embeddings", input=query.text)
    ask(query.text, max_tokens=50)
    return ask(query.text, max_tokens=50)
"""


@pytest.mark.parametrize("sent", ["big", "small"])
def test_it_replays_as_before_but_not_for_another_model(cli, release, gpt, sent):  # noqa: F811
    if release.name != "0.2.0":
        pytest.skip("only 0.2.0 had the proxy")
    cli.write("shop_case.py", CASE)
    cli.write("mine.py", PLAIN + EMBEDDING)
    job = *SHOP[:2], *MINE, "provider.proxy=true"
    commands(release, cli.home, [*job, *gpt.live(max_calls=15, model=sent)], ["accept"])
    gate = *job, "provider=replay", "provider.cassette=calls.jsonl", "drift=gate"
    verdict = cli(*gate).verdict
    assert verdict["status"] == "unchanged" and "system-differs" not in str(verdict)
    cli.write("mine.py", PLAIN + EMBEDDING.replace("max_tokens", "model='cheap', max_tokens"))
    assert "record it" in cli(*gate, code=1).read("summary.md").lower()
    assert gpt.calls == 15
