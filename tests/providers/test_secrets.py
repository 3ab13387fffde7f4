import json

import pytest

from recoeval.model import secrets
from recoeval.providers import options
from tests.providers.conftest import PICK

KEY = "sk-test-0123456789abcdefghij"
HELLO = [{"role": "user", "content": "Hello"}]
REPLAY = ["provider=replay", "provider.cassette=calls.jsonl"]


def replaying(folder):
    secrets.forget_secrets()
    return options.ReplayProviderSettings(type="replay", cassette=folder / "calls.jsonl").open(
        folder
    )


@pytest.mark.parametrize(
    ("variable", "setting"),
    [("llama3.2:3b", "provider.model"), ("medium", "provider.options.reasoning_effort")],
)
def test_a_setting_from_the_environment_is_found_by_a_plain_replay(
    cli, server, monkeypatch, variable, setting
):
    monkeypatch.setenv("VALUE", variable)
    server.chat = lambda body: PICK | {"description": f"{PICK['description']} By {variable}."}
    job = [part for part in server.live(max_calls=1) if not part.startswith(setting)]
    live = cli("case=duo", *job, setting + "=${oc.env:VALUE}")
    monkeypatch.delenv("VALUE")
    secrets.forget_secrets()
    again = cli("case=duo", *REPLAY)
    assert again.json["fingerprints"]["system"] == live.json["fingerprints"]["system"]
    assert again.measures == live.measures
    assert f"By {variable}." in again.queries[0]["text"]


@pytest.mark.parametrize(
    "key", ["ollama", "EMPTY", "lm-studio", "not-needed", "sk-no-key-required"]
)
def test_a_placeholder_key_garbles_nothing(cli, server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.chat = lambda body: PICK | {"description": f"{PICK['description']} Ask {key}."}
    run = cli("case=duo", *server.live(max_calls=1))
    assert server.requests[0].headers["Authorization"] == f"Bearer {key}"
    assert f"Ask {key}." in run.queries[0]["text"]
    assert "hidden" not in (cli.home / "calls.jsonl").read_text()


def test_a_reply_that_repeats_the_key_is_measured_whole_and_recorded_without_it(
    server, live, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    said = f"[hidden] é {KEY}, again {KEY}."
    server.chat = lambda body: said
    assert live().chat(HELLO) == replaying(tmp_path).chat(HELLO) == said
    assert KEY[:12] not in (tmp_path / "calls.jsonl").read_text()
    monkeypatch.delenv("OPENAI_API_KEY")
    keyless = replaying(tmp_path)
    assert keyless.chat(HELLO) == said.replace(KEY, "[hidden]")
    assert "repeated a secret" in keyless.observations()[1]


@pytest.mark.parametrize(
    ("setting", "variable"),
    [("model", "OPENAI_API_KEY"), ("options.user", "OTHER"), ("options.password", "WORD")],
)
def test_a_secret_among_the_settings_stays_out_of_the_cassette(
    cli, server, monkeypatch, setting, variable
):
    values = {"OPENAI_API_KEY": KEY, "OTHER": KEY[::-1], "WORD": "swordfish"}
    monkeypatch.setenv(variable, values[variable])
    given = {setting: f"${{oc.env:{variable}}}"}
    cli("case=duo", *server.live(max_calls=1, **given))
    assert values[variable] not in (cli.home / "calls.jsonl").read_text()
    assert "the cassette hides provider." in cli("case=duo", *REPLAY, code=2).err
    cli("case=duo", *REPLAY, f"provider.{setting}={given[setting]}")


def test_a_secret_is_hidden_as_json_and_urls_spell_it():
    secrets.remember('pass "wörd"\n')
    assert secrets.hide(json.dumps('a pass "wörd"')) == '"a [hidden]"'
    assert secrets.hide("?p=pass%20%22w%C3%B6rd%22") == "?p=[hidden]"
