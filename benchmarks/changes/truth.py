"""Scores the system in the current folder as its users would meet it, without recoeval.

This shows that a harm is real and that a harmless change loses nothing. It runs as a script in a
copy of the work tree that has no cache, on the original questions, and on a log without its future.
"""

import csv
import json
import math
import sys
from collections import defaultdict
from datetime import date, timedelta
from importlib import import_module
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import yaml

Values = dict[str, list[float]]


def _table(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def _system(settings: dict[str, Any], **context: object) -> Any:
    module, name = settings["target"].split(":")
    system = getattr(import_module(module), name)(**settings["params"])
    system.prepare(SimpleNamespace(**context))
    return system


def _ndcg(listed: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = sum(gain for gain, item in zip(gains, listed, strict=False) if item in relevant)
    return found / sum(gains[: len(relevant)])


def recommender(config: dict[str, Any], exam: dict[str, Any]) -> Values:
    header, *rows = exam["log"].splitlines()
    cutoff = str(date.fromisoformat(rows[-1][:10]) - timedelta(exam["test_days"]))
    Path("data/orders.csv").write_text("\n".join([header, *(r for r in rows if r < cutoff)]))
    seen, wanted = defaultdict(dict), defaultdict(set)
    for day, user, item in csv.reader(rows):
        if day < cutoff:
            seen[user][item] = SimpleNamespace(user=user, item=item)
        elif item not in seen[user]:
            wanted[user].add(item)
    corpus = {row["item_id"]: row for row in _table("data/items.csv")}
    training = [row for history in seen.values() for row in history.values()]
    system = _system(config["retriever"], corpus=corpus, interactions=training)
    lists = {
        user: system.retrieve(SimpleNamespace(id=user, seed_items=list(seen[user])), 10)
        for user in wanted
    }
    listed = {item for items in lists.values() for item in items}
    return {
        "ndcg@10": [_ndcg(lists[user], wanted[user]) for user in wanted],
        "coverage": [item in listed for item in corpus],
    }


def search(config: dict[str, Any], exam: dict[str, Any]) -> Values:
    settings, values = config["retriever"], defaultdict(list)
    corpus = {row["id"]: row for row in _table("data/products.csv")}
    system = None if "url" in settings else _system(settings, corpus=corpus)
    for asked in exam["questions"]:
        if system:
            listed = system.retrieve(SimpleNamespace(text=asked["query"]), 10)
        else:
            listed = import_module("server").respond({"text": asked["query"], "depth": 10})["items"]
        for name in ("ndcg@10", f"ndcg@10 of kind={asked['kind']}"):
            values[name].append(_ndcg(listed, set(asked["relevant"])))
    return values


def rag(config: dict[str, Any], exam: dict[str, Any]) -> Values:
    corpus = {page.name: {"text": page.read_text()} for page in Path("data/handbook").iterdir()}
    system, values = _system(config["strategy"], corpus=corpus), defaultdict(list)
    for asked in exam["questions"]:
        reply = system.select(SimpleNamespace(text=asked["question"]), [])
        values["right answers"].append(reply["text"] in asked.get("answers", ["I don't know"]))
        for cited in reply["evidence"].get("citations", []):
            values["valid citations"].append(cited in reply["items"])
    return values


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())
    exam = json.load(sys.stdin)
    config = yaml.safe_load(Path(f"experiments/{exam['experiment']}.yaml").read_text())
    values = {"recommender": recommender, "search": search, "rag": rag}[exam["kind"]](config, exam)
    print(json.dumps({name: fmean(own) for name, own in values.items()}))
