"""Any role can be named, by a column or by a path. The values are worked out by hand."""

import csv
import io
import json
import re
import shlex

import polars as pl
import pytest

from recoeval.config.overrides import parse_override

# The relevant item stands second for q1 and first for q2.
MRR = 0.75
QRELS = "query,item,grade\nq1,a,1\nq1,b,0\nq2,c,2\n"
RUN = "query,item,score\nq1,b,2\nq1,a,1\nq2,c,2\nq2,d,1\n"
HITS = [
    {"ask": {"no": "q1"}, "score": 5, "found": [{"ref": "b", "w": 2}, {"ref": "a", "w": 1}]},
    {"ask": {"no": "q2"}, "score": 5, "found": [{"ref": "c", "w": 2}, {"ref": "d", "w": 1}]},
]
REQUESTS = [
    {"id": "q1", "ratings": [{"_id": "a", "rating": 1}, {"_id": "b", "rating": 0}]},
    {"id": "q2", "ratings": [{"_id": "c", "rating": 2}]},
]
FORMATS = ("json", "jsonl", "csv", "tsv", "parquet", "text.jsonl")


def saved(cli, name, records, form):
    """Write records in a format. Those that cannot nest hold JSON as text."""
    path = f"{name}.{form}"
    flat = [
        {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in record.items()}
        for record in records
    ]
    if form == "parquet":
        pl.DataFrame(records).write_parquet(cli.home / path)
    elif form in ("csv", "tsv"):
        text = io.StringIO()
        writer = csv.DictWriter(text, flat[0], delimiter="," if form == "csv" else "\t")
        writer.writeheader()
        writer.writerows(flat)
        cli.write(path, text.getvalue())
    elif form == "json":
        cli.write(path, json.dumps(records, indent=1))
    else:
        cli.write(path, "\n".join(map(json.dumps, records if form == "jsonl" else flat)))
    return path


@pytest.fixture
def search(cli):
    cli.write("qrels.csv", QRELS)
    cli.write("run.csv", RUN)

    def run(settings, qrels="qrels.csv", run="run.csv"):
        system = f"retriever.path={run}"
        if "strategy." in settings:
            system = f"strategy=file strategy.path={run}"
        return cli(
            *shlex.split(f"case=qrels case.path={qrels} {system} measures=[mrr] {settings}"),
            code=None,
        )

    return run


def mrr(result):
    assert result.code == 0, result.err
    return result.json["system"]["measures"]["mrr"]


def named(section, **roles):
    return " ".join(f"{section}.columns.{role}={name}" for role, name in roles.items())


