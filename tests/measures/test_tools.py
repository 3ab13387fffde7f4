"""An agent's tool calls, through the real command."""

import json

from tests.support import accepted

AGENT = """
import json
def select(query, candidates, calls="calls.json"):
    return {"evidence": {"tool_calls": json.load(open(calls))[query.id]}}
def silent(query, candidates):
    return {"text": "So."}
"""
JOB = ("case=qa", "case.path=q.jsonl", "retriever=none", "strategy=python", "references=[]")
JOB += ("strategy.target=agent:select",)
NAMES = "tool_accuracy", "tool_precision", "tool_recall", "tool_steps"


def ours(name, **arguments):
    return {"name": name, "arguments": arguments}


def openai(name, arguments):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}


ANTHROPIC = [
    {"type": "text", "text": "Wait."},
    {"type": "tool_use", "name": "a", "input": {"x": 1}},
]
# The expected calls, those that were made, and the four values.
ROWS = {
    "order": ([ours("a", x=1), "b"], [ours("b", y=2), openai("a", '{"x": 1.0}')], (1, 1, 1, 2)),
    "blocks": ([ours("a", x=1)], ANTHROPIC, (1, 1, 1, 1)),
    "pairing": (["a", ours("a", x=1)], [ours("a", x=1), ours("a", x=2)], (1, 1, 1, 2)),
    "twice": ([ours("a")], [ours("a"), ours("a")], (0, 0.5, 1, 2)),
    "half": (["a", "b"], [ours("a")], (0, 1, 0.5, 1)),
    "flag": ([ours("a", x=[1])], [ours("a", x=[True])], (0, 0, 0, 1)),
    "garbled": ([ours("a", x=1)], [openai("a", '{"x": 1')], (0, 0, 0, 1)),
    "lazy": (["a"], [], (0, 0, 0, 0)),
    "idle": ([], [], (1, 1, None, 0)),
    "eager": ([], [ours("Drop")], (0, 0, None, 1)),
    "unsaid": (None, [ours("a")], (None,) * 4),
}


def write(cli, rows=ROWS):
    cli.write("agent.py", AGENT)
    lines = ({"id": q, "question": f"{q}?", "expected_tools": row[0]} for q, row in rows.items())
    cli.write("q.jsonl", "\n".join(map(json.dumps, lines)))
    cli.write("calls.json", json.dumps({q: row[1] for q, row in rows.items()}))


def test_calls_are_matched_in_any_order_and_shape_and_are_gated(cli):
    write(cli)
    done = cli(*JOB, "drift=none")
    found = {line["query"]: tuple(map(line["values"].get, NAMES)) for line in done.queries}
    assert found == {query: row[2] for query, row in ROWS.items()}
    assert all(done.json["definitions"][name]["gated"] for name in NAMES)
    gate = accepted(cli, *JOB)
    cli(*gate)
    write(cli, ROWS | {"blocks": (ROWS["blocks"][0], [ours("a", x=2)])})
    assert "tool_accuracy went from" in cli(*gate, code=1).err


def test_a_forbidden_tool_breaks_a_hard_rule_that_is_never_left_unchecked(cli):
    write(cli)
    job = *JOB, "drift=none"
    assert (
        cli(*job, "case.forbidden_tools=[wipe]").json["system"]["violations"]["forbidden_tools"]
        == 0
    )
    assert "Drop of query eager" in cli(*job, "case.forbidden_tools=[drop]", code=1).err
    unseen = cli(*job, "case.forbidden_tools=[wipe]", "strategy.target=agent:silent", code=1)
    assert "tool_calls_reported" in unseen.err


def test_bad_calls_are_refused_and_expected_ones_stay_hidden(cli):
    write(cli)
    assert "no system may see it" in cli(*JOB, "case.fields=[expected_tools]", code=2).err
    write(cli, {"q": (["a"], [{"tool": "a"}])})
    assert 'has no "name"' in cli(*JOB, code=3).err
    write(cli, {"q": ([{"tool": "a"}], [])})
    assert "q.jsonl" in cli(*JOB, code=2).err
