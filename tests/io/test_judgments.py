import copy
import random

import pandas as pd
import pytest

from recoeval.io.runs.judgments import read_judgments
from recoeval.model.errors import InputError
from tests.io.samples import FORMS, grades, stored

CLEAN = {"q1": {"a": 1, "b": 0}, "q2": {"c": 2.5}}
SAME = {
    "trec": "q1 0 a 1\nq1 0 b 0\nq2 0 c 2.5",
    "padded": "  q1   0 a\t1 \n\n   \nq2\t0\tc\t2.5\nq1 0 b 0\n",
    "mixed tabs": "q1\t0\ta\t1\nq1\t0\tb\t0\nq2 0 c 2.5\n",
    "comments": "# query and doc\nq1 0 a 1\n#q1 0 z 1\nq1 0 b 0\nq2 0 c 2.5\n",
    "comment with names": "# relevance per query doc\nq1 0 a 1\nq1 0 b 0\nq2 0 c 2.5\n",
    "tab comment": "q1\t0\ta\t1\n#q1\t0\tz\t1\nq1\t0\tb\t0\nq2\t0\tc\t2.5\n",
    "commented header": "# doc query grade\na q1 1\nb q1 0\nc q2 2.5\n",
    "rounds": "q1 0.5 a 1\nq1 4 b 0\nq2 1.5 c 2.5\n",
    "repeat": "q1 0 a 1\nq1 0 b 0\nq2 0 c 2.5\nq1 0 a 1.0\n",
    "beir": "query-id\tcorpus-id\tscore\nq1\ta\t1\nq1\tb\t0\nq2\tc\t2.5\n",
    "bare csv": "q1,a,1\nq1,b,0\nq2,c,2.5\n",
    "bare semicolons": "q1;a;1\nq1;b;0\nq2;c;2,5\n",
    "title": "Relevance of query and doc\n\nGrade;Doc ID;QUERY\n1;a;q1\n0;b;q1\n2,5;c;q2\n;;\n",
    "sep line": "sep=,\nqid,docno,rel,\nq1,a,1,\nq1,b,0,\nq2,c,2.5,\n",
    "spaces after commas": 'qid, docno, rel\nq1, "a", 1\nq1, b, 0\nq2, c, 2.5\n',
    "pandas index": ",qid,docno,label\n0,q1,a,1\n1,q1,b,0\n2,q2,c,2.5\n",
    "joined files": "qid,docno,rel\nq1,a,1\nq1,b,0\nqid,docno,rel\nq2,c,2.5\n",
    "totals": "qid,docno,rel\nq1,a,1\nq1,b,0\nq2,c,2.5\nTotal,,3.5\n",
    "stray quotes": 'qid,docno,note,rel\nq1,a,12" single,1\nq1,b,"open,0\nq2,c,x,2.5\n',
    "note on two lines": 'qid,docno,note,rel\nq1,a,"x,\ny",1\nq1,b,,0\nq2,c,,2.5\n',
    "half-known header": "query,thing,mark\nq1,a,1\nq1,b,0\nq2,c,2.5\n",
    "own item name": "rating,recipeId,user_id,date\n1,a,q1,\n0,b,q1,\n2.5,c,q2,\n",
    "R": '"qid" "docno" "rel"\n"q1" "a" 1\n"q1" "b" 0\n"q2" "c" 2.5\n',
    "pipes": "q1|a|1\nq1|b|0\nq2|c|2.5\n",
    "markdown table": "| qid | doc | rel |\n|---|:-:|---|\n| q1 | a | 1 |\n|q1|b|0|\n|q2|c|2.5|\n",
    "movielens": "q1::a::1::978300760\nq1::b::0::978300761\nq2::c::2.5::978300762\n",
    "recbole": "user_id:token\titem_id:token\trating:float\nq1\ta\t1\nq1\tb\t0\nq2\tc\t2.5\n",
    "nested": '{"q2": {"c": 2.5}, "q1": {"a": 1, "b": "0", "a": 1}}',
    "pairs": '{"q1": [["a", 1], ["b", 0]], "q2": [["c", 2.5]]}',
    "objects": '{"q1": [{"id": "a", "rel": 1}, {"id": "b", "rel": 0}],'
    '"q2": [{"id": "c", "rel": 2.5}]}',
    "an object a line": '{"q1": {"a": 1, "b": 0}}\n{"q2": {"c": 2.5}}\n',
    "relevant": '{"id": "q1", "relevant": {"a": 1, "b": 0}}\n'
    '{"id": "q2", "relevant": {"c": 2.5}}\n',
    "rows": '[["q1", "a", 1], ["q1", "b", 0], ["q2", "c", 2.5]]',
    "pandas json": pd.DataFrame(
        {"qid": ["q1", "q1", "q2"], "docno": list("abc"), "label": [1, 0, 2.5]}
    ).to_json(),
    "fenced": '```json\n{"q1": {"a": 1, "b": 0}, "q2": {"c": 2.5}}\n```\n',
}