@pytest.mark.parametrize("section", ["retriever", "strategy"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_run_is_read_by_paths_from_any_format(cli, search, form, section):
    settings = named(section, query="ask.no", item="found[].ref", score="found[].w")
    assert mrr(search(settings, run=saved(cli, "hits", HITS, form))) == MRR


def test_scores_and_not_the_order_of_a_list_rank_a_run(cli, search):
    hits = [HITS[0], HITS[1] | {"found": [{"ref": "c", "w": 1}, {"ref": "d", "w": 2}]}]
    path = saved(cli, "hits", hits, "jsonl")
    ids = named("retriever", query="no", item="ref")
    assert mrr(search(f"{ids} {named('retriever', score='w', rank='none')}", run=path)) == 0.5
    assert mrr(search(f"{ids} retriever.columns.score=none", run=path)) == MRR


def test_a_hits_own_score_wins_over_that_of_its_record(cli, search):
    hits = [
        {"query": "q1", "score": 9, "hits": [{"ref": "a", "sim": 1}, {"ref": "b", "sim": 2}]},
        {"query": "q2", "score": 9, "hits": []},
    ]
    path = saved(cli, "hits", hits, "jsonl")
    assert mrr(search(named("retriever", item="hits[].ref", rank="none"), run=path)) == 0.25


def test_a_records_own_score_does_not_tie_its_list(cli, search):
    rows = [{"query": "q1", "items": ["a", "b"], "score": 0.9}]
    assert mrr(search("", run=saved(cli, "hits", rows, "jsonl"))) == 0.5


def test_a_path_to_distances_is_not_ranked_highest_first(cli, search):
    hits = [{"query": "q1", "hits": [{"id": "a", "distance": 1}, {"id": "b", "distance": 2}]}]
    settings = named("retriever", item="hits[].id", score="hits[].distance")
    result = search(settings, run=saved(cli, "hits", hits, "jsonl"))
    assert result.code == 2 and "retriever.order=distance" in result.err


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("x,y,z\nq1,b,2\nq1,a,1\nq2,c,2\n", {"query": "x", "item": "y", "score": "z"}),
        ("x,y,z\nq1,a,2\nq1,b,1\nq2,c,1\n", {"query": "x", "item": "y", "rank": "z"}),
        ("1 b q1\n2 a q1\n1 c q2\n", {"query": 3, "item": 2, "rank": 1}),
        ("q1 a 1\nq1 b 2\nq2 c 1\n", {"score": 3}),
        ("query,item,s,s\nq1,b,1,2\nq1,a,2,1\nq2,c,1,1\n", {"score": 4}),
    ],
)
def test_a_runs_columns_are_named_or_numbered(cli, search, text, roles):
    cli.write("odd.txt", text)
    assert mrr(search(named("retriever", **roles), run="odd.txt")) == MRR


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_a_column_with_the_very_name_wins_over_a_path(cli, search, form):
    rows = [
        {"query": query, "doc.id": item, "doc": {"id": "z" + item}, "my score": {"a-b": score}}
        for query, item, score in [("q1", "b", 2), ("q1", "a", 1), ("q2", "c", 1)]
    ]
    settings = "retriever.columns.item=doc.id 'retriever.columns.score=my score.a-b'"
    assert mrr(search(settings, run=saved(cli, "dots", rows, form))) == MRR


@pytest.mark.parametrize(
    "roles",
    [
        {"query": "requests[].id", "item": "requests[].ratings[]._id"},
        {"query": "requests[*].id", "item": "ratings[]._id", "grade": "rating"},
        {"item": "requests[].ratings[]._id"},
        {"item": "requests[].ratings"},
    ],
)
def test_records_under_a_wrapper_become_rows(cli, search, roles):
    whole = {"requests": [*REQUESTS, {"id": "q3", "ratings": []}], "metric": {"dcg": {"k": 3}}}
    cli.write("request.json", json.dumps(whole))
    assert mrr(search(named("case", **roles), "request.json")) == 0.5


@pytest.mark.parametrize(
    "roles",
    [{"item": "h", "score": "h[].s"}, {"score": "h[].s"}, {"item": "h[].id", "score": "w[]"}],
)
def test_values_in_a_list_stay_with_their_own_items(cli, search, roles):
    rows = [
        {"q": "q1", "h": [{"id": "a", "s": 1}, {"id": "b", "s": 2}], "w": [1, 2]},
        {"q": "q2", "h": [{"id": "c", "s": 1}], "w": [1]},
    ]
    settings = named("retriever", rank="none", **roles)
    assert mrr(search(settings, run=saved(cli, "hits", rows, "jsonl"))) == MRR


def test_paths_start_in_each_value_of_an_object_keyed_by_query(cli, search):
    replies = {
        query: {"hits": {"hits": [{"_id": "x", "_source": {"sku": item}} for item in items]}}
        for query, items in {"q1": "ba", "q2": "c"}.items()
    }
    cli.write("replies.json", json.dumps(replies))
    assert mrr(search("retriever.columns.item=hits.hits[]._source.sku", run="replies.json")) == MRR


def test_a_path_finds_its_column_below_a_title_and_in_any_letter_case(cli, search):
    path = saved(cli, "hits", HITS, "csv")
    header, rows = (cli.home / path).read_text().split("\n", 1)
    cli.write(path, f"Results of March\n\n{header.upper()}\n{rows}")
    assert mrr(search(named("retriever", query="ask.no", item="found[].ref"), run=path)) == MRR


