"""Each known layout's sample, through the real command."""

import csv
import gzip
import io
import json
from functools import reduce
from pathlib import Path

import polars as pl
import pytest
import yaml

import recoeval
from recoeval.io.layouts import IMPRESSIONS, ITEMS, JUDGMENTS, LAYOUTS, LOG, QUESTIONS, TRACES

SAMPLES = yaml.safe_load(Path(__file__).with_name("layouts.yaml").read_text())
BY_NAME = {layout.name: layout for layout in LAYOUTS}
FILES = {
    "run.csv": "query,item,score\n1,b,2\n1,a,1\n2,c,2\n2,d,1\n",
    "docs/kites.txt": "Red kites nest in oak trees.",
    "docs/ferry.txt": "The ferry leaves at noon.",
    "answers.json": '{"1": "oak", "2": "oak"}',
}
LAST = ["case=interactions", "case.split=leave_last", "retriever=popular"]
JOBS = {
    JUDGMENTS: ["case=qrels", "case.path=file", "retriever.path=run.csv", "measures=[mrr,cg@2]"],
    LOG: [*LAST, "case.path=file", "measures=[recall@1]"],
    ITEMS: [
        *(*LAST, "case.path=log", "case.items=file", "measures=[recall@1]"),
        "case.constraints=[{field:genres,exclude:[Drama]}]",
    ],
    IMPRESSIONS: ["case=impressions", "case.path=file", "measures=[expected_clicks@1]"],
    QUESTIONS: ["case=qa", "case.path=file", "case.corpus=docs", "measures=[recall@1]"],
    TRACES: ["case=traces", "case.path=file", "measures=[answer_rate,context_words]"],
}


