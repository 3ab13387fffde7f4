import itertools
import random

import pytest

from recoeval.testing import check_retriever, check_strategy

CASE = ("case=python", "case.target=shop_case:shop")
pytestmark = pytest.mark.usefixtures("shop")


class Seeded:
    def prepare(self, context):
        self.ids, self.rng = list(context.corpus), context.rng

    def retrieve(self, query, depth):
        return self.rng.permutation(self.ids)[:depth]


class Stateful:
    def __init__(self):
        self.turn = itertools.cycle("abc7")

    def retrieve(self, query, depth):
        return [next(self.turn)]


class TwoMinds:
    def retrieve(self, query, depth):
        return ["a"]

    def retrieve_batch(self, queries, depth):
        return [["b"]] * len(queries)


def test_sound_plugins_pass_and_nothing_is_written(cli):
    check_retriever(Seeded, *CASE)
    check_retriever(lambda query, depth: [("a", 0.1), ("b", 0.7)], *CASE)
    check_strategy(lambda query, candidates: candidates[:2])
    assert [path.name for path in cli.home.iterdir()] == ["shop_case.py"]


@pytest.mark.parametrize(
    ("plugin", "problem"),
    [
        (lambda query, depth: 1 / 0, "answers: 5 of 5 queries failed; query 'q1': ZeroDivision"),
        (lambda query, depth: [], "answers: every reply is empty"),
        (lambda query, depth: ["a", "a"], "duplicates: in query 'q1', item 'a'"),
        (lambda query, depth: ["x"], "unknown_items"),
        (lambda query, depth: ["a", "b", "c", "7"], "depth: query 'q1' got 4 items for depth 3"),
        (lambda query, depth: [("a", 2), ("b", 1), ("c", 3)], "best_first"),
        (lambda query, depth: [("a", random.random())], "repeatable: 5 of 5"),
        (Stateful, "order: 2 of 5"),
        (TwoMinds, r"batch: .* gave \['b'\] and then \['a'\]"),
    ],
)
def test_each_breach_is_named(plugin, problem):
    with pytest.raises(AssertionError, match=problem):
        check_retriever(plugin, *CASE, "case.limit=3")


@pytest.mark.slow
def test_a_result_that_follows_the_hash_seed_is_caught(cli):
    cli.write("mine.py", "def retrieve(query, depth): return [('a', hash(query.text) % 1000)]")
    with pytest.raises(AssertionError, match="A new process gave another result"):
        check_retriever("mine:retrieve", *CASE)
