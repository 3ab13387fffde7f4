"""Files that can be read in several ways: each refusal offers a fix, and that fix works."""

import re
import shlex

import pytest

QRELS = "case=qrels case.path=q.csv retriever.path=r.csv measures=[mrr]"
ONE_FILE = "case=qrels case.path=q.csv retriever.path=q.csv measures=[mrr]"
LOG = "case=interactions case.path=log.csv case.split=leave_last retriever=popular measures=[mrr]"
TRACES = "case=traces case.path=t.csv judge=none measures=[exact_match]"
MRR, QUERIES, ITEMS = "system.measures.mrr", "case.queries", "case.audit.training_items"
JUDGED = "query,doc,grade\nq1,a,1\nq2,c,1\n"
RUN = "query,doc,score\nq1,a,2\nq1,b,1\nq2,d,2\nq2,c,1\n"
SCORED = "q1,a,1,0.2\nq1,b,0,0.9\nq2,c,1,0.1\nq2,d,0,0.8\n"
SAME, DIFFERENT = "are the same", "are different"


def refusal(files, job, look_at, values):
    """`values` has the right value under each reading, by some words of that reading."""
    return files, job, look_at, values


REFUSALS = {
    "label beside a prediction": refusal(
        {"q.csv": "query,doc,relevance,model_out\n" + SCORED}, ONE_FILE, MRR, {"'model_out'": 0.5}
    ),
    "label beside a rank": refusal(
        {"q.csv": "query,doc,rating,rank\nq1,a,1,2\nq1,b,0,1\n"}, ONE_FILE, MRR, {"'rank'": 0.5}
    ),
    "grade under the name score": refusal(
        {"q.csv": "query,doc,truth,score\n" + SCORED, "r.csv": RUN},
        QRELS,
        MRR,
        {"'truth'": 0.75},
    ),
    "two grades": refusal(
        {"q.csv": "query,doc,rel,label\nq1,a,1,0\nq1,b,0,1\n", "r.csv": RUN},
        QRELS,
        MRR,
        {"'rel'": 1, "'label'": 0.5},
    ),
    "two scores": refusal(
        {"q.csv": JUDGED, "r.csv": "query,doc,sim,prob\nq1,a,2,1\nq1,b,1,2\nq2,c,1,1\n"},
        QRELS,
        MRR,
        {"'sim'": 1, "'prob'": 0.75},
    ),
    "a score inside an object": refusal(
        {
            "q.csv": "query,doc\nq1,a\n",
            "r.csv": '{"query": "q1", "doc": "a", "rating": 5, "hit": {"score": 1}}\n'
            '{"query": "q1", "doc": "b", "rating": 3, "hit": {"score": 2}}\n',
        },
        QRELS,
        MRR,
        {"'hit.score'": 0.5, "'rating'": 1},
    ),
    "two lists": refusal(
        {"q.csv": '{"query": "q1", "results": ["a"], "gold": ["b"]}\n', "r.csv": RUN},
        QRELS,
        MRR,
        {"'gold'": 0.5, "'results'": 1},
    ),
    "rising scores": refusal(
        {
            "q.csv": "query,doc\nq1,d0\n",
            "r.csv": "query,doc,score\n" + "".join(f"q1,d{n},{n}.5\n" for n in range(20)),
        },
        QRELS,
        MRR,
        {"lowest": 1, "highest": 0.05},
    ),
    "grades below one": refusal(
        {"q.csv": "query,doc,grade\nq1,a,0.9\nq2,c,0.4\n", "r.csv": RUN},
        QRELS,
        MRR,
        {"from 0.4": 0.75, "from 0.9": 0.5},
    ),
    "grades up to one": refusal(
        {"q.csv": "query,doc,grade\nq1,a,1\nq2,c,0.5\n", "r.csv": RUN},
        QRELS,
        MRR,
        {"from 0.5": 0.75, "from 1": 0.5},
    ),
    "grades of questions": refusal(
        {
            "q.jsonl": '{"question": "red tea", "relevant": {"a": 0.5}}\n',
            "c.csv": "id,text\na,red tea\nb,blue mug\n",
        },
        "case=qa case.path=q.jsonl case.corpus=c.csv measures=[mrr]",
        MRR,
        {"from 0.5": 1},
    ),
    "letter case of items": refusal(
        {"q.csv": JUDGED, "r.csv": RUN.replace(",a,", ",A,")},
        QRELS,
        MRR,
        {SAME: 0.75, DIFFERENT: 0.25},
    ),
    "width of queries": refusal(
        {"q.csv": JUDGED, "r.csv": RUN.replace("q2", "\uff512")},
        QRELS,
        MRR,
        {SAME: 0.75, DIFFERENT: 0.5},
    ),
    "two spellings of a judged query": refusal(
        {"q.csv": JUDGED + "Q2,d,1\n", "r.csv": RUN}, QRELS, MRR, {SAME: 1, DIFFERENT: 0.5}
    ),
    "two spellings of a judged item": refusal(
        {"q.csv": JUDGED + "q1,A,1\n", "r.csv": RUN},
        QRELS.replace("mrr", "recall@5"),
        "system.measures.recall@5",
        {SAME: 1, DIFFERENT: 0.75},
    ),
    "letter case of users": refusal(
        {"log.csv": "user,item\nann,a\nann,b\nAnn,b\nAnn,c\nbo,a\nbo,c\n"},
        LOG,
        QUERIES,
        {SAME: 2, DIFFERENT: 3},
    ),
    "a parent beside its variants": refusal(
        {"log.csv": "user,asin,parent_asin\n1,a1,A\n1,b1,B\n2,a2,A\n2,b1,B\n"},
        LOG,
        ITEMS,
        {"'asin'": 2, "'parent_asin'": 1},
    ),
    "a marker as the busiest user": refusal(
        {"log.csv": "user,item\nNA,a\nNA,b\nNA,c\n7,a\n7,b\n"},
        LOG,
        QUERIES,
        {"anonymous": 1, "one user": 2},
    ),
    "times under an unusual name": refusal(
        {
            "log.csv": "user,item,when\n1,b,2024-01-02\n1,a,2024-01-01\n"
            "2,b,2024-01-01\n2,c,2024-01-03\n"
        },
        LOG,
        ITEMS,
        {"'when'": 2, "no time": 1},
    ),
    "titles with spaces": refusal(
        {
            "log.csv": "user-id,game,hours\n1,Tin Harbor at Night,1.5\n1,Kite Run,2\n"
            "2,Kite Run,1\n2,Moss,3\n"
        },
        LOG,
        QUERIES,
        {"'game'": 2},
    ),
    "impressions before users": refusal(
        {
            "log.csv": "".join(
                f"{n}\tU{n // 2}\t3/{n + 13}/2020 9:05:58 AM\tN{n % 3}\tweb app\n" for n in range(6)
            )
        },
        LOG,
        QUERIES,
        {"2 is the user and 4 is the item": 3},
    ),
    "row numbers before users": refusal(
        {"log.csv": "".join(f"{n},U{n // 2},{70 + n % 3},{1700000000 + n}\n" for n in range(6))},
        LOG,
        QUERIES,
        {"2 is the user": 3},
    ),
    "two answers": refusal(
        {"t.csv": "question,output,prediction,reference\nWho?,Ann,Bo,Bo\n"},
        TRACES,
        "system.measures.exact_match",
        {"'output'": 0, "'prediction'": 1},
    ),
    "latency without a unit": refusal(
        {"t.csv": "question,answer,reference,latency\nWho?,Bo,Bo,70\n"},
        f"{TRACES} output.provenance=true",
        "provenance.latency_p50_ms.system",
        {"in seconds": 70_000, "in milliseconds": 70},
    ),
}


