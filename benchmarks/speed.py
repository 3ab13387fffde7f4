"""Each piece of work beside its peer, in one run. Where both give a value, they must agree."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import generated
from benchmarks.embeddings import embeddings
from benchmarks.history import history
from benchmarks.impressions import impressions
from benchmarks.in_process import load
from benchmarks.logs import ROWS, ease, item_knn, partitions, sample
from benchmarks.playlists import playlist
from benchmarks.records import PEERS, ROOT, Json, public_data, record
from benchmarks.released import LATEST, released
from benchmarks.rows import agree, row
from benchmarks.run_files import MEASURES, QRELS_JOB, trec
from benchmarks.timing import RECOEVAL, Sample, calls, commit, processes, run_process
from benchmarks.tuning import tuning

_OWN_MODEL = """
from collections import Counter

class Popular:
    def prepare(self, context):
        counts = Counter(row.item for row in context.interactions)
        self.ranked = sorted(counts, key=lambda item: (-counts[item], item))

    def retrieve(self, query, depth):
        seen = set(query.seed_items)
        return [item for item in self.ranked[: depth + len(seen)] if item not in seen][:depth]
"""
_BUSY_MODEL = """
def retrieve(query, depth):
    state = int(query.id[1:])
    for _ in range(300_000):
        state = (state * 48271 + 1) % 2147483647
    return ["abcd"[state % 4]]
"""


def vectors(folder: Path) -> list[Json]:
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.evaluation import ranking_metrics_at_k
    from scipy.sparse import csr_matrix

    users, items = 50_000, 20_000
    generated.factor_files(folder, users, items, 64)
    model = AlternatingLeastSquares(factors=64)
    model.user_factors = np.load(folder / "users.npz")["vectors"]
    model.item_factors = np.load(folder / "items.npz")["vectors"]
    train, test = (
        csr_matrix((np.ones(len(log), np.float32), (log["user"], log["item"])), (users, items))
        for log in (pl.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    )
    peer = partial(
        ranking_metrics_at_k, model, train, test, K=10, show_progress=False, num_threads=0
    )
    job = [
        *(
            "case=interactions",
            f"case.path={folder}/train.parquet",
            f"case.test={folder}/test.parquet",
        ),
        *("retriever=vectors", f"retriever.users={folder}/users.npz"),
        *(f"retriever.items={folder}/items.npz", "references=[]", "drift=none"),
        *("case.limit=10", "measures=[ndcg@10,map@10,precision@10,recall@10]"),
    ]
    loaded = load(*job)
    agree(loaded.evaluate().report.system.measures["ndcg@10"], peer()["ndcg"], 1e-4)
    ours, theirs = calls([loaded.evaluate, peer], 3)
    (whole,) = processes([[*RECOEVAL, *job]], folder, 3)
    work, name = "50,000 users x 20,000 items from vectors", "implicit's `ranking_metrics_at_k`"
    return [
        row(f"{work}, data in memory", name, ours, theirs, 1 / 2),
        row(f"{work}, files to report", name, whole, theirs, None),
    ]


def sweep(folder: Path) -> list[Json]:
    job = [*RECOEVAL, "-m", "case=dense", "seed=range(200)", "output.dir=run"]
    peer = [sys.executable, PEERS / "idle_hydra.py", "-m", "+seed=range(200)"]
    ours, theirs = processes([job, peer], folder, 1)
    return [row("A sweep of 200 `dense` jobs", "Stock Hydra, 200 idle jobs", ours, theirs, 1 / 5)]


def start(folder: Path) -> list[Json]:
    peer = [sys.executable, "-c", "import hydra, numpy, orjson"]
    ours, theirs = processes([[*RECOEVAL, "case=dense"], peer], folder, 21)
    return [row("`case=dense`", "Importing hydra, numpy and orjson", ours, theirs, 2.5)]


def bm25(folder: Path) -> list[Json]:
    data = public_data("scifact")
    job = [*RECOEVAL, "case=beir", f"case.path={data}", "retriever=bm25", "case.limit=100"]
    ours, theirs = processes([job, [sys.executable, PEERS / "plain_bm25.py", data, 100]], folder, 7)
    agree(json.loads(ours.output)["system"]["measures"]["ndcg@10"], float(theirs.output), 0.003)
    return [row("BM25 on SciFact, files to report", "bm25s and pytrec_eval", ours, theirs, 1.2)]


def gate(folder: Path) -> list[Json]:
    for seed, name in enumerate(("before.txt", "after.txt")):
        generated.trec_files(folder, 100_000, 20, name, seed)
    generated.slice_table(folder / "slices.csv", 100_000, columns=4, values=5)
    job = [*QRELS_JOB, MEASURES, "case.slices=slices.csv"]
    run_process([*job, "retriever.path=before.txt", "drift=none"], folder)
    run_process([*RECOEVAL, "accept"], folder)
    commands = [[*job, "retriever.path=after.txt", f"drift={mode}"] for mode in ("gate", "none")]
    ours, theirs = processes(commands, folder, 5)
    work = "Gate on 100,000 queries, 5 measures, 20 slices"
    return [row(work, "The same run without a gate", ours, theirs, 1.5)]


def against(folder: Path) -> list[Json]:
    """A built-in model and a user's own, each with one setting changed since the commit."""
    (folder / "own.py").write_text(_OWN_MODEL)
    generated.interaction_log(folder / "log.csv", 300_000)
    commit(folder, "own.py")
    (folder / "own.py").write_text(f"{_OWN_MODEL}# A change.\n")
    log = [*RECOEVAL, "case=interactions", "case.path=log.csv", "references=[]", "output.dir=run"]
    systems = {
        "`item_knn`": ["retriever=item_knn", "retriever.neighbors=90"],
        "a Python model": ["retriever=python", "retriever.target=own:Popular"],
    }
    rows = []
    for name, system in systems.items():
        commands = [[*log, *system, gate] for gate in ("drift.against=HEAD", "drift=none")]
        work = f"`drift.against` with {name}, on a log of 300,000 rows"
        rows.append(row(work, "One run", *processes(commands, folder, 3), 2.2))
    return rows


