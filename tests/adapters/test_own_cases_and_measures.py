import math

import pytest

SYSTEM = "def retrieve(query, depth): return [('b', 2), ('a', 1)] if query.id != 'q5' else []"
RETRIEVER = ("retriever=python", "retriever.target=system:retrieve")


@pytest.fixture
def case(cli):
    cli.write("system.py", SYSTEM)

    def run(data, name="mine", code=0):
        cli.write(f"{name}.py", f"import pandas as pd\ndef load(): return {data}")
        return cli("case=python", f"case.target={name}:load", *RETRIEVER, "drift=none", code=code)

    return run


def test_every_form_of_the_same_data_is_one_case(cli, case):
    cli.write("qrels.txt", "2 0 b 1\n1 0 a 3\n1 0 b 1")
    keyed = case("""{
        "corpus": {"a": "ale", "b": "bock"}, "queries": {1: "pale", 2: "dark"},
        "judgments": {1: {"a": 3, "b": 1}, 2: {"b": 1}}, "slices": {"kind=light": [1]},
    }""")
    records = case(
        """{
        "corpus": pd.DataFrame({"text": ["bock", "ale"], "id": ["b", "a"]}),
        "queries": ({"id": i, "text": text} for i, text in [("2", "dark"), ("1", "pale")]),
        "judgments": "qrels.txt", "slices": {"1": {"kind": "light"}},
    }""",
        "other",
    )
    assert keyed.json == records.json
    first = (1 + 3 / math.log2(3)) / (3 + 1 / math.log2(3))
    assert keyed.measures["ndcg@10"] == pytest.approx((first + 1) / 2)
    assert (keyed.json["case"]["name"], keyed.json["case"]["slices"]) == ("load", {"kind=light": 1})


def test_interactions_become_each_users_history(case):
    outcome = case(
        """{"corpus": ["a", "b"], "judgments": {"u": ["a"], "v": ["a"]},
        "interactions": [("u", "b"), ("u", "b"), ("w", "a")]}""",
        code=1,
    )
    assert outcome.json["system"]["violation_examples"] == [
        {"invariant": "seed_items", "query": "u", "item": "b"}
    ]


def test_a_query_without_judgments_counts_and_is_pointed_out(case):
    outcome = case("{'queries': ['x', 'y'], 'judgments': {'x': ['b']}}")
    assert outcome.measures["mrr@10"] == 0.5
    assert "lacks 1 of the 2 queries" in outcome.json["observations"][0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 2)"),
        ("{'queries': (1 / 0 for _ in 'a')}", "ZeroDivisionError"),
        ("[]", "not a dict"),
        ("{'judgements': {}}", "did you mean judgments?"),
        ("{'corpus': ['a']}", "neither queries nor judgments"),
        ("{'queries': ['x', 'x']}", "appears twice"),
        ("{'queries': ['007'], 'judgments': {7: ['a']}}", "leading zeros"),
        ("{'corpus': ['a'], 'queries': [{'id': 1, 'seed_items': ['A']}]}", "letter case"),
    ],
)
def test_a_bad_case_is_bad_input(case, data, message):
    assert message in case(data, code=2).err


MEASURES = """
def first_price(query, response, judgments, corpus):
    return corpus[response.items[0]]["price"] if response.items else None
first_price.direction = "lower"

def top_hit(query, response, judgments):
    return judgments.get(response.items[1], 0) > 0

def mrr(query, response, judgments):
    return "good"
"""


@pytest.fixture
def measured(cli, shop):
    cli.write("system.py", SYSTEM)
    cli.write("mine.py", MEASURES)
    return lambda names, *more, code=0: shop(*RETRIEVER, f"measures=[{names}]", *more, code=code)


def test_an_own_measure_reports_under_its_name(measured):
    outcome = measured("mrr,mine:first_price", "drift.tolerances={first_price:0.5}")
    assert outcome.measures == {"mrr": 0.4, "first_price": 4.5}
    definition = outcome.json["definitions"]["first_price"]
    assert (definition["direction"], definition["tolerance"]) == ("lower", 0.5)


@pytest.mark.slow
def test_its_version_is_part_of_its_definition(cli, measured):
    before = measured("mine:first_price").json["fingerprints"]["measures"]
    cli.write("mine.py", MEASURES + "first_price.version = 2")
    assert measured("mine:first_price").json["fingerprints"]["measures"] != before


def test_a_crash_names_its_query_and_keeps_the_other_values(measured):
    outcome = measured("mine:top_hit", code=3)
    [error] = outcome.json["system"]["errors"]
    assert error["query"] == "q5" and "measure top_hit failed: IndexError" in error["message"]
    assert outcome.measures["top_hit"] == 1


def test_a_value_that_is_no_number_is_an_error(measured):
    assert "returned a str" in measured("mine:mrr", code=3).err


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("mrr,mine:mrr", "two different measures are named mrr"),
        ("mine:top_hits", "did you mean top_hit?"),
        ("system:retrieve", "cannot call retrieve(query, response, judgments)"),
    ],
)
def test_an_unusable_measure_is_bad_input(measured, names, message):
    assert message in measured(names, code=2).err
