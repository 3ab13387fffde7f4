"""Files as other tools and their users write them give the right number, or a refusal."""

import json

import numpy as np
import pandas as pd
import pytest

import recoeval
from recoeval.model.errors import InputError
from tests.io.samples import FORMS, stored

JUDGED = {"1": {"11": 1}, "2": {"22": 1}}
LISTS = [[11, 12, 13], [21, 22, 23]]


def mrr(judgments, run):
    return recoeval.evaluate(judgments, run, "mrr")["mrr"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("names", [("docid", "docno"), ("docno", "docid"), ("asin", "parent_asin")])
def test_of_two_id_columns_a_run_is_read_by_the_judged_one(tmp_path, form, names):
    rows = [(1, 10, 11, 3.2), (1, 11, 12, 3.1), (2, 21, 22, 3.2), (2, 6, 7, 1.0)]
    assert mrr(JUDGED, stored(form, ["qid", *names, "score"], rows, tmp_path)) == 1


def test_two_id_columns_that_match_alike_are_refused_by_name(cli):
    run = cli.write("run.csv", "qid,docid,docno,score\n1,11,12,2\n1,12,11,1\n")
    with pytest.raises(InputError, match="'docno' and 'docid'"):
        mrr(JUDGED, run)


def test_a_category_does_not_stand_in_for_the_items_of_a_poor_run(cli):
    run = cli.write("run.csv", "qid,item_id,category_id,score\n1,22,11,2\n2,11,5,1\n")
    assert mrr(JUDGED, run) == 0


def test_judgments_with_two_id_columns_serve_a_run_in_either(cli):
    qrels = cli.write("q.csv", "qid,docid,docno,label\n1,10,11,1\n2,21,22,1\n")
    assert mrr(qrels, {"1": ["11", "x"], "2": ["x", "22"]}) == 0.75
    assert mrr(qrels, {"1": ["10", "x"], "2": ["x", "21"]}) == 0.75


def test_judged_variants_of_one_parent_need_their_column_named(cli):
    cli.write("q.csv", "user_id,asin,parent_asin\nu,a1,A\nu,a2,A\n")
    cli.write("run.json", '{"u": ["B", "A"]}')
    job = ["case=qrels", "case.path=q.csv", "retriever.path=run.json", "measures=[mrr]"]
    assert "case.columns.item" in cli(*job, code=2).err
    assert cli(*job, "case.columns.item=3").measures["mrr"] == 0.5


def test_the_query_column_is_the_one_that_the_judgments_have(cli):
    run = cli.write("run.csv", "user_id,session_id,item_id,score\n2,1,11,1\n9,2,22,1\n")
    assert mrr(JUDGED, run) == 1


@pytest.mark.parametrize("column", ["item_id", "prediction", "top_k", "items"])
@pytest.mark.parametrize(
    "written",
    [
        str,
        lambda ids: str(tuple(ids)),
        lambda ids: str(np.array(ids)),
        lambda ids: str(np.array(ids, float)),
        lambda ids: repr(np.array(ids, np.int32)),
        lambda ids: str(list(np.array(ids))),
        lambda ids: str(list(np.array(ids).astype(str))),
        lambda ids: np.array2string(np.array(ids).astype(str), max_line_width=8),
        lambda ids: str([(np.int64(one), np.float32(1 / one)) for one in ids]),
        *(lambda ids, mark=mark: mark.join(map(str, ids)) for mark in " ,|"),
    ],
)
def test_lists_in_cells(tmp_path, column, written):
    frame = pd.DataFrame({"customer_id": [1, 2], column: list(map(written, LISTS))})
    frame.to_csv(tmp_path / "run.csv")
    assert mrr(JUDGED, tmp_path / "run.csv") == 0.75


@pytest.mark.parametrize(
    "text",
    [
        "1,11 12 13\n2,21 22 23\n",
        "1\t11,12,13\n2\t21,22\n",
        "1 11,12,13\n2 21,22,23\n",
        "1,[11, 12, 13]\n2,[21, 22, 23]\n",
        "1\t[11, 12, 13]\n2\t[21, 22, 23]\n",
        'user_id,item_id\n1,11\n2,"[21, 22]"\n',
        "user_id,prediction,model\n1,11 12,a\n2,21 22,a\n",
        '{"qid": 1, "hits": [{"docid": 10, "docno": 11}]}\n'
        '{"qid": 2, "hits": [{"docid": 5, "docno": 21}, {"docid": 6, "docno": 22}]}',
        "order_id,products\n1,11 12 13\n2,21 22 23\n",
        "impression,wine,score\n1,11,2\n2,21,2\n2,22,1\n",
        "score,qid,wine\n2,1,11\n2,2,21\n1,2,22\n",
        "1\t11\t1\n1\t12\t4\n2\t21\t2\n2\t22\t5\n",
        "1 Q0 11 1\n1 Q0 12 4\n2 Q0 21 2\n2 Q0 22 5\n",
        "1\t11\t90\n1\t12\t4\n2\t21\t7\n2\t22\t5\n",
        '{"meta": {"model": "m"}, "default": {"test": {"1": {"11": 2}, "2": {"21": 2, "22": 1}}}}',
        '{"test": {"1": [11, 12], "2": [21, 22]}}',
    ],
)
def test_other_tools_runs(cli, text):
    assert mrr(JUDGED, cli.write("run.txt", text)) == 0.75


def test_the_judgments_tell_lists_of_words_from_ids_with_spaces(cli):
    run = cli.write("run.csv", "user,item\n1,tea mug\n2,tea pot\n")
    assert mrr({"1": ["tea"], "2": ["pot"]}, run) == 0.75
    assert mrr({"1": ["tea mug"], "2": ["tea pot"]}, run) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t11\t100\n1\t12\t400\n", "ranks or scores"),
        ("1\t12\t2\n1\t11\t1\n1\t13\t4\n", "ranks or scores"),
        ("1,2024-01-01,0.5\n2,2024-01-02,0.4\n", "holds dates"),
        (f'user,items\n1,"{np.arange(2000)}"\n', "NumPy shortens"),
        ("customer_id,prediction\n1,0.5\n2,0.4\n", "no item column"),
        ('{"a": {"dev": {"1": {"11": 1}}, "test": {"1": {"12": 1}}}}', "a/dev, a/test"),
    ],
    ids=lambda value: value[:20],
)
def test_a_run_that_could_mislead_is_refused(cli, text, message):
    with pytest.raises(InputError, match=message):
        mrr(JUDGED, cli.write("run.txt", text))


