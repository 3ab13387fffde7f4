"""`recoeval history` over 200 commits, beside `git log -p` on the same files."""

import json
import math
import subprocess
from collections.abc import Iterator
from contextlib import chdir
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.in_process import load
from benchmarks.records import Json
from benchmarks.rows import row
from benchmarks.run_files import MEASURES
from benchmarks.timing import RECOEVAL, processes
from recoeval.model.records.results import Baseline
from recoeval.store.baseline_file import baseline_text
from recoeval.store.baselines import baseline_to_store

COMMITS = 200
FOLDER = "experiments/baselines"
_NAME = "qrels/file+as_is/seed-7"
_ITEMS, _DEPTH, _SYSTEMS = 200, 10, 4


def _baselines(folder: Path, queries: int) -> Iterator[Baseline]:
    """From each to the next, a tenth of the queries get a new list."""
    random, lists = np.random.default_rng(7), [""] * queries
    judged = (f"q{n} 0 d{item} 1\n" for n in range(queries) for item in range(n % 20, _ITEMS, 20))
    (folder / "qrels.txt").write_text("".join(judged))
    for version in range(_SYSTEMS):
        for n in random.permutation(queries)[: queries // 10 if version else None]:
            items = enumerate(random.choice(_ITEMS, _DEPTH, replace=False), 1)
            lists[n] = "".join(f"q{n} Q0 d{item} {rank} {-rank} t\n" for rank, item in items)
        (folder / f"run-{version}.txt").write_text("".join(lists))
        job = "case=qrels", "case.path=qrels.txt", f"retriever.path=run-{version}.txt"
        yield baseline_to_store(load(*job, MEASURES).evaluate(), _NAME)


def _commit_versions(folder: Path, queries: int) -> list[float]:
    """Goes back and forth through a few systems, each time under a new seed. Returns each MRR."""
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], check=True)
    made = [(b"".join(baseline_text(own)), own.head) for own in _baselines(folder, queries)]
    means = []
    with (folder / "commits").open("wb") as stream:
        for version, (text, head) in zip(range(COMMITS), cycle(made + made[-2:0:-1]), strict=False):
            means.append(head.measures["mrr"])
            content = text.replace(b'"seed": 7', b'"seed": %d' % version, 1)
            stream.write(
                f"commit refs/heads/main\ncommitter Benchmark <> {1_700_000_000 + version} +0000\n"
                f"data 6\nAccept\nM 100644 inline {FOLDER}/{_NAME}.json\n"
                f"data {len(content)}\n".encode()
                + content
            )
    with (folder / "commits").open("rb") as stream:
        subprocess.run(["git", "fast-import", "--quiet"], stdin=stream, check=True)
    subprocess.run(["git", "reset", "--quiet", "--hard"], check=True)
    return means


def history(scratch: Path) -> list[Json]:
    rows = []
    for queries in (50, 500, 2_000):
        folder = scratch / str(queries)
        folder.mkdir()
        with chdir(folder):
            means = _commit_versions(folder, queries)
        commands = [[*RECOEVAL, "history"], ["git", "log", "-p", "--", FOLDER]]
        ours, theirs = processes(commands, folder, 3)
        found = [own["measures"]["mrr"] for own in json.loads(ours.output)["rows"]]
        if len(found) != COMMITS or not all(map(math.isclose, found, means)):
            raise RuntimeError("the history does not have the means that were committed")
        work = f"{COMMITS} commits of a baseline with {queries:,} queries"
        rows.append(row(work, "`git log -p`", ours, theirs, 5))
    return rows
