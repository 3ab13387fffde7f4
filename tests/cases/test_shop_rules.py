"""Rules on a user's number and on availability, against plain loops over the same files."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest

from recoeval.systems.collaborative import recommender

JOB = ("case=interactions", "case.path=log.csv", "case.limit=5", "output.redact=false")
DATES = (
    "case.items=items.csv",
    *("case.columns.available_from=launch", "case.columns.available_until=last_day"),
)
AGES = ("case.items=items.csv", "case.users=users.csv")
AGES += ("case.constraints=[{field:min_age,max_user:Age}]",)
PLUGINS = """
class Careless:
    def prepare(self, context):
        self.context = context

    def retrieve(self, query, depth):
        return [item for item in self.offered(query) if item not in query.seed_items][:depth]

    def offered(self, query):
        return self.context.corpus

class Careful(Careless):
    def offered(self, query):
        return sorted(self.context.available_at(query.time))
"""


def day(number):
    return (date(2024, 1, 1) + timedelta(number)).isoformat()


def rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def lists(outcome):
    lines = map(json.loads, outcome.read("queries.jsonl").splitlines())
    return {line["query"]: line["items"] for line in lines if line["system"] == "system"}


@pytest.fixture
def shop(cli):
    draw = random.Random(3)
    spans = {f"i{n}": sorted(draw.sample(range(-20, 90), 2)) for n in range(60)}
    items = [f"{i},{draw.choice([0, 12, 18])},{day(a)},{day(b)}" for i, (a, b) in spans.items()]
    cli.write("items.csv", "\n".join(["item_id,min_age,launch,last_day", *items, "old,0,,"]))
    ages = [f"u{n},{draw.choice([8, 12, 17, 18, 40])}" for n in range(1, 80)]
    cli.write("users.csv", "\n".join(["user_id,age", *ages, "u0,"]))
    log = []
    for user in range(80):
        for at in sorted(draw.sample(range(70), 12)):
            item = draw.choice(["old", *(i for i, (a, b) in spans.items() if a <= at <= b)])
            log.append(f"u{user},{item},{day(at)} 15:30")
    cli.write("log.csv", "\n".join(["user_id,item_id,time", *log]))
    days = [(i, at, a <= at <= b) for i, (a, b) in spans.items() for at in range(70)]
    days += [("old", at, True) for at in range(70)]
    daily = [f"{i},{day(at)},{3 * has}" for i, at, has in days]
    cli.write("daily.csv", "\n".join(["sku,date,quantity", *reversed(daily)]))
    listed = [f"{i},{day(at)}" for i, at, has in days if has]
    cli.write("listed.csv", "\n".join(["item_id,date", *listed]))
    changes = [f"{i},{day(a)},1\n{i},{day(b + 1)},0" for i, (a, b) in spans.items()]
    cli.write("changes.csv", "\n".join(["item_id,date,in_stock", *changes, f"old,{day(0)},1"]))
    cli.write("plugins.py", PLUGINS)
    return cli


def was_available(item, moment):
    row = next(row for row in rows("items.csv") if row["item_id"] == item)
    return row["launch"] <= moment[:10] <= (row["last_day"] or "9")


def moment_of(query):
    user, _, number = query.partition("#")
    return [row["time"] for row in rows("log.csv") if row["user_id"] == user][int(number) - 1]


@pytest.mark.parametrize("model", ["popular", "item_knn", "ease", "next_item"])
def test_a_model_lists_the_best_of_what_was_available_and_suits_the_age(shop, model, monkeypatch):
    job = (*JOB, "case.split=next_item", f"retriever={model}")
    whole = lists(shop(*job, "case.limit=61"))
    ruled = shop(*job, *DATES, *AGES[1:])
    age = {row["user_id"]: int(row["age"] or -1) for row in rows("users.csv")}
    least = {row["item_id"]: int(row["min_age"]) for row in rows("items.csv")}
    expected = {}
    for query, ranked in whole.items():
        moment, own = moment_of(query), age[query.partition("#")[0]]
        expected[query] = [i for i in ranked if least[i] <= own and was_available(i, moment)][:5]
    assert lists(ruled) == expected
    assert sum(expected[query] != whole[query][:5] for query in whole) > 50
    monkeypatch.setattr(recommender, "_FEW_AUDIENCES", 10**6)
    assert lists(shop(*job, *DATES, *AGES[1:])) == expected


@pytest.mark.parametrize("stock", ["daily.csv", "listed.csv", "changes.csv"])
@pytest.mark.parametrize("split", ["case.split=leave_last", "case.folds=2"])
def test_each_form_of_a_stock_table_gives_the_lists_of_the_dates(shop, stock, split):
    by_dates = lists(shop(*JOB, split, *DATES))
    assert lists(shop(*JOB, split, f"case.stock={stock}")) == by_dates
    assert lists(shop(*JOB, split, f"case.stock={stock}", "case.items=items.csv")) == by_dates
    assert lists(shop(*JOB, split)) != by_dates


def test_a_system_that_ignores_the_rules_is_red(shop):
    job = (*JOB, "case.split=next_item", "retriever=python")
    careless = shop(*job, *DATES, "retriever.target=plugins:Careless", code=1)
    wrong = sum(
        not was_available(item, moment_of(query))
        for query, listed in lists(careless).items()
        for item in listed
    )
    assert careless.json["system"]["violations"]["unavailable"] == wrong > 0
    shop(*job, *DATES, "retriever.target=plugins:Careful")
    young = shop(*job, *AGES, "retriever.target=plugins:Careful", code=1)
    assert young.json["system"]["violations"]["user_range"] > 0
    assert "is outside its user's range" in young.read("summary.md")


def test_mmr_and_the_full_retriever_obey_them(shop):
    shop.write("first.py", "def select(query, candidates):\n    return candidates[:5]\n")
    own = ("retriever=full", "strategy=python", "strategy.target=first:select")
    for system in (own, ("strategy=mmr",)):
        counts = shop(*JOB, *DATES, *AGES[1:], *system).json["system"]["violations"]
        assert (counts["unavailable"], counts["user_range"]) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["case.stock=future.csv"], "no test item was available at its query's time"),
        (["case.stock=odd.csv"], "case.columns.stock=NAME"),
        (["case.stock=daily.csv", *DATES], "case.stock"),
        ([*DATES[1:]], "case.items"),
        (
            [*DATES, "case.columns.available_from=last_day", "case.columns.available_until=launch"],
            "before its first",
        ),
        ([*DATES, "case.split=leave_last", "case.columns.time=none"], "availability needs"),
        ([*AGES, "case.users=words.csv"], "a bound needs numbers"),
        (
            [*AGES, "case.constraints=[{field:min_age,min_user:age}]", "case.users=aged.csv"],
            "nothing is allowed",
        ),
    ],
)
def test_a_rule_that_cannot_be_checked_is_refused(shop, arguments, cause):
    shop.write("future.csv", "item_id,date,stock\nold,2030-01-01,1\n")
    shop.write("odd.csv", "item_id,date,bestand\nold,2024-01-01,0\n")
    shop.write("words.csv", "user_id,age\n" + "".join(f"u{n},adult\n" for n in range(80)))
    shop.write("aged.csv", "user_id,age\n" + "".join(f"u{n},99\n" for n in range(80)))
    assert cause in shop(*JOB, *arguments, code=2).err


def test_the_cold_group_counts_the_items_that_the_audit_counts(shop):
    late = "".join(f"\nu{n},new{n % 3},2024-03-20 10:00" for n in range(9))
    shop.write("log.csv", Path("log.csv").read_text().strip() + late)
    report = shop(*JOB).json
    cold = next(row for row in report["system"]["item_groups"] if row["group"] == "cold")
    assert cold["items"] == report["case"]["audit"]["cold_items"] >= 3


@pytest.mark.parametrize("brands", [["Oak", "oak", "OAK", "Elm"], ["Oak|x", "oak", "OAK|y", "Elm"]])
def test_a_cap_ignores_letter_case_as_the_other_rules_do(shop, brands):
    items = "".join(f"i{n},{brands[n % 4]}\n" for n in range(60))
    shop.write("items.csv", f"item_id,brand\n{items}old,\n")
    job = (*JOB, "case.items=items.csv", "case.constraints=[{field:brand,max_per_value:1}]")
    assert max(map(len, lists(shop(*job, "case.allow_seen=true")).values())) == 3
    shop.write("own.py", "def find(query, depth):\n    return ['i0', 'i1']\n")
    own = shop(
        *job, "case.allow_seen=true", "retriever=python", "retriever.target=own:find", code=1
    )
    assert own.json["system"]["violations"]["group_cap"] == own.json["case"]["queries"]