def run(cli, files, job, *more, code=0):
    for name, text in files.items():
        cli.write(name, text)
    return cli(*job.split(), "drift=none", "references=[]", *more, code=code)


@pytest.mark.parametrize("name", REFUSALS)
def test_following_a_refusal_gives_the_right_value(cli, name):
    files, job, look_at, values = REFUSALS[name]
    message = run(cli, files, job, code=2).err
    offered = re.findall(r"^(?:  fix: | {7})if (.+), set (.+)$", message, re.MULTILINE)
    for words, right in values.items():
        fixes = [fix for reading, fix in offered if words in reading]
        assert len(fixes) == 1, message
        value = run(cli, files, job, *shlex.split(fixes[0])).json
        for key in look_at.split("."):
            value = value[key]
        assert value == pytest.approx(right), words


@pytest.mark.parametrize(
    "name", ["label beside a prediction", "titles with spaces", "impressions before users"]
)
def test_a_refusal_shows_the_first_rows(cli, name):
    files, job, *_ = REFUSALS[name]
    shown = re.findall(r"^    \| (.*)", run(cli, files, job, code=2).err, re.MULTILINE)
    lines = next(iter(files.values())).splitlines()
    assert [re.findall(r"\w+", row) for row in shown[:3]] == [
        re.findall(r"\w+", line) for line in lines[:3]
    ]