def test_one_of_several_nested_runs_is_named_after_the_path(cli):
    cli.write("run.json", json.dumps({"en": {"dev": JUDGED, "test": {"1": {"11": 1}}}}))
    job = ["case=qrels", "case.path='run.json#dev'", "measures=[mrr]"]
    assert cli(*job, "retriever.path='run.json#en/test'").measures["mrr"] == 0.5


def test_a_time_is_no_grade(cli):
    qrels = cli.write("q.csv", "u,a,1700000000\nu,b,1000000000\n")
    assert recoeval.evaluate(qrels, {"u": ["b", "a"]}, "ndcg")["ndcg"] == 1


def test_misses_by_spelling_stop_the_job_until_the_user_chooses(cli):
    cli.write("q.txt", "1 0 a 1\n1 0 B 1\n2 0 12 1\n2 0 7 1\n")
    cli.write("run.json", '{"1": ["a", "b"], "2": ["１２", "7.0"]}')
    job = "case=qrels", "case.path=q.txt", "retriever.path=run.json", "measures=[hits@10]"
    assert "case.similar_ids=merge" in cli(*job, code=2).err
    assert cli(*job, "case.similar_ids=merge").measures == {"success@10": 1}
    outcome = cli(*job, "case.similar_ids=keep")
    assert outcome.measures == {"success@10": 0.5}
    assert "In ranx" in outcome.err


def test_a_python_case_with_interactions_needs_no_corpus(cli):
    rows = [("a", "x"), ("b", "x"), ("b", "y"), ("c", "y")]
    case = {"interactions": rows, "judgments": {"a": ["y"], "c": ["new"]}}
    cli.write("own.py", f"def case():\n    return {case}")
    outcome = cli("case=python", "case.target=own:case", "retriever=popular", "measures=[mrr@10]")
    assert outcome.measures["mrr@10"] == 0.5


def test_columns_in_a_dict_are_no_queries_when_the_item_has_an_unusual_name():
    assert mrr({"user_id": [1, 2], "wine_id": [11, 22]}, {"1": [11], "2": [5, 22]}) == 0.75
