"""The size of a large baseline, and of run folders under `output.compact`.

Each part also checks that the small form gives what the plain one does.
"""

import json
import shutil
import subprocess
import uuid
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import generated
from benchmarks.logs import ROWS, SIX_MEASURES
from benchmarks.records import Json
from benchmarks.rows import met
from benchmarks.run_files import MEASURES
from benchmarks.timing import RECOEVAL, run_process

BASELINE_BYTES, COMPACT_SHARE = 4_000_000, 1 / 5
_QUERIES = 100_000
_LOG_JOB = ("case=interactions", "case.path=log.csv", "retriever=item_knn", SIX_MEASURES)


def _printed(folder: Path, *arguments: object) -> str:
    return run_process([*RECOEVAL, *arguments], folder).output


def _accepted(folder: Path, run: str) -> dict[Path, bytes]:
    shutil.rmtree(folder / "experiments", ignore_errors=True)
    _printed(folder, "accept", run)
    return {path: path.read_bytes() for path in (folder / "experiments").rglob("*.json")}


def _with_uuids(folder: Path) -> None:
    """The log with a UUID for each user and item, and a table that puts the users in 20 slices."""
    random, log = np.random.default_rng(7), pl.read_csv(folder / "log.csv")
    generated.slice_table(folder / "users.csv", _QUERIES, columns=4, values=5)
    users, items = (
        pl.Series([str(uuid.UUID(bytes=random.bytes(16), version=4)) for _ in range(count)])
        for count in (_QUERIES, log["item"].n_unique() * 2)
    )
    log = log.with_columns(user=users.gather(log["user"]), item=items.gather(log["item"]))
    log.write_csv(folder / "log.csv")
    table = pl.read_csv(folder / "users.csv").drop("query")
    table.insert_column(0, users.alias("user")).write_csv(folder / "users.csv")


def _rule(verdict: Json) -> Json:
    """All that decides. Churn is left out, as it counts only what a baseline keeps of a list."""
    comparison = {key: own for key, own in verdict["comparison"].items() if key != "churn"}
    return {"status": verdict["status"], "reasons": verdict["reasons"], **comparison}


def _baseline(work: str, folder: Path, job: list[str], change: str) -> Json:
    """The gate on the packed baseline must find what `diff` finds between the two whole runs."""
    job = [*job, "references=[]", "drift.name=sized", "output.compact=true"]
    _printed(folder, *job, "drift=none", "output.dir=before")
    (content,) = _accepted(folder, "before").values()
    gate = [*RECOEVAL, *job, change, "drift=gate", "output.dir=after"]
    if (done := subprocess.run(gate, cwd=folder, capture_output=True, text=True)).returncode > 1:
        raise RuntimeError(f"the gate failed:\n{done.stderr}")
    gated = json.loads((folder / "after" / "verdict.json").read_bytes())
    if _rule(gated) != _rule(json.loads(_printed(folder, "diff", "before", "after"))):
        raise RuntimeError(f"{work}: the packed baseline gives another verdict")
    head = json.loads(content)
    return {
        "work": work,
        "queries": head["query_count"],
        "lists_cut_at": head.get("lists_cut_at"),
        "verdict": gated["status"],
        "bytes": len(content),
        "at_most": BASELINE_BYTES,
    }


def baselines(folder: Path) -> list[Json]:
    generated.shop_log(folder / "log.csv", ROWS)
    change = "retriever.neighbors=5"
    rows = [_baseline("The shop's log, six measures", folder, [*_LOG_JOB], change)]
    _with_uuids(folder)
    slices = ",".join(f"trait{number}" for number in range(4))
    job = [*_LOG_JOB, "case.users=users.csv", f"case.slices=[{slices}]", "output.redact=false"]
    rows.append(_baseline("That log with UUIDs, unredacted, and 20 slices", folder, job, change))
    for seed, name in enumerate(("before.txt", "after.txt")):
        generated.trec_files(folder, _QUERIES, 20, name, seed)
    generated.slice_table(folder / "slices.csv", _QUERIES, columns=4, values=5)
    job = ["case=qrels", "case.path=qrels.txt", "case.slices=slices.csv", MEASURES]
    job.append("retriever.path=before.txt")
    work = "A run file, five measures, 20 slices"
    return [*rows, _baseline(work, folder, job, "retriever.path=after.txt")]


def _sizes(folder: Path) -> Json:
    """`blocks` are the bytes that the files and folders take on the disk."""
    paths = [folder, *folder.rglob("*")]
    return {
        "bytes": sum(path.stat().st_size for path in paths if path.is_file()),
        "blocks": sum(512 * path.stat().st_blocks for path in paths),
    }


def _folders(work: str, folder: Path, *job: str) -> Json:
    """Both must print the same, and the last job of each must make the same baseline."""
    sizes, seen = {}, []
    for name, is_compact in (("plain", "false"), ("compact", "true")):
        run = folder / name
        shutil.rmtree(run, ignore_errors=True)
        own = "drift=none", f"output.dir={name}", f"output.compact={is_compact}"
        printed, sizes[name] = _printed(folder, *job, *own), _sizes(run)
        last = max((path for path in run.iterdir() if path.is_dir()), default=run)
        seen.append((printed, _accepted(folder, str(last))))
    if seen[0] != seen[1]:
        raise RuntimeError(f"{work}: the compact folder gives another report or baseline")
    return {"work": work, **sizes, "at_most": COMPACT_SHARE}


def folders(folder: Path) -> list[Json]:
    generated.shop_log(folder / "log.csv", ROWS)
    return [
        _folders("The shop's log, with its reference", folder, *_LOG_JOB),
        _folders("500 `dense` jobs", folder, "-m", "case=dense", "seed=range(500)"),
        _folders("50 `shop` jobs", folder, "-m", "case=shop", "seed=range(50)"),
    ]


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _marked(target: str, is_met: bool) -> str:
    return f"{target}: {met(is_met)}"


def table_row(row: Json) -> Json:
    """For a row of either part. Each part makes a table of its own."""
    if "compact" not in row:
        cut = row["lists_cut_at"]
        return {
            "Baseline": row["work"],
            "Queries": f"{row['queries']:,}",
            "Items kept of each list": "All" if cut is None else str(cut),
            "Size": f"{row['bytes'] / 1e6:.2f} MB",
            "Target": _marked(f"{row['at_most'] / 1e6:g} MB", row["bytes"] <= row["at_most"]),
        }
    shares = [row["compact"][unit] / row["plain"][unit] for unit in ("bytes", "blocks")]
    return {
        "Run folder": row["work"],
        "Default": _megabytes(row["plain"]["bytes"]),
        "Compact": _megabytes(row["compact"]["bytes"]),
        "Share": f"{shares[0]:.0%}",
        "Share of disk blocks": f"{shares[1]:.0%}",
        "Target": _marked(f"{row['at_most']:.0%}", max(shares) <= row["at_most"]),
    }
