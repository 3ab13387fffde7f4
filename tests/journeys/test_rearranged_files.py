"""A clean file with its columns shuffled, renamed, nested or added to gives the clean result, or
is refused. It never gives another number."""

import csv
import io
import json
import random
from dataclasses import dataclass

import pytest

TRIES = 30
COLOURS = ("red", "blue", "green", "grey", "pink", "teal")
_PAIRS = [(q, d) for q in range(4) for d in range(5)]


@dataclass
class Kind:
    """A job whose file `given` varies.

    `columns` maps each clean name to its values, and `names` to other names that people give it.
    `further` are columns that say something else, some under a name that could mislead.
    """

    job: str
    columns: dict
    names: dict
    further: dict


def scattered(count, step, scale=1):
    return [(row * step + 3) % 7 * scale for row in range(count)]


QUERIES, DOCS = [f"q{q}" for q, _ in _PAIRS], [f"d{(q + d) % 7}" for q, d in _PAIRS]
ID_NAMES = {"query_id": "qid Query topic search_id who", "doc_id": "docno item sku page_no what"}
OF_PAIRS = {
    "note": [f"seen {n}" for n in scattered(20, 2)],
    "shop_id": [f"s{n}" for n in scattered(20, 3)],
    "id": list(range(20)),
    "product_id": [f"p{n}" for n in range(20)],
    "price": scattered(20, 4, 1.5),
}
_EVENTS = random.Random(0).sample([(u, n) for u in range(6) for n in range(4)], 24)
KINDS = {
    "judgments": Kind(
        "case=qrels case.path=given retriever.path=run measures=[ndcg@3,mrr]",
        {"query_id": QUERIES, "doc_id": DOCS, "relevance": [n % 4 % 3 for n in scattered(20, 1)]},
        {**ID_NAMES, "relevance": "label Grade rating score y_true verdict"},
        {**OF_PAIRS, **dict.fromkeys(("target", "y_pred", "prediction"), scattered(20, 5))},
    ),
    "run": Kind(
        "case=qrels case.path=judgments retriever.path=given measures=[ndcg@3,mrr]",
        {"query_id": QUERIES, "doc_id": DOCS, "score": scattered(20, 3, 0.125)},
        {**ID_NAMES, "score": "similarity prediction relevance value y_pred bm25"},
        {**OF_PAIRS, **dict.fromkeys(("label", "rating", "prob"), scattered(20, 5))},
    ),
    "log": Kind(
        "case=interactions case.path=given case.split=leave_last retriever=popular measures=[mrr]",
        {
            "user_id": [f"u{u}" for u, _ in _EVENTS],
            "item_id": [f"i{(u * u + n * (u % 2 + 1)) % 9}" for u, n in _EVENTS],
            "timestamp": [1_700_000_000 + 86_400 * n + u for u, n in _EVENTS],
        },
        {
            "user_id": "customer uid visitor_id shopper_id who",
            "item_id": "sku asin movie wine_id what",
            "timestamp": "ts date bought_at when",
        },
        {
            "note": [f"seen {n}" for n in scattered(24, 2)],
            "shop_id": [f"s{n}" for n in scattered(24, 3)],
            "id": list(range(24)),
            "parent_asin": [f"p{n}" for n in scattered(24, 1)],
            "account_id": [f"a{n}" for n in scattered(24, 5)],
            "session_id": [f"v{n // 2}" for n in range(24)],
            "created_at": [1_600_000_000 + n for n in scattered(24, 4, 1000)],
            "price": scattered(24, 4, 1.5),
        },
    ),
    "questions": Kind(
        "case=qa case.path=given case.corpus=corpus measures=[mrr]",
        {
            "id": [f"q{n}" for n in range(6)],
            "question": [f"Which kettle is {colour}?" for colour in COLOURS],
            "relevant": [f"d{n - n % 3 // 2}" for n in range(6)],
        },
        {
            "id": "qid number",
            "question": "query input text asked",
            "relevant": "doc_id gold_doc source right_one",
        },
        {
            "note": ["a pink kettle"] * 6,
            "text": ["The grey kettle is sold out."] * 6,
            "sources": ["d5"] * 6,
            "url": [f"page/{n}" for n in range(6)],
            "level": ["easy", "hard"] * 3,
        },
    ),
    "traces": Kind(
        "case=traces case.path=given judge=none measures=[exact_match,answer_rate]",
        {
            "question": [f"Which colour has kettle {n}?" for n in range(6)],
            "response": [*COLOURS[:3], "black", "white", ""],
            "reference": list(COLOURS),
        },
        {
            "question": "input query asked",
            "response": "answer output prediction reply",
            "reference": "ground_truth expected_output gold",
        },
        {
            "note": ["red"] * 6,
            "completion": ["blue"] * 6,
            "expected_answer": ["black"] * 6,
            "latency": scattered(6, 2, 40),
            "model": ["small", "large"] * 3,
        },
    ),
}


def as_csv(columns, separator=",", header=True):
    text = io.StringIO()
    rows = [*[list(columns)] * header, *zip(*columns.values(), strict=True)]
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def rearranged(kind, draw):
    named = [
        (draw.choice(kind.names[name].split()) if draw.random() < 0.35 else name, values)
        for name, values in kind.columns.items()
    ]
    added = draw.sample(sorted(kind.further), draw.randrange(3))
    named += [(name, kind.further[name]) for name in added if name not in dict(named)]
    draw.shuffle(named)
    columns = dict(named)
    if draw.random() < 0.5:
        return as_csv(columns, draw.choice(",;\t|"))
    inner = draw.sample(list(columns), draw.choice([0, 0, 1, 2]))
    key, as_text = draw.choice(["metadata", "fields"]), draw.random() < 0.3
    lines = []
    for row in zip(*columns.values(), strict=True):
        record = dict(zip(columns, row, strict=True))
        if nested := {name: record.pop(name) for name in inner}:
            record[key] = json.dumps(nested) if as_text else nested
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


@pytest.mark.parametrize("name", KINDS)
def test_a_rearranged_file_gives_the_clean_result_or_is_refused(cli, name):
    kind = KINDS[name]
    for other in ("judgments", "run"):
        cli.write(other, as_csv(KINDS[other].columns))
    documents = {"id": [f"d{n}" for n in range(6)], "text": [f"A {c} kettle." for c in COLOURS]}
    cli.write("corpus", as_csv(documents))

    def outcome(text):
        cli.write("given", text)
        return cli(*kind.job.split(), "drift=none", "references=[]", code=None)

    clean = outcome(as_csv(kind.columns)).measures
    assert all(0 < value < 1 for value in clean.values())
    read, wrong = 0, []
    for seed in range(TRIES):
        result = outcome(text := rearranged(kind, random.Random(seed)))
        if result.code != 2:
            read += 1
            # A further column of numbers may be reported as a measure of its own.
            is_clean = result.code == 0 and clean.items() <= result.measures.items()
            wrong += [text.splitlines()[0]] * (not is_clean)
    assert not wrong, "\n".join(wrong)
    assert read > TRIES / 4, "refusing every file would pass too"