@pytest.mark.parametrize(
    ("table", "more"),
    [
        ("query,doc,score\nq1,a,1\nq1,b,0\n", ""),
        ("query,doc\nq1,a\n", ""),
        ("q1 a 2\nq1 b 1\n", ""),
        ('{"q1": {"a": 2, "b": 0}}', ""),
        ("query,doc,relevance,model_out\n" + SCORED, "retriever.columns.score=relevance"),
    ],
)
@pytest.mark.parametrize("job", [ONE_FILE, QRELS])
def test_a_run_is_never_read_from_its_judgments_or_a_copy(cli, table, more, job):
    outcome = run(cli, {"q.csv": table, "r.csv": table}, f"{job} {more}", code=2)
    assert "holds its judgments" in outcome.err


@pytest.mark.parametrize(("grade", "more"), [(0, ""), (-1, ""), (2, "case.relevant_from=3")])
def test_a_case_in_which_nothing_is_relevant_is_an_error(cli, grade, more):
    files = {"q.csv": f"query,doc,grade\nq1,a,{grade}\n", "r.csv": RUN}
    assert "no judged item is relevant" in run(cli, files, f"{QRELS} {more}", code=2).err


@pytest.mark.parametrize(
    ("files", "job"),
    [
        ({"q.csv": JUDGED, "r.csv": RUN + "q1,B,0\n"}, QRELS),
        ({"q.csv": JUDGED + "q1,B,0\n", "r.csv": RUN}, QRELS),
        ({"q.csv": JUDGED + "Q2,d,1\n", "r.csv": RUN + "Q2,d,1\n"}, QRELS),
        ({"q.csv": JUDGED + "q1,b,0.5\n", "r.csv": RUN}, QRELS.replace("mrr", "ndcg@5")),
        ({"q.csv": JUDGED, "r.csv": "query,doc,sim,prob\nq1,a,9,2\nq1,b,1,1\nq2,c,1,1\n"}, QRELS),
        ({"q.csv": "query,doc,label,score\n" + SCORED}, ONE_FILE),
        ({"log.csv": "user,asin,parent_asin\n1,a,A\n1,b,B\n2,b,B\n2,a,A\n"}, LOG),
        ({"t.csv": "question,contexts,answer,reference,latency\nWho?,Bo did,Bo,Bo,70\n"}, TRACES),
    ],
)
def test_a_choice_that_changes_nothing_is_not_mentioned(cli, files, job):
    outcome = run(cli, files, job)
    said = outcome.err + str(outcome.json["observations"])
    assert not re.search("differ|spelling|unit|parent_asin|relevant_from|prob", said)