def test_lists_side_by_side_must_be_equally_long(cli, search):
    rows = [{"query": "q1", "r": {"a": ["a", "b"], "s": [1, 2]}}]
    settings = named("retriever", item="r.a[]", score="r.s[]", rank="none")
    assert mrr(search(settings, run=saved(cli, "even", rows, "jsonl"))) == 0.25
    rows[0]["r"]["s"].pop()
    result = search(settings, run=saved(cli, "odd", rows, "jsonl"))
    assert result.code == 2 and "beside it" in result.err


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_a_mistyped_path_gets_the_nearest_one(cli, search, form):
    settings = named("retriever", query="ask.no", item="found[].rfe")
    result = search(settings, run=saved(cli, "hits", HITS, form))
    assert result.code == 2 and "did you mean found[].ref?" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "query,item,grade\nq1,a,Good\nq1,b,bad\nq2,c,very good\nq2,d,\n",
        "q1\t0\ta\tgood\nq1\t0\tb\tbad\nq2\t0\tc\t2\n",
        '{"q1": {"a": "good", "b": "bad"}, "q2": {"c": "very good", "d": null}}',
    ],
)
def test_words_become_grades(cli, search, text):
    cli.write("words.txt", text)
    refused = search("", "words.txt")
    assert refused.code == 2 and "case.grades={" in refused.err
    assert mrr(search("'case.grades={good:1,bad:0,very good:2}'", "words.txt")) == MRR


def test_an_empty_grade_is_unjudged_and_its_query_stays(cli, search):
    cli.write("gaps.csv", "query,item,grade\nq1,a,1\nq1,b,\nq2,c,\nq3,,\n")
    measures = search("measures=[mrr,judged@2]", "gaps.csv").json["system"]["measures"]
    assert measures == pytest.approx({"mrr": 0.5 / 3, "judged@2": 0.5 / 3})


def test_a_bare_list_beside_graded_ones_is_not_taken_for_unjudged(cli, search):
    cli.write("mixed.json", '{"q1": ["a"], "q2": {"c": 2}}')
    assert search("", "mixed.json").code == 2


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    "settings",
    [
        "case.columns.item=seen[].ware case.columns.time=seen[].ts case.columns.event=seen[].type",
        "case.columns.item=ware",
    ],
)
def test_a_list_of_events_becomes_the_rows_of_a_log(cli, form, settings):
    events = [
        (f"u{user}", f"i{(user + step) % 5}", 1709251200 + 86400 * step, ("view", "buy")[step % 2])
        for user in range(4)
        for step in range(4)
    ]
    cli.write(
        "flat.csv", "\n".join(["user,item,ts,type", *(",".join(map(str, e)) for e in events)])
    )
    nested = [
        {"user": u, "seen": [{"ware": i, "ts": t, "type": k} for v, i, t, k in events if v == u]}
        for u in dict.fromkeys(event[0] for event in events)
    ]
    job = (
        "case=interactions case.split=leave_last case.events=[buy] retriever=popular references=[]"
    )
    flat = cli(*job.split(), "case.path=flat.csv").json
    read = cli(*job.split(), f"case.path={saved(cli, 'log', nested, form)}", *settings.split())
    assert read.code == 0, read.err
    assert read.json["fingerprints"] == flat["fingerprints"]


TRACES = [
    {"in": {"q": "How long?"}, "answer": "x", "out": {"a": "21 days", "docs": [{"t": "21 days"}]}},
    {"in": {"q": "Who?"}, "answer": "x", "out": {"a": "", "docs": [{"t": "Staff"}, {"t": "do"}]}},
]


@pytest.mark.parametrize("form", FORMATS)
def test_traces_are_read_by_paths_from_any_format(cli, form):
    settings = named("case", question="in.q", answer="out.a", contexts="out.docs[].t").split()
    path = f"case.path={saved(cli, 'traces', TRACES, form)}"
    result = cli("case=traces", path, "measures=[answer_rate,context_words]", *settings)
    assert result.code == 0, result.err
    assert result.json["system"]["measures"] == {"answer_rate": 0.5, "context_words": 2}


