import json

import pytest

from recoeval.io.runs.queries import read_topics
from recoeval.io.runs.ranked import read_responses
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from tests.io.samples import lists


def responses(path, queries=("q1", "q2"), spoken=False):
    return read_responses(path, Ids(queries), Ids(), "score", spoken)


def test_a_saved_response_keeps_its_order_text_and_evidence(saved):
    lines = [
        {"system": "popular", "query": "q1", "items": ["z"], "scores": [1], "text": "no"},
        {"system": "system", "query": "q2", "items": [], "scores": [], "error": "timed out"},
        {"system": "system", "query": "q1", "items": ["a", 7, "a"], "scores": [1, 3, 2]}
        | {"text": "Paris", "evidence": {"citations": ["a"]}, "values": {"mrr": 1}},
    ]
    run = responses(saved("\n".join(map(json.dumps, lines))))
    assert (lists(run), run.lists.values.tolist()) == ([["a", "7", "a"], []], [1, 3, 2])
    assert (run.texts, run.evidence) == (["Paris", None], [{"citations": ["a"]}, None])
    assert (run.errors, run.ties_matter) == ({1: "timed out"}, False)


@pytest.mark.parametrize(
    "content",
    [
        "q1 Q0 b 2 1 s\nq1 Q0 a 1 2 s\n",
        '{"q1": {"b": 1, "a": 2}}',
        "q1 a b\n",
        '{"q1": ["a", "b"]}',
    ],
)
def test_any_run_is_a_response(saved, content):
    run = responses(saved(content))
    assert (lists(run), run.texts) == ([["a", "b"], []], None)


@pytest.mark.parametrize(
    ("content", "spoken"),
    [
        ("q1 the user, said 1\nq2\n", True),
        ("q1\tthe user, said 1\nq2\t\n", True),
        ('id,hypothesis\nq1,"the user, said 1"\nq2,\n', True),
        ('{"q1": "the user, said 1", "q2": ""}', True),
        ('{"q1": "the user, said 1", "q2": ""}', False),
        ('id,answer\nq1,"the user, said 1"\nq2,\n', False),
        ('id,prediction\nq1,"the user, said 1"\nq2,\n', False),
    ],
)
def test_text_alone(saved, content, spoken):
    run = responses(saved(content), spoken=spoken)
    assert (lists(run), [text or "" for text in run.texts]) == ([[], []], ["the user, said 1", ""])


def test_one_object_answers_a_case_of_one_query(saved):
    reply = {"title": "A Film", "description": "For both."}
    for content in (reply, {"text": reply}, {"q1": {"text": json.dumps(reply)}}):
        run = responses(saved(json.dumps(content, indent=1)), ["q1"])
        assert json.loads(run.texts[0]) == reply


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\nq1,a\nq1,b\n", "lines 2 and 3"),
        ("id,note,more\nq1,a,b\n", "no text column"),
        ('{"id": "q1", "text": "a", "evidence": 3}', "evidence"),
    ],
)
def test_bad_responses_are_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        responses(saved(content))


@pytest.mark.parametrize(
    "content",
    [
        "2\twhat is a query\n1\tR&D, in brief\n3\tunjudged\n",
        "1 R&D, in brief\n2 what is a query\n",
        'qid,query\n1,"R&D, in brief"\n2,what is a query\n',
        '{"_id": "1", "text": "R&D, in brief"}\n{"_id": "2", "text": "what is a query"}\n',
        "<top>\n<num> Number: 1\n<title> R&D,\nin brief\n<desc> x\n</top>\n"
        "<top><num>2</num><title>what is a query</title></top>",
        '<topics><topic number="1"><query>R&amp;D, in brief</query></topic>'
        '<topic number="2">\n<query>what is a query</query></topic></topics>',
    ],
)
def test_topics(saved, content):
    assert read_topics(saved(content), Ids(["1", "2"])) == (
        ["R&D, in brief", "what is a query"],
        {},
        [],
    )
