"""Made-up data for the examples: model-written words, combined by a seeded generator.

Each function returns the text of its files, by their path under experiments/data.
"""

import json
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import product
from random import Random
from typing import TypeVar

Choice = TypeVar("Choice")

_DEPARTMENTS = {
    "camping": ("tent", "hammock", "lantern", "stove"),
    "clothing": ("jacket", "scarf", "sweater", "cap"),
    "kitchen": ("kettle", "pan", "bowl", "mug"),
    "cycling": ("helmet", "saddle", "pump", "bell"),
    "office": ("desk", "chair", "lamp", "shelf"),
    "garden": ("spade", "hose", "planter", "bench"),
}
_COLOURS = ("red", "blue", "green", "black", "white", "yellow")
_PRODUCTS = [
    (department, colour, thing)
    for department, things in _DEPARTMENTS.items()
    for thing, colour in product(things, _COLOURS)
]
_CUSTOMERS, _DAYS, _FIRST_DAY = 400, 90, date(2025, 1, 1)

_OFFICES = ("Lisbon", "Oslo", "Nairobi", "Osaka", "Denver", "Lima", "Perth", "Dublin")
# A sentence with a place for a number, the least such number, and a question that it answers.
_FACTS = (
    ("Staff get {} days of paid leave a year.", 22, "How many days of leave do {} staff get?"),
    ("Travel receipts are due within {} days.", 7, "When are travel receipts due in {}?"),
    ("The front door opens at {} in the morning.", 5, "When does the {} front door unlock?"),
    ("Laptops are replaced after {} months.", 24, "How often are laptops replaced in {}?"),
    ("The garage has {} parking spaces.", 12, "How many parking spaces does {} offer?"),
    ("New parents may stay home for {} weeks.", 14, "How long can new parents in {} stay home?"),
)
_NOT_COVERED = ("Is there a pension plan in {}?", "Can I bring my dog to the {} office?")


def _pick(random: Random, choices: Sequence[Choice], skew: float = 1.0) -> Choice:
    """A `skew` above 1 favours the first. Only `random()` is the same in every Python version."""
    return choices[int(len(choices) * random.random() ** skew)]


def _csv(header: str, rows: Iterable[Iterable[object]]) -> str:
    return "".join(f"{line}\n" for line in (header, *(",".join(map(str, row)) for row in rows)))


def _numbered(queries: Iterable[dict[str, object]]) -> str:
    return "".join(json.dumps({"id": f"q{n:02}"} | own) + "\n" for n, own in enumerate(queries, 1))


def orders() -> dict[str, str]:
    """Each customer buys mostly from one department, and some products sell better than others."""
    random, rows = Random(0), set()
    for customer in range(1, _CUSTOMERS + 1):
        favourite = _pick(random, list(_DEPARTMENTS))
        liked = [own for own in _PRODUCTS if own[0] == favourite]
        for _ in range(_pick(random, range(3, 16))):
            _, colour, thing = _pick(random, liked if random.random() < 0.85 else _PRODUCTS, 1.5)
            day = _FIRST_DAY + timedelta(_pick(random, range(_DAYS)))
            rows.add((day, f"c{customer:03}", f"{colour}-{thing}"))
    products = ((f"{c}-{thing}", f"{c.title()} {thing}", own) for own, c, thing in _PRODUCTS)
    return {
        "recommender/orders.csv": _csv("date,user_id,item_id", sorted(rows)),
        "recommender/products.csv": _csv("item_id,title,department", products),
    }


def catalogue() -> dict[str, str]:
    """Each description also names another product, which misleads a search that ignores titles."""
    random, documents = Random(0), []
    for department, colour, thing in _PRODUCTS:
        _, other_colour, other = _pick(random, [own for own in _PRODUCTS if own[2] != thing])
        text = f"A {thing} from our {department} range. It suits the {other_colour} {other}."
        documents.append((f"{colour}-{thing}", f"{colour.title()} {thing}", text))
    queries: list[dict[str, object]] = []
    for thing in (thing for things in _DEPARTMENTS.values() for thing in things):
        any_colour = {f"{colour}-{thing}": 1 for colour in _COLOURS}
        queries.append({"query": thing, "kind": "broad", "relevant": any_colour})
        for colour in (_pick(random, _COLOURS[:3]), _pick(random, _COLOURS[3:])):
            grades = any_colour | {f"{colour}-{thing}": 3}
            queries.append({"query": f"{colour} {thing}", "kind": "specific", "relevant": grades})
    return {
        "search/products.csv": _csv("id,title,text", documents),
        "search/queries.jsonl": _numbered(queries),
    }


def handbook() -> dict[str, str]:
    """A page for each office of a company, and questions, of which the pages leave some open."""
    random, pages = Random(0), {}
    questions: list[dict[str, object]] = []
    for number, office in enumerate(_OFFICES):
        page, lines = f"{office.lower()}.md", [f"# {office} office"]
        for fact, least, question in _FACTS:
            lines.append(fact.format(least + _pick(random, range(6))))
            asked = question.format(office)
            questions.append({"question": asked, "relevant": [page], "answers": lines[-1:]})
        asked = _NOT_COVERED[number % len(_NOT_COVERED)].format(office)
        questions.append({"question": asked, "unanswerable": True})
        pages[f"rag/handbook/{page}"] = "\n\n".join(lines) + "\n"
    return pages | {"rag/questions.jsonl": _numbered(questions)}