def shards(folder: Path) -> list[Json]:
    (folder / "busy.py").write_text(_BUSY_MODEL)
    judgments = (f"q{query} 0 {'abcd'[query % 4]} 1\n" for query in range(1000))
    (folder / "qrels.txt").write_text("".join(judgments))
    job = [*RECOEVAL, "case=qrels", "case.path=qrels.txt", "drift=none", "retriever=python"]
    job.append("retriever.target=busy:retrieve")
    ours, theirs = processes([[*job, f"shards={count}"] for count in (2, 1)], folder, 3)
    if ours.output != theirs.output:
        raise RuntimeError("the reports of two shards and of one differ")
    work = "A CPU-bound Python retriever, 1,000 queries in two shards"
    return [row(work, "One shard", Sample(ours.seconds), Sample(theirs.seconds), 1 / 1.6)]


def _results(sample: Sample) -> list[str]:
    printed = json.loads(sample.output)
    reports = [job["report"] for job in printed["jobs"]] if "jobs" in printed else [printed]
    return [report["fingerprints"]["results"] for report in reports]


def release(folder: Path) -> list[Json]:
    """Both sides run under one Python, and each has its own run folder."""
    roots = {"ours": ROOT, "theirs": released(LATEST, folder / "released")}
    (folder / "trivial.py").write_text("def retrieve(query, depth):\n    return ['a', 'b', 'c']\n")
    judgments = (f"q{query} 0 {'abcd'[query % 4]} 1\n" for query in range(100_000))
    (folder / "qrels.txt").write_text("".join(judgments))
    plugin = ["case=qrels", "case.path=qrels.txt"]
    plugin += ["retriever=python", "retriever.target=trivial:retrieve"]
    (folder / "trec").mkdir()
    generated.trec_files(folder / "trec", 7000, 1000)
    scoring = ["case=qrels", "case.path=trec/qrels.txt", "retriever.path=trec/run.txt", MEASURES]
    generated.shop_log(folder / "log.csv", ROWS)
    search = ["case=beir", f"case.path={public_data('scifact')}", "retriever=bm25"]
    rows = []
    for work, job, rounds, at_most in (
        ("`case=dense`", ["case=dense"], 21, 1.2),
        ("A sweep of 200 `dense` jobs", ["-m", "case=dense", "seed=range(200)"], 3, 1.2),
        ("Score a TREC run of 7,000 x 1,000 lines", scoring, 5, 1.2),
        ("A trivial Python retriever, 100,000 queries", plugin, 3, 1.2),
        (
            f"`item_knn` on a log of {ROWS:,} rows",
            ["case=interactions", "case.path=log.csv"],
            3,
            1.2,
        ),
        ("BM25 on SciFact", search, 5, 1.2),
        ("Playlists from 100,000 tracks", ["case=synthetic", "case.tracks=100000"], 3, 1.2),
    ):
        commands = [
            ["env", f"PYTHONPATH={root}", *RECOEVAL, *job, "drift=none", f"output.dir={side}"]
            for side, root in roots.items()
        ]
        ours, theirs = processes(commands, folder, rounds)
        if _results(ours) != _results(theirs):
            raise RuntimeError(f"{work}: the results differ from those of release {LATEST}")
        rows.append(row(work, f"Release {LATEST}", ours, theirs, at_most))
    return rows


PARTS = (
    *(item_knn, ease, trec, playlist, embeddings, vectors, sweep, start, bm25, gate, against),
    *(sample, partitions, release, history, tuning, impressions, shards),
)

if __name__ == "__main__":
    record("speed", {part.__name__: part for part in PARTS})
