"""Wide exports: a further column stops the job only if it could have the role."""

import csv
import io
import json

import pytest

RUN = "query,item,score\nred sofa,12,9\nred sofa,11,4\noak desk,13,8\noak desk,14,3\n"
PAIRS = ["red sofa,11", "red sofa,12", "oak desk,13", "oak desk,14"]
# User, item and day. Items 1, 1, 2 and 1 are trained on, so two of four users get their last item.
EVENTS = [(1, 2, 5), (1, 1, 1), (2, 3, 6), (2, 1, 2), (3, 1, 7), (3, 2, 3), (4, 4, 8), (4, 1, 4)]


def search(cli, judgments, *settings, run=RUN, code=0):
    cli.write("judged", judgments)
    cli.write("run", run)
    job = "case=qrels", "case.path=judged", "retriever.path=run", "measures=[mrr]"
    return cli(*job, *settings, "drift=none", code=code)


def judged(header, *cells):
    return "\n".join([header, *map(",".join, zip(PAIRS, cells, strict=True))])


def test_lengths_and_years_are_no_rivals_of_scores_that_look_like_grades(cli):
    text = judged("query,item,score,words,year", "2,50,2001", "0,51,2002", "1,52,2003", "0,53,2004")
    assert search(cli, text).measures["mrr"] == 0.75


def test_a_systems_score_is_not_taken_for_the_grade_beside_labels_in_words(cli):
    text = judged("query,product_id,esci_label,score", "E,8.5", "I,18.5", "E,16.5", "I,6.5")
    assert "case.columns.grade=esci_label" in search(cli, text, code=2).err
    assert search(cli, text, "case.columns.grade=esci_label").measures["mrr"] == 0.75


def test_the_score_that_is_offered_is_not_the_judgment(cli):
    text = judged("query,item,y_true,y_pred", "1,0.4", "0,0.9", "1,0.8", "0,0.3")
    grade, score = "case.columns.grade=y_true", "retriever.columns.score=y_pred"
    assert score in search(cli, text, grade, run=text, code=2).err
    assert search(cli, text, grade, score, run=text).measures["mrr"] == 0.75


def test_an_id_that_all_rows_share_is_not_guessed_to_be_the_query(cli):
    text = judged("Search Words,Doc ID,Rating,Case ID", "1,8", "0,8", "1,8", "0,8")
    fix = 'case.columns.query="Search Words"'
    assert fix in search(cli, text, code=2).err
    assert search(cli, text, fix).measures["mrr"] == 0.75


def test_positions_skip_a_title_but_no_damaged_row(cli):
    rows, run = "q1 d1 1\nq1 d2 0\nq2 d3 1\n", '{"q1": ["d2", "d1"], "q2": ["d3"]}'
    places = "case.columns.query=1", "case.columns.item=2", "case.columns.grade=3"
    assert "by position" in search(cli, "Search judgments\n" + rows, run=run, code=2).err
    assert search(cli, "Search judgments\n" + rows, *places, run=run).measures["mrr"] == 0.75
    assert "line 1" in search(cli, "q2 d4\n" + rows, *places, run=run, code=2).err


@pytest.mark.parametrize(
    ("time", "other", "day_of", "code"),
    [
        ("timestamp", "created_at", lambda user, item, day: 9 - day, 0),
        ("created_at", "updated_at", lambda user, item, day: 9 - day, 0),
        ("created_at", "signup_date", lambda user, item, day: 5 - user, 0),
        ("created_at", "release_date", lambda user, item, day: item, 0),
        ("created_at", "bought_at", lambda user, item, day: 9 - day, 2),
    ],
)
def test_only_another_time_of_the_event_stops_a_log(cli, time, other, day_of, code):
    rows = [f"{u},{i},2024-03-0{d},2024-03-0{day_of(u, i, d)}" for u, i, d in EVENTS]
    cli.write("log", "\n".join([f"user_id,item_id,{time},{other}", *rows]))
    job = "case=interactions", "case.path=log", "case.split=leave_last", "retriever=popular"
    result = cli(*job, "measures=[recall@1]", "drift=none", code=code)
    assert other in result.err if code else result.measures["recall@1"] == 0.5


@pytest.mark.parametrize(("other", "code"), [("right_one", 2), ("source", 2), ("negatives", 0)])
def test_sources_are_not_taken_silently_beside_other_documents(cli, other, code):
    cli.write("docs/kites.txt", "Red kites nest in oak trees.")
    cli.write("docs/ferry.txt", "The ferry leaves at noon.")
    record = {"question": "Where do kites nest?", "sources": ["ferry.txt"], other: ["kites.txt"]}
    cli.write("questions", json.dumps(record))
    job = "case=qa", "case.path=questions", "case.corpus=docs", "measures=[recall@1]", "drift=none"
    result = cli(*job, code=code)
    assert f"relevant={other}" in result.err if code else result.measures["recall@1"] == 0
    assert cli(*job, f"case.columns.relevant={other}").measures["recall@1"] == 1


@pytest.mark.parametrize(
    ("header", "row", "written"),
    [
        ("id,tags,release,input,output", ["t1", "", ""], json.dumps),
        (
            "context.span_id,context.span_id,span_kind,attributes.input.value,"
            "attributes.output.value",
            ["s1", "s1", "CHAIN"],
            str,
        ),
    ],
    ids=["Langfuse writes each cell as JSON", "pandas repeats Phoenix's index"],
)
def test_a_tracing_tools_csv_gives_the_plain_answer(cli, header, row, written):
    answer, saved = 'In "oaks",\nmostly', io.StringIO()
    cells = map(written, [*row, "Where do kites nest?", answer])
    csv.writer(saved, lineterminator="\n").writerows([header.split(","), cells])
    cli.write("traces", saved.getvalue())
    result = cli("case=traces", "case.path=traces", "measures=[answer_rate]", "drift=none")
    assert [line["text"] for line in result.queries] == [answer]


def test_a_nested_score_is_not_left_unread(cli):
    rows = [line.split(",") for line in reversed(RUN.splitlines()[1:4])]
    run = "\n".join(json.dumps({"query": q, "item": d, "hit": {"score": s}}) for q, d, s in rows)
    text, fix = judged("query,item,grade", *"1010"), "retriever.columns.score=hit.score"
    assert fix in search(cli, text, run=run, code=2).err
    assert search(cli, text, fix, run=run).measures["mrr"] == 0.75


@pytest.mark.parametrize("split", ["time", "random", "next_item"])
def test_minds_history_is_trained_on_and_never_tested(cli, split):
    history = " ".join(f"N{number}" for number in range(10, 30))
    rows = [f"{n}\tU{n % 2}\t11/1{n}/2019 9:00:00 AM\t{history}\tN9-0 N{n}-1" for n in range(1, 6)]
    cli.write("log", "\n".join(rows))
    job = "case=interactions", "case.path=log", f"case.split={split}", "retriever=popular"
    audit = cli(*job, "measures=[recall@1]", "drift=none").json["case"]["audit"]
    assert (audit["training_rows"], audit["training_items"], audit["test_rows"]) == (44, 24, 1)
