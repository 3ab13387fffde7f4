"""The made-up data of the three projects. It is the same on every run."""

import json
import random
from collections.abc import Iterable, Mapping
from datetime import date, timedelta

FIRST_DAYS, TEST_DAYS = 60, 14
_DEPARTMENTS, _PRODUCTS = 8, 240

COLOURS = ("red", "blue", "green", "black")
_PAIRS = (
    "shelter:tent cooker:stove lantern:lamp rucksack:backpack coat:jacket cup:mug teapot:kettle "
    "skillet:pan shovel:spade couch:sofa carpet:rug pillow:cushion quilt:blanket bicycle:bike "
    "cap:hat mitten:glove trainer:shoe jumper:sweater flask:bottle cord:rope pail:bucket "
    "brolly:umbrella seat:chair bureau:desk closet:wardrobe drape:curtain kayak:canoe oar:paddle "
    "hamper:basket dish:plate"
)
SYNONYMS = dict(pair.split(":") for pair in _PAIRS.split())
KNOWN_SYNONYMS = 20

OFFICES = ("Osaka", "Dublin", "Lima", "Denver", "Accra", "Oslo", "Perth", "Quito", "Riga", "Pune")
LATER_OFFICES = ("Turin", "Hanoi")
# Each sentence of the handbook, with the question that it answers. The last is paraphrased.
_FACTS = {
    "{} staff get {} days of paid leave.": "How many days of paid leave do {} staff get?",
    "{} receipts are due within {} days.": "When are {} receipts due?",
    "The {} notice period is {} days.": "What is the {} notice period?",
    "The {} training budget is {} credits.": "How large is the {} training budget?",
    "{} laptops are replaced after {} months.": "How often are {} laptops replaced?",
    "The {} garage has {} parking spaces.": "How many parking spaces has the {} garage?",
    "The {} canteen serves lunch for {} minutes.": "Roughly how long does {} lunch last?",
}

Question = dict[str, object]


def lines(records: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def orders(days: int, customers: int = 400, loyalty: float = 0.85) -> str:
    """A log of orders. That of fewer days is a prefix of that of more."""
    draw, rows = random.Random(1), ["date,user_id,item_id"]
    products = range(_PRODUCTS)
    appeal = [1 / (2 + product // _DEPARTMENTS) for product in products]
    for day in range(days):
        for customer in draw.sample(range(customers), customers // 7):
            own = slice(customer % _DEPARTMENTS, None, _DEPARTMENTS)
            shelf = own if draw.random() < loyalty else slice(None)
            [product] = draw.choices(products[shelf], appeal[shelf])
            rows.append(f"{date(2025, 1, 1) + timedelta(day)},c{customer:03},p{product:03}")
    return "\n".join(rows) + "\n"


def items(margin_unit: int = 1, count: int = _PRODUCTS) -> str:
    draw = random.Random(2)
    rows = (f"p{n:03},Product {n},{draw.random() * margin_unit:.3f}\n" for n in range(count))
    return "item_id,title,margin\n" + "".join(rows)


def catalogue() -> str:
    """Each description mentions another product, so a search has to weigh the titles."""
    nouns, rows = list(SYNONYMS.values()), ["id,title,text"]
    for n, noun in enumerate(nouns):
        for c, colour in enumerate(COLOURS):
            other = f"{COLOURS[c - 1]} {nouns[n - 1]}"
            rows.append(f"{colour}-{noun},{colour} {noun},Model {1000 + 4 * n + c}. Suits {other}.")
    return "\n".join(rows) + "\n"


def searches() -> list[Question]:
    asked = []
    for n, (synonym, noun) in enumerate(SYNONYMS.items()):
        asked += [("exact", f"{colour} {noun}", f"{colour}-{noun}") for colour in COLOURS]
        asked += [("synonym", f"{colour} {synonym}", f"{colour}-{noun}") for colour in COLOURS[:2]]
        asked.append(("plural", f"green {noun}s", f"green-{noun}"))
        if n < 19:
            asked.append(("code", f"model {1003 + 4 * n}", f"black-{noun}"))
    return [
        {"id": f"q{n:03}", "query": text, "kind": kind, "relevant": [product]}
        for n, (kind, text, product) in enumerate(asked)
    ]


def synonyms(count: int) -> str:
    return json.dumps(dict(list(SYNONYMS.items())[:count]), indent=2) + "\n"


def _sentences(office: str) -> list[str]:
    draw = random.Random(office)
    return [fact.format(office, draw.randrange(10, 60)) for fact in _FACTS]


def handbook(offices: Iterable[str]) -> dict[str, str]:
    return {
        f"data/handbook/{office.lower()}.md": "\n\n".join(["# Rules", *_sentences(office)]) + "\n"
        for office in offices
    }


def questions(offices: Iterable[str]) -> list[Question]:
    asked: list[Question] = []
    for office in offices:
        for n, (text, answer) in enumerate(zip(_FACTS.values(), _sentences(office), strict=True)):
            labels = {"relevant": [f"{office.lower()}.md"], "answers": [answer]}
            asked.append({"id": f"{office}-{n}", "question": text.format(office), **labels})
        unknown = f"Which pension fund covers {office} contractors abroad?"
        asked.append({"id": f"{office}-pension", "question": unknown, "unanswerable": True})
    return asked
