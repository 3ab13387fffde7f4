"""Writes the benchmark reports and the reference lists into the manual, at its markers.

The manual shows no targets. This command prints those that the reports miss.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chunks, gate_tables, impressions, logs, reference, sizes
from benchmarks.records import ROOT, Json, read_report
from benchmarks.rows import met
from recoeval.io.files import write_atomic
from recoeval.io.layouts import LAYOUTS

PAGES = [
    ROOT / "README.md",
    *(
        ROOT / "docs" / f"{name}.md"
        for name in ("performance", "quality", "files", "keys", "measures")
    ),
]
_MARKED = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PARTS = {
    "logs": ("speed", ("item_knn", "vectors", "against", "impressions")),
    "large_logs": ("speed", ("sample", "partitions", "shards")),
    "runs": ("speed", ("trec", "gate")),
    "playlists": ("speed", ("playlist",)),
    "text": ("speed", ("bm25", "embeddings")),
    "small_jobs": ("speed", ("start", "sweep", "tuning", "history")),
    "release": ("speed", ("release",)),
    "chunks": ("chunks", ("xquad",)),
    "scale": ("scale", ("run_lines", "interactions", "sample", "next_item", "jobs")),
    "sparse_ease": ("scale", ("sparse_ease",)),
    "baselines": ("scale", ("baselines",)),
    "folders": ("scale", ("folders",)),
    "bounded": ("scale", ("bounded",)),
    "quality": (
        "quality",
        ("trec_eval", "movielens", "scifact", "questions", "conversations", "refusals", "speech"),
    ),
    "changes": ("quality", ("changes",)),
    "clicks": ("quality", ("clicks",)),
    "order": ("order", ("beauty",)),
    "order_time": ("order", ("time",)),
    "order_validation": ("order", ("validation",)),
    "qags": ("judges", ("qags",)),
    "llmjudge": ("judges", ("llmjudge",)),
    **{name: ("gate", (name,)) for name in gate_tables.TABLES},
}


def _rows(report: str, *parts: str) -> list[Json]:
    return [row for part in parts for row in read_report(report)["parts"][part]["rows"]]


def _cost(seconds: float, megabytes: float | None = None) -> str:
    time = f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
    return f"{time}, {megabytes:,.0f} MB" if megabytes else time


def _multiple(ratio: float) -> str:
    return f"{1 / ratio:.2g}x as fast" if ratio < 0.9 else f"{ratio:.2f}x the time"


def _speed(row: Json) -> Json:
    ours, theirs = map(_cost, row["seconds"], row["megabytes"])
    ratio, target = row["seconds"][0] / row["seconds"][1], row["at_most"]
    goal = "None"
    if target:
        wanted = f"{1 / target:.2g}x as fast" if target < 1 else f"Within {target:g}x"
        goal = f"{wanted}: {met(ratio <= target)}"
    if memory := row.get("memory_at_most"):
        wanted = "No more memory" if memory == 1 else f"Memory within {memory:g}x"
        goal += f". {wanted}: {met(row['megabytes'][0] <= memory * row['megabytes'][1])}"
    if room := row.get("megabytes_at_most"):
        goal += f". {room:,} MB: {met(row['megabytes'][0] <= room)}"
    peer = f"{row['peer']}: {theirs}"
    return {
        "Work": row["work"],
        "recoeval": ours,
        "Peer": peer,
        "Ratio": _multiple(ratio),
        "Target": goal,
    }


def _scale(row: Json) -> Json:
    usual, tenfold = map(_cost, row["seconds"], row["megabytes"])
    time, memory = (row[key][1] / row[key][0] for key in ("seconds", "megabytes"))
    goal = "None"
    if most := row.get("at_most"):
        room = row["megabytes_at_most"]
        goal = f"Time {most}x: {met(time <= most)}. {room:,} MB: {met(row['megabytes'][1] <= room)}"
    return {
        "Input": row["unit"],
        "Usual": f"{row['sizes'][0]:,}: {usual}",
        "Ten times": f"{row['sizes'][1]:,}: {tenfold}",
        "Growth": f"Time {time:.1f}x, memory {memory:.1f}x",
        "Target": goal,
    }


def _bounded(row: Json) -> Json:
    cells = [
        f"{_cost(s)}, recall {r:.2f}" for s, r in zip(row["seconds"], row["recall"], strict=True)
    ]
    return {"Tracks": f"{row['tracks']:,}", "`full`": cells[0], "`bounded`": cells[1]}


def _quality(row: Json) -> Json:
    return {
        "Data": row["data"],
        "Overrides": f"`{row['system'].replace('DATA/', '')}`",
        "Measure": row["measure"],
        "recoeval": f"{row['value']:.4f}",
        "Reference": row["reference"] or "",
    }


def _qags(row: Json) -> Json:
    columns = ("Judge", "AUC", "95% interval", "Sensitivity", "Specificity", "Its mean", "People's")
    return {name: row[name] for name in columns}


def _llmjudge(row: Json) -> Json:
    held = ("Held, 200 labels", "Held, 30 labels")
    return {name: row[name] for name in ("Judge", "Kappa (published)", "Alpha (published)", *held)}


def _table(rows: Sequence[Json]) -> str:
    header = [name for name in rows[0] if name != "Target"]
    head, *body = (
        f"| {' | '.join(line)} |\n"
        for line in [header, *([str(r[n]) for n in header] for r in rows)]
    )
    return "".join([head, "|---" * len(header) + "|\n", *body])


def _machines(page: str) -> str:
    """Say when and where the page's figures were measured."""
    shown = [_PARTS[found[1]] for found in _MARKED.findall(page) if found[1] in _PARTS]
    made = [read_report(own)["parts"][part]["provenance"] for own, parts in shown for part in parts]
    machines = {
        f"{own['hardware']['cpu']} with {own['hardware']['cores']} cores and "
        f"{own['hardware']['ram_gb']:.0f} GB, under Python {own['packages']['python']}"
        for own in made
    }
    days = sorted({own["generated_at"][:10] for own in made})
    when = f"on {days[0]}" if len(days) == 1 else f"between {days[0]} and {days[-1]}"
    return f"The figures were measured {when}, on {'; '.join(sorted(machines))}.\n"


