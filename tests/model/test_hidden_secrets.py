"""Secrets reach no file and no stream, and settings that only look like one stay visible."""

import json
import lzma
import sys

import pytest

import recoeval
from recoeval.model.errors import RecoevalError
from recoeval.model.secrets import HiddenStream, hide, hide_settings, remember
from tests.support import accepted, commit_all

KEY, OTHER = "zq7Xk29fLw8Rt5", "mv3Bn61hYc4Ps0"
JOB = ["case=qrels", "case.path=qrels.txt", "measures=[mrr]"]
MINE = [*JOB, "retriever=python", "retriever.target=mine:retrieve"]
QUOTES_IT = """
import logging, os, subprocess, sys
{setup}
def retrieve(query, depth):
    secret = {secret}
    print("calling with", secret)
    logging.getLogger("recoeval.mine").warning("refused %s", secret)
    if query.id == "q0":
        subprocess.run(["echo", secret])
        raise PermissionError(f"{{'long ' * 76}}{{secret}} was refused {{'long ' * 70}}")
    return {{"items": ["hit"], "text": f"said {{secret}}", "evidence": {{"sent": [secret]}}}}
"""
NEEDS_IT = f"""
def retrieve(query, depth, api_key, db, rank=1, **others):
    assert api_key in ({KEY!r}, {OTHER!r}) and f":{{api_key}}@" in db["url"]
    misses = rank - 1 + 3 * db["url"].endswith("stale")
    return [*(f"miss{{n}}" for n in range(misses)), "hit"]
"""