def test_plain_text_where_a_path_expects_json_is_not_an_empty_answer(cli):
    path = saved(cli, "traces", [*TRACES, {"in": {"q": "Where?"}, "out": "Here"}], "jsonl")
    job = ["case=traces", f"case.path={path}", "measures=[answer_rate]", "case.columns.question=q"]
    result = cli(*job, "case.columns.answer=out.a", code=2)
    assert result.code == 2 and "not_null(out.a,out)" in result.err
    measures = cli(*job, "case.columns.answer=not_null(out.a,out)").json["system"]["measures"]
    assert measures["answer_rate"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("[].a[*].b", ["[].a[*].b"]),
        ("a[?t=='x,y']|[0].b", ["a[?t=='x,y']|[0].b"]),
        ("a[].b,join(' ',a[].c)", ["a[].b", "join(' ',a[].c)"]),
        ("{item:a[].b,query:x}", [{"item": "a[].b", "query": "x"}]),
        ("[a[].b,c]", [["a[].b", "c"]]),
        ("{sehr gut:2,mäßig:0.5,'n/a':null}", [{"sehr gut": 2, "mäßig": 0.5, "n/a": None}]),
    ],
)
def test_paths_and_words_need_no_quotes_of_hydras(typed, values):
    assert list(parse_override(f"key={typed}", lambda _: []).values) == values


def following(result, **filled):
    """The first setting that an error's fix names, with its placeholder filled in."""
    assert result.code == 2, result.err
    setting = re.search(r"(?:case|retriever|strategy)\.[\w.]+=\w+", result.err.split("fix:")[1])[0]
    key, _, value = setting.partition("=")
    return f"{key}={filled.get(value, value)}"


@pytest.mark.parametrize(
    ("qrels", "run", "name"),
    [
        ("query,item,stars\nq1,a,1\nq1,b,0\nq2,c,2\n", RUN, None),
        ("query,item,grade,grade\nq1,a,1,0\nq1,b,0,1\nq2,c,2,0\n", RUN, None),
        ("query,item,sku,grade\nq1,,a,1\nq1,,b,0\nq2,x,c,2\n", RUN, "sku"),
        (QRELS, RUN.replace("score", "bm25"), None),
        (QRELS, "query,item,score,bm25\nq1,b,hi,2\nq1,a,lo,1\nq2,c,hi,1\n", "bm25"),
        (QRELS, "query,item,score,system\nq1,b,2,x\nq1,a,1,x\nq2,c,1,x\nq1,a,3,y\n", None),
        ("query,item\n1,455\n2,300\n", "1 120 455\n2 300 77\n", None),
    ],
)
def test_the_fix_of_a_refusal_reads_the_file(cli, search, qrels, run, name):
    cli.write("qrels.csv", qrels)
    cli.write("run.csv", run)
    assert mrr(search(following(search(""), NAME=name))) == MRR


def test_topics_and_slices_are_named(cli, search):
    rows = [
        {"m": {"k": query, "t": "words"}, "kind": kind}
        for query, kind in [("q1", "a"), ("q2", "b")]
    ]
    path = saved(cli, "topics", rows, "jsonl")
    settings = f"case.queries={path} {named('case', queries_id='m.k', queries_text='m.t')}"
    assert mrr(search(settings)) == MRR
    cli.write("slices.csv", "query,twin\nq2,q1\nq1,q2\n")
    result = search("case.slices=slices.csv case.slices_id=twin")
    assert result.json["case"]["slices"] == {"query=q1": 1, "query=q2": 1}


