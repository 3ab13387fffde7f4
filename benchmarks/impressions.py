"""`case=impressions` on simulated logs: its error against the truth, and its speed."""

import contextlib
import io
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.clicks import World, simulate
from benchmarks.records import Json
from benchmarks.rows import agree, row
from benchmarks.timing import RECOEVAL, processes
from recoeval.cli.main import main

_JOB = ("case=impressions", "case.path=log.csv", "references=[]", "drift.name=clicks")
_CLICKS = "expected_clicks@10"
_RANKERS = ("better", "equal", "worse")
# Each world, and the number of logs that are drawn from it.
_WORLDS = {
    "Position-based": (World(), 20),
    "Position-based, 10 of 15 items shown": (World(items=15), 5),
    "Cascade": (World("cascade"), 5),
    "Trust in the first result": (World("trust"), 5),
}


def _run(*arguments: str) -> Json:
    """Run the command in this process, and return the report that it prints."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        if main(list(arguments)) > 1:
            raise RuntimeError(err.getvalue())
    return {} if arguments[0] == "accept" else dict(json.loads(out.getvalue()))


def _naive_change(ranker: str) -> float:
    """The relative change in DCG@10 from the logged lists, with each click as a judgment."""
    run = pl.read_csv(f"{ranker}.csv").with_columns(
        rank=pl.col("score").rank(descending=True).over("query")
    )
    clicks = pl.read_csv("log.csv").filter(click=1).join(run, ["query", "item_id"], "left")
    new, old = clicks.select(pl.col("rank", "position").add(1).log(2).pow(-1).sum()).row(0)
    return float(new / old - 1)


def _trial(folder: Path, world: World, seed: int) -> list[Json]:
    """Accept the logged ranking, and gate each ranker against it."""
    folder.mkdir()
    truth, found = simulate(folder, world, seed), []
    with contextlib.chdir(folder):
        logged = _run(*_JOB)["system"]["measures"][_CLICKS]
        _run("accept")
        for name in _RANKERS:
            ranker = "retriever=file", f"retriever.path={name}.csv", f"output.dir={name}"
            system = _run(*_JOB, *ranker, "drift=gate")["system"]
            value = system["measures"][_CLICKS]
            low, high = system["uncertainty"][_CLICKS]["interval"]
            found.append(
                {
                    "true_change": truth[name] / truth["logged"] - 1,
                    "estimated_change": value / logged - 1,
                    "naive_change": _naive_change(name),
                    "error": abs(value / truth[name] - 1),
                    "covered": low <= truth[name] <= high,
                    "verdict": json.loads(Path(name, "verdict.json").read_bytes())["status"],
                }
            )
    return found


def clicks(folder: Path) -> list[Json]:
    rows = []
    for number, (name, (world, logs)) in enumerate(_WORLDS.items()):
        trials = [_trial(folder / f"{number}-{seed}", world, seed) for seed in range(logs)]
        for ranker, own in zip(_RANKERS, zip(*trials, strict=True), strict=True):
            changes = ("true_change", "estimated_change", "naive_change")
            rows.append(
                {
                    "world": name,
                    "ranker": ranker,
                    "logs": logs,
                    **{key: float(np.mean([one[key] for one in own])) for key in changes},
                    "largest_error": max(one["error"] for one in own),
                    "covered": sum(one["covered"] for one in own),
                    "verdicts": dict(Counter(one["verdict"] for one in own)),
                }
            )
    return rows


def table_row(measured: Json) -> Json:
    return {
        "Users": measured["world"],
        "Ranker": measured["ranker"],
        "True change": f"{measured['true_change']:+.1%}",
        "Estimated": f"{measured['estimated_change']:+.1%}",
        "Naive": f"{measured['naive_change']:+.1%}",
        "Largest error": f"{measured['largest_error']:.1%}",
        "Covered": f"{measured['covered']} of {measured['logs']}",
        "Gate": ", ".join(f"{n} {status}" for status, n in sorted(measured["verdicts"].items())),
    }


def impressions(folder: Path) -> list[Json]:
    truth = simulate(folder, World(requests=1_000_000, queries=10_000))["better"]
    job = "case=impressions", "case.path=log.csv", "retriever=file", "retriever.path=better.csv"
    peer = sys.executable, "-c", "import polars; polars.read_csv('log.csv')"
    ours, theirs = processes([[*RECOEVAL, *job, "drift=none"], peer], folder, 1)
    agree(json.loads(ours.output)["system"]["measures"][_CLICKS], truth, 0.05 * truth)
    work = "`expected_clicks@10` on 10,000,000 impressions"
    return [row(work, "Reading them with Polars", ours, theirs, 30) | {"megabytes_at_most": 2000}]
