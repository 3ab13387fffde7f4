"""A shop's log, from its CSV file to the report."""

import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks import generated
from benchmarks.peer_environments import python_with
from benchmarks.records import PEERS, ROOT, Json, public_data
from benchmarks.released import FIRST, released
from benchmarks.rows import agree, met, row
from benchmarks.timing import RECOEVAL, Sample, processes, run_process

ROWS, DAYS = 2_000_000, 40
SIX_MEASURES = "measures=[ndcg@10,recall@10,precision@10,map@10,mrr@10,success@10]"
_JOB = (*RECOEVAL, "case=interactions", SIX_MEASURES, "references=[]", "drift=none")
_SHOP = (*_JOB, "case.path=log.csv", "output.dir=run")
_LARGEST_LOSS = 0.03
_SPARSE_MEGABYTES = 4000


def _ndcg(sample: Sample) -> float:
    value: float = json.loads(sample.output)["system"]["measures"]["ndcg@10"]
    return value


def item_knn(folder: Path) -> list[Json]:
    peer = [python_with("rectools", "rectools==0.19.0"), PEERS / "rectools_knn.py", "log.csv"]
    generated.shop_log(folder / "log.csv", ROWS)
    ours, theirs = processes([[*_SHOP, "retriever.shrink=0"], peer], folder, 3)
    # RecTools' cutoff counts repeated rows, and it gives a user without history no list.
    agree(_ndcg(ours), json.loads(theirs.output)["ndcg@10"], 0.02 * _ndcg(ours))
    work = f"`item_knn` on a log of {ROWS:,} rows"
    return [row(work, "RecTools 0.19 with implicit", ours, theirs, 1 / 4, memory_at_most=1)]


def sampled_job(folder: Path, days: int) -> list[object]:
    """`popular` on daily files of a million rows. They are kept in RECOEVAL_GENERATED, if set."""
    kept = Path(os.environ.get("RECOEVAL_GENERATED", folder)).resolve()
    log = generated.daily_files(kept / f"daily-{days}", days, 1_000_000, 50_000 * days)
    return [*_JOB, "retriever=popular", "case.sample=50000", "output.dir=run", f"case.path={log}"]


def sample(folder: Path) -> list[Json]:
    job = sampled_job(folder, DAYS)
    peer = [sys.executable, PEERS / "streaming_popular.py", str(job[-1]).partition("=")[2]]
    ours, theirs = processes([job, peer], folder, 3)
    # The script draws another sample, and counts repeated rows in its cutoff and in popularity.
    agree(_ndcg(ours), json.loads(theirs.output)["ndcg@10"], 0.05 * _ndcg(ours))
    work = f"`popular` for 50,000 users of {DAYS} million rows in {DAYS} files"
    return [row(work, "A streaming Polars script", ours, theirs, 5) | {"megabytes_at_most": 1500}]


def partitions(folder: Path) -> list[Json]:
    whole = generated.daily_files(folder / "all" / "log", 400, 50_000, 100_000)
    week = sorted(whole.iterdir())[-7:]
    for day in week:
        shutil.copytree(day, folder / "week" / "log" / day.name)
    rows = []
    for since in (week[0].name.removeprefix("date="), "-7d"):
        job = [*_JOB, "retriever=popular", f"case.since={since}", "output.dir=run"]
        jobs = [[*job, f"case.path={name}/log"] for name in ("all", "week")]
        ours, theirs = processes(jobs, folder, 3)
        agree(_ndcg(ours), _ndcg(theirs), 0)
        work = f"The last 7 of 400 daily partitions, with `case.since={since}`"
        rows.append(row(work, "A folder of only those 7", ours, theirs, 1.5))
    return rows


def ease(folder: Path) -> list[Json]:
    """One round, because the release takes minutes."""
    generated.shop_log(folder / "log.csv", ROWS)
    ours, theirs = (
        run_process(["env", f"PYTHONPATH={root}", *_SHOP, "retriever=ease"], folder)
        for root in (ROOT, released(FIRST, folder / "released"))
    )
    agree(_ndcg(ours), _ndcg(theirs), 0.00005)
    return [row(f"`ease` on a log of {ROWS:,} rows", f"Release {FIRST}", ours, theirs, 1 / 2)]


def sparse_ease(folder: Path) -> list[Json]:
    """The last catalogue is too large for exact EASE."""
    generated.shop_log(folder / "log.csv", ROWS)
    generated.shop_log(folder / "wide.csv", 2 * ROWS, items=100_000)
    logs = {
        "MovieLens, split at random": (public_data("ml-latest-small") / "ratings.csv", "random"),
        "Amazon Beauty": (public_data("amazon-beauty") / "Beauty.txt", "leave_last"),
        f"{ROWS:,} generated rows": (folder / "log.csv", "time"),
        f"{2 * ROWS:,} generated rows": (folder / "wide.csv", "time"),
    }
    rows = []
    for name, (path, split) in logs.items():
        job = [*_JOB, f"case.path={path}", f"case.split={split}", "output.dir=run"]
        models = ["sparse_ease"] if path.name == "wide.csv" else ["sparse_ease", "ease"]
        samples = [run_process([*job, f"retriever={model}"], folder) for model in models]
        audit = json.loads(samples[0].output)["case"]["audit"]
        rows.append(
            {
                "log": name,
                "items": audit["training_items"],
                "ndcg": [_ndcg(sample) for sample in samples],
                "seconds": [sample.seconds for sample in samples],
                "megabytes": [sample.megabytes for sample in samples],
            }
        )
    return rows


def sparse_ease_row(measured: Json) -> Json:
    sparse, *exact = (
        f"{ndcg:.4f} in {seconds:.3g} s, {megabytes:,.0f} MB"
        for ndcg, seconds, megabytes in zip(
            measured["ndcg"], measured["seconds"], measured["megabytes"], strict=True
        )
    )
    target = f"{_SPARSE_MEGABYTES:,} MB: {met(measured['megabytes'][0] <= _SPARSE_MEGABYTES)}"
    if exact:
        change = measured["ndcg"][0] / measured["ndcg"][1] - 1
        target = f"Within {_LARGEST_LOSS:.0%}: {met(abs(change) <= _LARGEST_LOSS)} ({change:+.1%})"
    return {
        "Log": measured["log"],
        "Items": f"{measured['items']:,}",
        "`sparse_ease`": sparse,
        "`ease`": exact[0] if exact else "Not run",
        "Target": target,
    }
