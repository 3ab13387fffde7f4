"""A playlist request, beside the one product that it cannot avoid."""

import json
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.in_process import Loaded, load
from benchmarks.records import Json
from benchmarks.rows import row
from benchmarks.timing import RECOEVAL, Sample, calls, run_process


def _request_seconds(loaded: Loaded) -> float:
    return (loaded.answer().latency or {})["p50"] / 1000


def _recorded_seconds(job: Sequence[str], folder: Path) -> float:
    """References run after the system, so leaving them out only shortens the benchmark."""
    run_process([*RECOEVAL, *job, "references=[]", "drift=none", "output.dir=run"], folder)
    provenance = json.loads((folder / "run" / "provenance.json").read_bytes())
    return provenance["latency_p50_ms"]["system"] / 1000


def playlist(folder: Path) -> list[Json]:
    rows = []
    for tracks in (100_000, 1_000_000):
        library = ["case=synthetic", f"case.tracks={tracks}"]
        job = [*library, "case.requests=40"]
        single = load(*job)
        voting = load(
            *library, "case.requests=3", "case.mode=frequency", "case.seeds_per_request=200"
        )
        vectors = single.prepared.case.corpus.vectors
        product = partial(np.matmul, vectors, vectors[0].copy())
        rounds = [
            (
                _recorded_seconds(job, folder),
                _request_seconds(single),
                calls([product], 40)[0].seconds,
                _request_seconds(voting),
            )
            for _ in range(7)
        ]
        recorded, request, bare, votes = (
            Sample(statistics.median(own)) for own in zip(*rounds, strict=True)
        )
        size, peer = f"{tracks:,} tracks", "One float32 mat-vec"
        rows += [
            row(f"One playlist request through the command, {size}", peer, recorded, bare, 3),
            row(f"`frequency` with 200 seeds, {size}", "One request", votes, request, 100),
        ]
    return rows