@pytest.mark.parametrize("kind", SAME)
def test_an_ordinary_file_gives_the_clean_result(saved, kind):
    assert grades(saved(SAME[kind])) == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("q1 0 007 1\nq1 0 7 -1\nq1 0 NA 1\n", {"q1": {"007": 1, "7": -1, "NA": 1}}),
        ("q 1\t0\tred shoe\t1\n", {"q 1": {"red shoe": 1}}),
        ("q1 0 a,b 1\nq1 0 c#1,d 1\n", {"q1": {"a,b": 1, "c#1,d": 1}}),
        ("query,item\n#jazz,a\n", {"#jazz": {"a": 1}}),
        ("q1 a|b 1\nq2 c|d 2\n", {"q1": {"a|b": 1}, "q2": {"c|d": 2}}),
        ("red shoe;a;1\n", {"red shoe": {"a": 1}}),
        ("x^ 0 a 1\n", {"x^": {"a": 1}}),
        ("query 0 doc 1\n", {"query": {"doc": 1}}),
        ("0 0 1 2\n1 3\n2\n", {"0": {"0": 1, "1": 1, "2": 1}, "1": {"3": 1}, "2": {}}),
        ("query items\n1 120 455\n", {"1": {"120": 1, "455": 1}}),
        ("u1 a b\nu2 c d\n", {"u1": {"a": 1, "b": 1}, "u2": {"c": 1, "d": 1}}),
        ("user,items\nu1,a b\nu2,c\n", {"u1": {"a": 1, "b": 1}, "u2": {"c": 1}}),
        ("user,item,relevant\nu1,a,TRUE\nu1,b,false\n", {"u1": {"a": 1, "b": 0}}),
        ('{"1": [7, 8.0], "2": []}', {"1": {"7": 1, "8": 1}, "2": {}}),
        ('{"q": [12345678901234567890123]}', {"q": {"12345678901234567890123": 1}}),
    ],
)
def test_ids_and_lists(saved, content, expected):
    assert grades(saved(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q1 0 a 1\nq2 0 a 1\nq1 0 a 0\n", "line 1 and line 3"),
        ('{"q1": {"a": 1, "a": 0}}', "conflicting"),
        ("q1 0 a 1\n\nq2 0 c\n", "expected 4 columns, found 3.*line 3"),
        ("q1 0 a\nq2 0 c 1\nq3 0 c 1\n", "line 1"),
        ("q1 a 1\nq2 c\n", "line 2"),
        ("q1 0 a 1\nq2 0 red shoe 1\n", "line 2.*tabs"),
        ("q1 0 a high\nq2 0 c 1\n", "'high' is not a number.*line 1"),
        ("q1 0 a -inf\n", "not finite"),
        ("qid,doc,rel\nq1,a,NA\n", "no item is judged"),
        ("qid,doc,rel\nq1,,1\n", "item is missing.*line 2"),
        ("qid,doc,stars_given\nq1,a,0\n", "'stars_given' may be one"),
        ("doc,need,area,rel\na,q1,x,1\n", "no query column"),
        ("qid,doc,rel\nq1,,1\nq2,,1\n", "item is missing"),
        ("1 120 455\n2 17 96\n", "list of items.*query items"),
        ("need,thing\nq1,a\nq2,b\n", "no query column"),
        ("qid,doc,rel,rel\nq1,a,1,0\n", "two columns"),
        ("q1 Q0 a 1 2.0 run\n", "6 columns"),
        ("qid,doc,rel\n", "no rows"),
        ("# nothing\n", "no rows|empty"),
        ("", "empty"),
        ('{"q1": {"a": 1},\n"q2": {"c": 1,}}', "comma after the last.*line 2"),
        ('{"q": "q1", "doc": "a"}\n{"q": "q1", "doc"\n', "line 2"),
    ],
)
def test_a_damaged_or_ambiguous_file_is_refused_with_its_place(saved, content, message):
    with pytest.raises(InputError, match=f"(?s){message}") as caught:
        read_judgments(saved(content))
    assert "data.txt" in caught.value.place
    assert caught.value.fix


@pytest.mark.parametrize("form", FORMS)
def test_every_format_and_row_order_gives_the_same_arrays(tmp_path, form):
    rows = [(10, "007", 1.0), (10, "7", 0.0), (9, "é, x", 0.1234567890123), (10, "a", -1.0)]
    random.Random(form).shuffle(rows)
    source = stored(form, ["query_id", "doc_id", "relevance"], rows, tmp_path)
    before = repr(copy.deepcopy(source))
    judged = read_judgments(source)
    assert repr(source) == before
    assert (judged.queries.tolist(), judged.items.tolist()) == (
        ["9", "10"],
        ["007", "7", "a", "é, x"],
    )
    assert judged.grades.offsets.tolist() == [0, 1, 4]
    assert judged.grades.codes.tolist() == [3, 0, 1, 2]
    assert judged.grades.values.tolist() == [0.1234567890123, 1, 0, -1]


def test_nists_files_equal_a_plain_split(public_data):
    for name in ("qrels.test.with-comments", "qrels.comment.test", "qrels.rel_level"):
        path, expected = public_data("trec_eval") / name, {}
        for line in path.read_text().splitlines():
            if not line.startswith("#"):
                query, _, item, grade = line.split()
                expected.setdefault(query, {})[item] = float(grade)
        assert grades(path) == expected
