"""queries.jsonl is cut from whole columns' JSON, and must equal a line-by-line encoder's."""

from types import SimpleNamespace

import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from recoeval.model.records.results import IdRows, Questions, Responses
from recoeval.store import queries

TEXT = st.text(st.sampled_from(',"\\[]{}:\n%bé0'), max_size=4)
NUMBER = st.floats() | st.sampled_from([1e-5, 1e16, 0.1, 3.0, 1e-7])
LINE = st.fixed_dictionaries(
    {
        "query": TEXT,
        "scored": st.lists(st.tuples(TEXT | st.just("7"), NUMBER), max_size=3),
        "slices": st.sets(st.sampled_from(["a=1", "b=2", "c=3,4"])).map(sorted),
        "text": st.none() | TEXT,
        "values": st.fixed_dictionaries({"a,%b": NUMBER, "m@1": NUMBER}),
        "replicates": st.fixed_dictionaries({"m@1": st.tuples(NUMBER, NUMBER)}),
    }
)
LINES = st.lists(LINE, min_size=1, max_size=7)


def results_of(lines):
    def by_name(key):
        return {name: np.array([line[key][name] for line in lines]).T for name in lines[0][key]}

    slices = {}
    for row, line in enumerate(lines):
        for name in line["slices"]:
            slices.setdefault(name, []).append(row)
    responses = Responses(
        IdRows.of([[item for item, _ in line["scored"]] for line in lines]),
        by_name("values"),
        np.array([score for line in lines for _, score in line["scored"]]),
        [line["text"] for line in lines],
        replicates=by_name("replicates"),
    )
    members = {name: np.array(rows) for name, rows in slices.items()}
    questions = Questions([line["query"] for line in lines], slices=members)
    return SimpleNamespace(questions=questions, systems={"system": responses})


def one_by_one(lines):
    has_slices, text = any(line["slices"] for line in lines), b""
    for line in map(dict, lines):
        scored = line.pop("scored")
        line |= {"format": 1, "system": "system", "items": [item for item, _ in scored]}
        line["scores"] = [score for _, score in scored]
        if not has_slices:
            del line["slices"]
        text += orjson.dumps(line, option=orjson.OPT_SORT_KEYS) + b"\n"
    return text


@given(LINES)
def test_the_lines_are_those_of_a_plain_encoder_and_read_back(lines):
    whole, queries._BLOCK = queries._BLOCK, 3
    try:
        text = b"".join(queries.write_lines(results_of(lines)))
    finally:
        queries._BLOCK = whole
    assert text == one_by_one(lines)
    questions, systems = queries.read_lines(text, "here")
    back = SimpleNamespace(questions=questions, systems=systems)
    assert b"".join(queries.write_lines(back)) == text