def _lead(row: Json) -> str:
    ours, theirs = row["seconds"]
    return f"{_cost(ours)}, {_multiple(ours / theirs)}"


def _headline() -> str:
    log, trec, start = (_rows("speed", part)[0] for part in ("item_knn", "trec", "start"))
    alarms = max(share for row in _rows("gate", "false_alarms") for share in row["flagged"])
    fall = _rows("gate", "harms")[0]
    return (
        f"- [Speed](docs/performance.md): a log of 2 million rows becomes a report in {_lead(log)} "
        f"as RecTools.\n  A run of 7 million lines is scored in {_lead(trec)} as "
        f"trec_eval. A small job takes {_cost(start['seconds'][0])}.\n"
        f"- [The gate](docs/quality.md#the-gate), in simulation and with nothing declared: at most "
        f"{alarms:.1%} false alarms\n  from 20 queries up. It caught {fall['flagged']:.0%} of the "
        f"falls from 80% right to 50% on {fall['queries']} questions,\n  with a median of "
        f"{fall['extra_runs']:g} extra runs.\n"
    )


def _section(name: str, page: str) -> str:
    if name == "machines":
        return _machines(page)
    if name == "layouts":
        return _table(list(map(reference.layout_row, LAYOUTS)))
    if name in ("keys", "measures", "invariants"):
        return getattr(reference, name)()
    if name == "headline":
        return _headline()
    return _table(_drawn(name))


def _drawn(name: str) -> list[Json]:
    report, parts = _PARTS[name]
    if name == "changes":
        return gate_tables.changes_by_project(_rows(report, *parts))
    draw = {
        **{name: _speed for name, (own, _) in _PARTS.items() if own == "speed"},
        "sparse_ease": logs.sparse_ease_row,
        "baselines": sizes.table_row,
        "folders": sizes.table_row,
        "chunks": chunks.table_row,
        "scale": _scale,
        "bounded": _bounded,
        "quality": _quality,
        "clicks": impressions.table_row,
        "order": dict,
        "order_time": _speed,
        "order_validation": dict,
        "qags": _qags,
        "llmjudge": _llmjudge,
        **gate_tables.TABLES,
    }
    return [draw[name](row) for row in _rows(report, *parts)]


def rendered(page: Path) -> str:
    text = page.read_text(encoding="utf-8")
    return _MARKED.sub(lambda found: found[1] + _section(found[2], text) + found[3], text)


if __name__ == "__main__":
    for path in PAGES:
        write_atomic(path, rendered(path).encode())
    for row in (row for name in _PARTS for row in _drawn(name)):
        if met(False) in row.get("Target", ""):
            print(*row.values(), sep=" | ")
