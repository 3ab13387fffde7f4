"""A run's lines may stand in any order, and its ids may be long."""

import random
from contextlib import contextmanager

import polars as pl
import pytest

from recoeval.io.runs import ordering, plain_runs
from recoeval.model import progress
from recoeval.model.errors import InputError
from tests.io.samples import lists, run_of

QUERIES = [f"0b5e7c1a-aaaa-4bbb-8ccc-{number:012}" for number in range(300)]
# Neighbours differ in their last bit, their sign or their size alone.
SCORES = [1.0, 1 + 2**-52, 1 + 2**-51, -1.0, -1 - 2**-52, 0.0, -0.0, 5e-324, 1e300, -1e300]
ORDERS = {
    "shuffled": lambda line: 0,
    "shuffled within a query": lambda line: line[0],
    "by score across queries": lambda line: -line[2],
    "one part after another": lambda line: (line[2] > 0, line[0]),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(plain_runs, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(plain_runs, "_CHUNK_LINES", 700)
    monkeypatch.setattr(ordering, "BLOCK_ENTRIES", 900)
    monkeypatch.setattr(ordering, "_LINES_AT_ONCE", 500)


def lines_in(order):
    draw = random.Random(0)
    lines = [
        (query, f"msmarco_v2.1_doc_12_345678901#3_{draw.randrange(40)}", draw.choice(SCORES))
        for query in QUERIES
        for _ in range(400 if query == QUERIES[7] else draw.randint(1, 15))
    ]
    draw.shuffle(lines)
    return sorted(lines, key=ORDERS[order])


def text_of(lines, separator=" "):
    return "".join(separator.join([q, "Q0", d, "0", repr(s), "tag\n"]) for q, d, s in lines)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("separator", "hashes_collide"), [(" ", False), ("\t", True)])
def test_any_order_of_lines_gives_a_plain_sort(
    saved, monkeypatch, order, separator, hashes_collide
):
    if hashes_collide:
        monkeypatch.setattr(
            pl.Series, "hash", lambda ids: pl.zeros(len(ids), pl.UInt64, eager=True)
        )
    lines, asked = lines_in(order), [*QUERIES[:4:-1], "unanswered"]
    path = saved(text_of(lines, separator))
    assert plain_runs.read_plain_run(path) is not None
    run = run_of(path, asked)
    ranked = [sorted(((s, d) for q, d, s in lines if q == own), reverse=True) for own in asked]
    assert lists(run) == [[item for _, item in row] for row in ranked]
    assert run.lists.values.tolist() == [score for row in ranked for score, _ in row]
    # A repeat is told by its code, so two ids must never share one.
    distinct = [len(set(run.lists.row(row))) for row in range(len(asked))]
    assert distinct == [len({item for _, item in row}) for row in ranked]


def test_equal_ranks_keep_the_order_of_their_shuffled_lines(saved):
    lines = lines_in("shuffled")
    run = run_of(saved(text_of(lines)), QUERIES, "rank")
    assert lists(run) == [[d for q, d, _ in lines if q == own] for own in QUERIES]


def test_a_fault_deep_in_a_shuffled_run_names_its_line(saved):
    lines = text_of(lines_in("shuffled")).splitlines(keepends=True)
    lines[1999] = f"{QUERIES[0]} Q0 a 0 high tag\n"
    with pytest.raises(InputError, match=r"(?s)not a number.*deep\.txt.*line 2000"):
        run_of(saved("".join(lines), "deep.txt"), QUERIES)


def test_reading_and_ordering_advance_in_steps_to_their_totals(saved):
    shown = {}

    @contextmanager
    def display(label, total):
        yield shown.setdefault((label, total), []).append

    lines = lines_in("shuffled")
    path, token = saved(text_of(lines), "run.txt"), progress.display.set(display)
    try:
        run_of(path, QUERIES)
    finally:
        progress.display.reset(token)
    shown = {key: steps for key, steps in shown.items() if key[1] is not None}
    assert list(shown) == [
        ("reading run.txt", path.stat().st_size),
        ("ordering the run", len(lines)),
    ]
    assert all(len(steps) > 2 and sum(steps) == total for (_, total), steps in shown.items())
