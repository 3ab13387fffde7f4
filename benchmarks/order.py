"""`retriever=next_item` beside published sequence models, and beside `item_knn`."""

import json
from pathlib import Path

import numpy as np

from benchmarks.records import Json, public_data, record
from benchmarks.timing import RECOEVAL, processes, run_process

_MEASURES = ("recall@10", "ndcg@10")
_JOB = (*RECOEVAL, "case=interactions", "references=[]", "drift=none")
_LAST = "case.split=leave_last"
# all_rank.PNG of github.com/RUCAIBox/CIKM2020-S3Rec.
_PUBLISHED = {"SASRec, published": (0.0605, 0.0318), "S3-Rec, published": (0.0647, 0.0327)}


def _beauty() -> Path:
    return public_data("amazon-beauty") / "Beauty.txt"


def _lines() -> list[list[str]]:
    return [line.split() for line in _beauty().read_text().splitlines()]


def _write(path: Path, lines: list[list[str]]) -> Path:
    path.write_text("".join(" ".join(line) + "\n" for line in lines))
    return path


def _values(folder: Path, *overrides: str) -> list[float]:
    sample = run_process([*_JOB, *overrides, f"measures=[{','.join(_MEASURES)}]"], folder)
    return [json.loads(sample.output)["system"]["measures"][name] for name in _MEASURES]


def _row(system: str, fitted: str, values: list[float]) -> Json:
    cells = {name: f"{value:.4f}" for name, value in zip(_MEASURES, values, strict=True)}
    return {"System": system, "Training rows": fitted, **cells}


def beauty(folder: Path) -> list[Json]:
    """The published models see the validation item in a history, and are not fitted on it."""
    lines, fewer, more = _lines(), "All but the last two", "All but the last"
    rows = [_row(name, fewer, list(values)) for name, values in _PUBLISHED.items()]
    later = "".join(f"{u},{a},other\n{u},{b},test\n" for u, *_, a, b in lines)
    (folder / "test.csv").write_text(f"user,item,event\n{later}")
    earlier = "".join(f"{u},{item},other\n" for u, *items in lines for item in items[:-2])
    train = folder / "train.csv"
    train.write_text(f"user,item,event\n{earlier}")
    alike = [f"case.path={train}", "case.test=test.csv", "case.split=next_item", "case.events=test"]
    for fitted, case in ((fewer, alike), (more, [f"case.path={_beauty()}", _LAST])):
        for name in ("item_knn", "next_item"):
            rows.append(_row(f"`{name}`", fitted, _values(folder, *case, f"retriever={name}")))
    return rows


def time(folder: Path) -> list[Json]:
    case = (*_JOB, f"case.path={_beauty()}", _LAST)
    sides = processes([[*case, f"retriever={n}"] for n in ("next_item", "item_knn")], folder, 5)
    return [
        {
            "work": "`next_item` on Amazon Beauty, the whole command",
            "peer": "`item_knn`",
            "seconds": [side.seconds for side in sides],
            "megabytes": [side.megabytes for side in sides],
            "at_most": 1.0,
        }
    ]


def _short_sessions(folder: Path) -> Path:
    """Beauty's histories without their test item, cut into pieces of two to six items."""
    random, pieces = np.random.default_rng(0), list[list[str]]()
    for line in _lines():
        items = line[1:-1]
        while len(items) >= 2:
            size = int(random.integers(2, 7))
            pieces.append([f"s{len(pieces) + 1}", *items[:size]])
            items = items[size:]
    return _write(folder / "sessions.txt", pieces)


def validation(folder: Path) -> list[Json]:
    films, stepwise = public_data("ml-latest-small") / "ratings.csv", "case.split=next_item"
    cases = [
        ("amazon-beauty", _beauty(), _LAST),
        ("amazon-beauty in short sessions", _short_sessions(folder), stepwise),
        ("ml-latest-small", films, _LAST),
        ("ml-latest-small", films, f"{_LAST} case.min_rating=4"),
        ("ml-latest-small", films, stepwise),
    ]
    rows = []
    for name, path, keys in cases:
        case = (f"case.path={path}", *keys.split(), "case.part=validation")
        models = ("popular", "item_knn", "next_item")
        values = {f"`{m}`": f"{_values(folder, *case, f'retriever={m}')[1]:.4f}" for m in models}
        rows.append({"Data": name, "Overrides": f"`{keys}`", **values})
    return rows


if __name__ == "__main__":
    record("order", {part.__name__: part for part in (beauty, time, validation)})