@pytest.mark.parametrize("form", FORMATS)
def test_questions_and_documents_are_named(cli, form):
    texts = {"a": "The ferry sails at noon.", "b": "The tower is old."}
    documents = [{"id": "x", "meta": {"ref": n, "words": text}} for n, text in texts.items()]
    questions = [
        {"ask": {"words": "When does the ferry sail?"}, "proof": [{"from": "a"}]},
        {"ask": {"words": "Is the tower old, or the ferry?"}, "proof": [{"from": "a"}]},
    ]
    settings = named("case", question="ask.words", relevant="proof[].from")
    settings += " " + named("case", corpus_id="meta.ref", corpus_text="meta.words")
    paths = [saved(cli, "q", questions, form), saved(cli, "docs", documents, form)]
    job = f"case=qa case.path={paths[0]} case.corpus={paths[1]} measures=[mrr] {settings}"
    assert mrr(cli(*job.split(), code=None)) == MRR


def test_a_questions_grades_may_be_words_or_empty(cli):
    cli.write("docs.csv", "id,text\na,The ferry sails.\nb,The tower has a ferry at its foot.\n")
    cli.write("q.json", '[{"question": "ferry sails", "relevant": {"a": null, "b": "Good"}}]')
    job = "case=qa case.path=q.json case.corpus=docs.csv measures=[mrr]"
    assert "case.grades=" in cli(*job.split(), code=2).err
    assert mrr(cli(*job.split(), "case.grades={good:1}")) == 0.5


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_an_item_table_is_read_by_paths(cli, form):
    cli.write("log.csv", "user,item,ts\n" + "".join(f"u{n % 3},i{n % 4},{n}\n" for n in range(9)))
    cli.write("flat.csv", "id,title,vector\n" + "".join(f"i{n},T{n},1 {n}\n" for n in range(4)))
    items = [{"p": {"no": f"i{n}", "name": f"T{n}", "v": [1.0, n + 0.0]}} for n in range(4)]
    job = (
        "case=interactions case.path=log.csv case.split=leave_last retriever=popular references=[]"
    )
    settings = named("case", id="p.no", title="p.name", vector="p.v").split()
    nested = cli(*job.split(), f"case.items={saved(cli, 'items', items, form)}", *settings)
    assert (
        nested.json["fingerprints"] == cli(*job.split(), "case.items=flat.csv").json["fingerprints"]
    )


def test_an_object_where_a_text_is_needed_shows_its_paths(cli):
    rows = [{"input": {"question": "Who?"}, "answer": "Staff", "n": n} for n in range(2)]
    rows = [{"query": row.pop("input"), **row} for row in rows]
    result = cli("case=traces", f"case.path={saved(cli, 'traces', rows, 'jsonl')}", code=2)
    assert "case.columns.question=NAME (the paths inside: query.question)" in result.err


def test_labels_are_named(cli):
    marks = [at % 2 for at in range(40)]
    cli.write(
        "judge.csv", "query,faithfulness\n" + "".join(f"q{n},{m}\n" for n, m in enumerate(marks))
    )
    rows = [
        {"task": {"ref": f"q{n}"}, "votes": [{"ok": m}], "faithfulness": 1 - m}
        for n, m in enumerate(marks)
    ]
    names = ["--column", "query=task.ref", "--column", "faithfulness=votes[0].ok"]
    result = cli("calibrate", saved(cli, "people", rows, "jsonl"), "judge.csv", *names)
    assert result.json["kappa"] == 1


def test_vectors_are_read_by_paths(cli):
    cli.write("log.csv", "user,item,ts\nu,a,1\nu,b,2\nv,c,1\nv,b,2\nv,d,3\nw,d,1\nw,a,2\n")
    users = [{"m": {"no": name, "v": [1.0]}} for name in "uvw"]
    items = [{"m": {"no": name, "v": [float(at)]}} for at, name in enumerate("abcd", 1)]
    job = (
        "case=interactions case.path=log.csv case.split=leave_last measures=[mrr] retriever=vectors"
    )
    job += f" retriever.users={saved(cli, 'users', users, 'jsonl')}"
    job += f" retriever.items={saved(cli, 'items', items, 'parquet')} "
    job += named("retriever", user_id="m.no", user_vector="m.v", item_id="m.no", item_vector="m.v")
    # Later letters score higher, so the last items of u, v and w stand third, first and third.
    assert mrr(cli(*job.split(), code=None)) == pytest.approx(5 / 9)