def run(cli, name, *overrides, content=None, code=0):
    sample = SAMPLES[name]
    for path, text in (FILES | {"log": sample.get("log", "")}).items():
        cli.write(path, text)
    content = sample["file"] if content is None else content
    (cli.home / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    job = JOBS[sample.get("kind", BY_NAME[name].kinds[0])]
    return cli(*job, *sample.get("job", ()), *overrides, "drift=none", code=code)


def check(result, name):
    expected = SAMPLES[name]["expect"]
    found = {path: reduce(dict.get, path.split("."), result.json) for path in expected}
    assert found == pytest.approx(expected)
    if "system.measures.context_words" in expected:
        texts = [one["text"] for line in result.queries for one in line["evidence"]["passages"]]
        assert sorted(texts) == ["At noon", "Kites nest in oaks"]
    assert any(name in text for text in result.json["observations"] if "The layout of" in text)


@pytest.mark.parametrize("name", sorted({*BY_NAME, *SAMPLES}))
def test_every_layout_has_a_sample_that_gives_its_value_and_is_named(cli, name):
    assert name in SAMPLES, "add a sample to tests/io/layouts.yaml"
    check(run(cli, name), name)


@pytest.mark.parametrize("name", ["WANDS", "RankLib", "MIND behaviors", "Phoenix spans"])
def test_a_layout_is_known_when_packed_and_saved_on_windows(cli, name):
    saved = SAMPLES[name]["file"].replace("\n", "\r\n").encode("utf-8-sig")
    check(run(cli, name, content=gzip.compress(saved)), name)


@pytest.mark.parametrize("name", ["ESCI", "OTTO sessions", "Phoenix spans", "FinanceBench"])
def test_a_layout_is_known_in_parquet(cli, name):
    text, saved = SAMPLES[name]["file"], io.BytesIO()
    (pl.read_ndjson if text[0] == "{" else pl.read_csv)(text.encode()).write_parquet(saved)
    check(run(cli, name, content=saved.getvalue()), name)


@pytest.mark.parametrize("name", ["LangSmith runs", "Langfuse observations", "Langfuse data set"])
def test_a_layout_is_known_in_csv_with_json_in_its_cells(cli, name):
    rows, saved = [json.loads(line) for line in SAMPLES[name]["file"].splitlines()], io.StringIO()
    cells = [[json.dumps(v) if isinstance(v, dict) else v for v in row.values()] for row in rows]
    csv.writer(saved).writerows([rows[0], *cells])
    check(run(cli, name, content=saved.getvalue()), name)


def test_a_layout_is_known_under_other_spellings_of_its_names(cli):
    content = SAMPLES["WANDS"]["file"].replace("product_id\tlabel", "Product ID\tLabel")
    check(run(cli, "WANDS", content=content), "WANDS")


def test_a_layout_is_known_in_memory():
    ranked = {"1": ["b", "a"], "2": ["c"]}
    frame = pl.read_csv(SAMPLES["ESCI"]["file"].encode())
    for judgments in (
        frame,
        frame.to_dicts(),
        json.loads(SAMPLES["OpenSearch stored judgments"]["file"]),
    ):
        assert recoeval.evaluate(judgments, ranked, "mrr")["mrr"] == 0.75


def test_a_layout_leaves_no_trace_in_the_fingerprints(cli):
    plain = run(cli, "WANDS", content="1 0 a 2\n1 0 b 0\n2 0 c 1\n").json
    assert not any("The layout of" in text for text in plain["observations"])
    for name in ("WANDS", "RankLib", "OpenSearch stored judgments"):
        assert run(cli, name).json["fingerprints"] == plain["fingerprints"]


@pytest.mark.parametrize(
    ("name", "settings", "path", "expected"),
    [
        ("WANDS", ["case.grades={partial:0}"], "system.measures.mrr", 0.25),
        ("ESCI", ["case.columns.grade=large_version"], "system.measures.mrr", 1),
        ("Amazon ratings of 2018", ["case.columns.user=1", "case.min_rating=5"], "case.queries", 1),
        ("Goodreads", ["case.columns.time=date_updated"], "case.audit.test_items", 1),
        ("MIND behaviors", ["case.columns.item=history"], "case.queries", 1),
        ("Langfuse traces", ["case.columns.answer=name"], "system.measures.answer_rate", 1),
    ],
)
def test_the_users_settings_overrule_a_layout(cli, name, settings, path, expected):
    assert reduce(dict.get, path.split("."), run(cli, name, *settings).json) == expected


def test_langfuses_latency_is_in_seconds_unless_the_user_says_otherwise(cli):
    limit = "require.max={latency_p50_ms:89000}"
    run(cli, "Langfuse traces", limit, code=1)
    run(cli, "Langfuse traces", limit, "case.latency_unit=ms")


@pytest.mark.parametrize(
    ("answered", "unanswered"),
    [
        ([{"role": "assistant", "content": "Oaks"}], [{"role": "assistant", "content": ""}]),
        (
            {"messages": [{"type": "ai", "content": "Oaks"}]},
            {"messages": [{"type": "human", "content": "Where?"}]},
        ),
        ({"answer": "Oaks", "text": "Done"}, {"answer": None, "text": "Failed"}),
        ("Oaks", {"answer": ""}),
    ],
)
def test_an_empty_answer_stays_empty_in_any_wrapping_and_on_any_line(cli, answered, unanswered):
    outputs = [
        o if isinstance(o, str) else json.dumps(o) for o in [answered] * 30 + [unanswered] * 10
    ]
    content = "\n".join(json.dumps({"input": "Where?", "output": output}) for output in outputs)
    result = run(cli, "Langfuse input and output", "measures=[answer_rate]", content=content)
    assert result.measures == {"answer_rate": 0.75}


@pytest.mark.parametrize("other", ['{"said": ""}', "Plain text"])
def test_an_output_of_unknown_keys_is_never_scored_as_text(cli, other):
    name = "Langfuse input and output"
    rows = [{"input": "Where?", "output": '{"said": "Oaks"}'}, {"input": "When?", "output": other}]
    content, job = "\n".join(map(json.dumps, rows)), ["measures=[answer_rate]"]
    fix = "case.columns.answer=output.said"
    assert fix in run(cli, name, *job, content=content, code=2).err
    if other != "Plain text":
        assert run(cli, name, *job, fix, content=content).measures == {"answer_rate": 0.5}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("RankLib", "2 qid:1 # a\n\n1 query 2 # c\n", "file, line 3"),
        ("RankLib", "2 qid:1 1:0.5\n1 qid:2 1:0.7\n", "the item is missing"),
        ("MIND behaviors", "1\tU1\t11/15/2019 9:00:00 AM\tN1\tN2 N3\n", "fits no layout"),
        (
            "Langfuse observations",
            SAMPLES["Langfuse observations"]["file"].replace('Id": "a"', 'Id": null'),
            "two spans without a parent",
        ),
    ],
)
def test_a_file_that_breaks_its_layout_is_refused(cli, name, content, message):
    assert message in run(cli, name, content=content, code=2).err
