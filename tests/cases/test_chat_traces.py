"""Traces in the shape of a chat, and their feedback."""

import pytest

from tests.cases.test_qa import lines, table

EARLIER = [{"role": "user", "content": "Who is Ada?"}, {"role": "assistant", "content": "A cook."}]
SYSTEM, ASKED = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Her age?"}
REPLY = {"role": "assistant", "content": "Forty."}
CALL = {"type": "function", "function": {"name": "age", "arguments": "{}"}}
USE = (
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "40"},
)
JOB = "case=traces", "case.path=rows"


@pytest.mark.parametrize("write", [lines, table])
@pytest.mark.parametrize(
    "row",
    [
        {"messages": [SYSTEM, *EARLIER, ASKED, *USE, REPLY]},
        {"messages": [*EARLIER, ASKED], "response": "Forty."},
        {"messages": [*EARLIER, ASKED, REPLY], "question": "Her age?"},
        {"question": "Her age?", "history": EARLIER, "answer": "Forty."},
        {"input": [SYSTEM, *EARLIER, ASKED], "output": REPLY},
        {"inputs": {"question": "Her age?", "chat_history": EARLIER}, "outputs": REPLY},
        {"messages": [*EARLIER, ASKED], "response": {"content": [{"text": "Forty."}]}},
    ],
)
def test_a_chat_gives_its_question_history_and_answer(cli, write, row):
    write(cli.home / "rows", [row])
    run = cli(*JOB)
    (line,) = run.queries
    assert (line["question"], line["conversation"], line["text"]) == ("Her age?", EARLIER, "Forty.")
    assert bool(line["evidence"].get("tool_calls")) == (USE[0] in row.get("messages", ()))
    assert run.json["case"]["slices"] == {"turn=follow-up": 1}


def test_a_chat_without_a_reply_is_unanswered_and_a_file_of_them_is_refused(cli):
    lines(cli.home / "rows", [{"messages": [*EARLIER, ASKED]}, {"messages": [ASKED, REPLY]}])
    assert cli(*JOB).measures["answer_rate"] == 0.5
    lines(cli.home / "rows", [{"messages": [*EARLIER, ASKED]}])
    assert "case.columns.answer" in cli(*JOB, code=2).err


def test_the_last_turns_tool_calls_are_scored_and_ruled_on(cli):
    use = {"type": "tool_use", "name": "age", "input": {"of": "Ada"}}
    result = {"role": "user", "content": [{"type": "tool_result", "content": "40"}]}
    chats = (
        [*EARLIER, ASKED, {"role": "assistant", "content": [use]}, result, REPLY],
        [EARLIER[0], *USE, EARLIER[1], ASKED, REPLY],
    )
    expected = [{"name": "age", "arguments": {"of": "Ada"}}]
    lines(cli.home / "rows", [{"messages": own, "expected_tools": expected} for own in chats])
    assert cli(*JOB).measures["tool_accuracy"] == 0.5
    broken = cli(*JOB, "case.forbidden_tools=[age]", code=1).json["system"]["violations"]
    assert broken["forbidden_tools"] == 1


def test_columns_that_only_share_a_roles_name_are_left_alone(cli):
    row = {"question": "Why?", "answer": "So.", "history": "long", "tool_calls": 2, "tokens": "a b"}
    lines(cli.home / "rows", [row | {"feedback": "Too slow for me"}] * 2)
    run = cli(*JOB)
    assert "history=long" in run.json["case"]["slices"] and "feedback" not in run.measures
    assert "holds no ratings" in run.err
    assert "Too slow" in cli(*JOB, "case.columns.feedback=feedback", code=2).err


@pytest.mark.parametrize("write", [lines, table])
@pytest.mark.parametrize(
    ("column", "cells", "mean"),
    [
        ("feedback", ["👍🏽", "Thumbs Up", "thumbs_down", None, "not helpful"], 0.5),
        ("thumbs_up", [True, False, False, False], 0.25),
        ("rating", [5, "4 stars", "★★☆☆☆", "1/5", ""], 3),
        ("user_feedback", [1, 1, -1, 1], 0.5),
        ("feedback", [{"score": 1, "comment": "Fine"}, {"score": 0}, {}], 0.5),
    ],
)
def test_feedback_is_a_measure(cli, write, column, cells, mean):
    write(cli.home / "rows", [{"question": "Why?", "answer": "So.", column: c} for c in cells])
    assert cli(*JOB).measures["feedback"] == mean


def test_a_rating_that_cannot_be_read_is_refused_with_its_line(cli):
    rows = [{"question": "Why?", "answer": "So.", "feedback": c} for c in ("up", "up", "sideways")]
    lines(cli.home / "rows", rows)
    error = cli(*JOB, code=2).err
    assert "sideways" in error and "line 3" in error