@pytest.fixture(autouse=True)
def judgments(cli):
    cli.write("qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(40)))


def typed(key, database="fresh"):
    url = f"retriever.params.db.url='postgresql://ann:{key}@db/{database}'"
    return [*MINE, f"retriever.params.api_key={key}", url]


def leaks(cli, *outcomes, secrets=(KEY, OTHER)):
    """Name each stream, written file and file name that has the start of a secret."""
    texts = {f"streams {n}": (own.out + own.err).encode() for n, own in enumerate(outcomes)}
    for path in [*cli.home.glob("outputs/**/*"), *cli.home.glob("experiments/baselines/**/*")]:
        content = path.read_bytes() if path.is_file() else b""
        texts[path] = bytes(path) + (lzma.decompress(content) if path.suffix == ".xz" else content)
    return [name for name, text in texts.items() if any(s[:8].encode() in text for s in secrets)]


@pytest.mark.parametrize(
    ("variables", "setup", "secret"),
    [
        ({"SEARCH_KEY": KEY}, "", "os.environ['SEARCH_KEY']"),
        ({}, f"os.environ['MYSQL_PWD'] = {KEY!r}", "os.environ['MYSQL_PWD']"),
        ({"DATABASE_URL": f"mysql://ann:{KEY}@db/x"}, "", "os.environ['DATABASE_URL'][12:-5]"),
        ({}, "", f"'redis://:{KEY}@cache:6379 Server=db;Pwd={OTHER};'"),
    ],
)
def test_a_secret_that_a_plugin_quotes_is_hidden_everywhere(cli, variables, setup, secret):
    cli.write("mine.py", QUOTES_IT.format(setup=setup, secret=secret))
    run = cli.process(*MINE, env=variables, code=None)
    assert "PermissionError" in run.read("junit.xml") and "calling with" in run.err
    assert run.measures["mrr"] == 39 / 40 and "[hidden]" in run.queries[1]["text"]
    assert leaks(cli, run, cli("export", "--format", "jsonl")) == []


def test_a_command_may_write_a_secret_to_its_standard_error_in_pieces(cli):
    program = """
        import os, sys
        for line in sys.stdin:
            for letter in f"using {os.environ['SEARCH_TOKEN']}\\n":
                print(letter, end="", file=sys.stderr, flush=True)
            print('{"items": ["hit"]}', flush=True)
        """
    cli.write("search.py", program)
    argv = f"retriever.argv=[{sys.executable},search.py,--api-key,{OTHER}]"
    run = cli.process(*JOB, "retriever=command", argv, env={"SEARCH_TOKEN": KEY})
    assert run.err.count("using [hidden]\n") == 40 and leaks(cli, run) == []


def test_a_failure_at_import_hides_the_secret_also_from_the_api(cli, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", KEY)
    cli.write("mine.py", "import os\nraise OSError(os.environ['SEARCH_KEY'])")
    run = cli.process(*MINE, env={"RECOEVAL_DEBUG": "1"}, code=2)
    with pytest.raises(RecoevalError, match=r"OSError: \[hidden\]") as raised:
        recoeval.run(*MINE)
    assert leaks(cli, run) == [] and KEY not in repr(raised.value)


def test_a_typed_key_is_not_stored_and_another_is_no_change(cli):
    cli.write("mine.py", NEEDS_IT)
    first, acceptance = cli(*typed(KEY), "drift=none"), cli("accept")
    second = cli(*typed(OTHER), "drift=gate")
    assert second.json["fingerprints"] == first.json["fingerprints"]
    assert second.verdict["status"] == "unchanged" and not second.verdict["config_diff"]
    assert "postgresql://ann:[hidden]@db/fresh" in second.read("config.yaml")
    sweep = cli("-m", *typed(KEY), "retriever.params.rank=1,2", "output.compact=true")
    assert leaks(cli, first, acceptance, second, sweep, cli(*typed(KEY), "--cfg", "job")) == []


def test_a_sweep_over_keys_runs_each_and_names_none(cli):
    cli.write("mine.py", "def retrieve(query, depth, token):\n    return ['hit'][: token < 'z']")
    sweep = cli("-m", *MINE, f"retriever.params.token={KEY},{OTHER}", code=None)
    assert len(list(sweep.folder.glob("*/report.json"))) == 2 and leaks(cli, sweep) == []


def test_blame_undoes_a_setting_with_todays_password(cli):
    cli.write("mine.py", NEEDS_IT)
    accepted(cli, *typed(KEY))
    blamed = cli("blame", *typed(OTHER, "stale"), "retriever.params.unused=1", code=None)
    assert [cause["changes"] for cause in blamed.json["causes"]] == [["retriever.params.db.url"]]
    assert leaks(cli, blamed) == []


def test_a_search_stores_no_typed_key(cli):
    cli.write("mine.py", NEEDS_IT)
    tuned = cli("tune", *typed(KEY), "retriever.params.rank=1,2")
    assert "${oc.env:RECOEVAL_RETRIEVER_PARAMS_API_KEY}" in tuned.read("experiments/tuned.yaml")
    assert leaks(cli, tuned) == []


def test_a_diff_of_revisions_shows_no_key(cli):
    experiment = """
        defaults: [{override /case: qrels}, {override /retriever: python}]
        case: {path: qrels.txt}
        retriever: {target: "mine:retrieve", params: {api_key: %s, sort_key: %s}}
        """
    cli.write("experiments/one.yaml", experiment % (KEY, "price"))
    commit_all(cli.home)
    cli.write("experiments/one.yaml", experiment % (OTHER, "rating"))
    shown = cli("diff", "HEAD", code=None)
    assert "rating" in shown.out and "api_key" not in shown.out and leaks(cli, shown) == []


@pytest.mark.parametrize(
    "argument",
    ["retriever.params.api_key=%s(", "retriever.params={api_key: %s", "retriever.parms.api_key=%s"],
)
def test_a_mistyped_argument_is_refused_without_its_secret(cli, argument):
    assert leaks(cli, cli(*MINE, argument % KEY, code=2)) == []


def test_a_password_that_is_also_an_id_a_number_or_a_word_breaks_nothing(cli, monkeypatch):
    cli.write("qrels.txt", "123456 0 complete 1\n123456 0 doc-00000042 1")
    cli.write("run.txt", "123456 Q0 complete 1 0.123456 r\n123456 Q0 doc-00000042 2 0.1 r")
    plain = cli(*JOB, "retriever.path=run.txt", "drift=none")
    for name, value in {"A_PASS": "123456", "B_PASS": "complete", "C_KEY": "doc-00000042"}.items():
        monkeypatch.setenv(name, value)
    again = cli(*JOB, "retriever.path=run.txt", "drift=none")
    assert (again.json, again.queries) == (plain.json, plain.queries)


@pytest.mark.parametrize(
    "name",
    [
        "SEARCH_KEY",
        "HF_TOKEN",
        "PGPASSWORD",
        "DB_PASS",
        "MYSQL_PWD",
        "APIKEY",
        "my_secret",
        "SERVICE_CREDENTIALS",
        "BASIC_AUTH",
        "SENTRY_DSN",
        "AWS_SECRET_ACCESS_KEY",
        "SECRET_KEY_BASE",
        "API_KEY_2",
        "GITHUB_PAT",
    ],
)
def test_variables_with_a_secrets_name(monkeypatch, name):
    monkeypatch.setenv(name, "swordfish")
    assert hide("got swordfish") == "got [hidden]"


@pytest.mark.parametrize(
    "name",
    [
        "PWD",
        "OLDPWD",
        "SSH_AUTH_SOCK",
        "TOKENIZERS_PARALLELISM",
        "MAX_TOKENS",
        "SORT_KEY",
        "KEYWORDS",
        "API_KEY_ENV",
        "GIT_AUTHOR_NAME",
        "GIT_ASKPASS",
        "MONKEY",
        "BYPASS",
        "TOKEN_FILE",
        "GIT_CONFIG_KEY_0",
    ],
)
def test_variables_that_are_no_secret(monkeypatch, name):
    monkeypatch.setenv(name, "some-value-42")
    assert hide("got some-value-42") == "got some-value-42"


@pytest.mark.parametrize(
    "params",
    [
        {"apiKey": "@"},
        {"search_key": "@"},
        {"hosts": [{"name": "a", "password": "@"}]},
        {"auth": ["ann", "@"]},
        {"credentials": {"value": "@"}},
        {"headers": {"X-Shop-Key": "@", "Authorization": "Bearer @"}},
        {"headers": ["Authorization: Bearer @"]},
        {"headers": [["X-Api-Key", "@"]]},
        {"headers": [{"name": "Cookie", "value": "@"}]},
        {"url": "https://shop/search?n=3&access_token=@&x=1"},
        {"dsn": "host=db password=@ dbname=shop"},
        {"dsn": "ann:@%tcp(db)/shop"},
        {"db": "postgresql://ann:a/b#@%db/shop"},
        {"db": "postgresql://ann:@%${oc.env:HOST}/shop"},
        {"repository": "https://@%git/shop"},
        {"api_key": "${oc.env:UNSET,@}"},
        {"command": "search --token @ -n 3"},
        {"json": '{"client_secret": "@"}'},
    ],
    ids=json.dumps,
)
def test_settings_that_hold_a_secret(params):
    def stored(key):
        text = json.dumps(params).replace("@", key).replace("%", "@")
        return hide_settings(json.loads(text), "retriever.params")

    assert stored(KEY) == stored(OTHER) and KEY not in json.dumps(stored(KEY))


def test_settings_that_are_no_secret():
    params = {
        "max_tokens": 200000,
        "tokenizer": "bert-base-uncased",
        "sort_key": "price-2024",
        "primary_key": "item_id",
        "boost_key": "title_v2",
        "model_key": "all-MiniLM-L6-v2",
        "keywords": ["red-shoes-42"],
        "api_key_env": "SEARCH_KEY",
        "api_key": "${oc.env:SEARCH_KEY}",
        "eos_token": "<|endoftext|>",
        "token_pattern": r"(?u)\b\w\w+\b",
        "first_pass": "bm25-tuned",
        "use_auth": True,
        "key": 0.5,
        "author": "ann-1984",
        "filter": {"key": "release-year", "match": {"value": 1999}},
        "credentials": "keys/account.json",
        "url": "http://shop:8000/a@b?keyword=x&sort_key=y",
        "db": "postgresql://${oc.env:USER}:${oc.env:WORD}@db/shop",
        "prompt": "Secret: be brief, and keep the key points.",
    }
    assert hide_settings(params, "retriever.params") == params


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_stream_hides_what_arrives_in_pieces(capsys, size):
    remember("wörd with 1 space")
    data, stream = b"a w\xc3\xb6rd with 1 space at db://ann:pw@db, w", HiddenStream()
    for start in range(0, len(data) + size, size):
        stream.relay(data[start : start + size])
    assert capsys.readouterr().err == "a [hidden] at db://ann:[hidden]@db, w"


def test_one_secret_does_not_uncover_another(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "password")
    assert hide("host=db password=tiger") == "host=db [hidden]=[hidden]"
