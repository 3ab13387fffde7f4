"""A playlist request, beside the one product that it cannot avoid."""

import statistics
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.in_process import Loaded, load
from benchmarks.records import Json
from benchmarks.rows import row
from benchmarks.timing import Sample, calls


def _request_seconds(loaded: Loaded) -> float:
    return (loaded.answer().latency or {})["p50"] / 1000


def playlist(folder: Path) -> list[Json]:
    rows = []
    for tracks in (100_000, 1_000_000):
        library = ["case=synthetic", f"case.tracks={tracks}"]
        single = load(*library, "case.requests=40")
        voting = load(
            *library, "case.requests=3", "case.mode=frequency", "case.seeds_per_request=200"
        )
        vectors = single.prepared.case.corpus.vectors
        product = partial(np.matmul, vectors, vectors[0].copy())
        rounds = [
            (_request_seconds(single), calls([product], 40)[0].seconds, _request_seconds(voting))
            for _ in range(5)
        ]
        request, bare, votes = (Sample(statistics.median(own)) for own in zip(*rounds, strict=True))
        rows += [
            row(
                f"One playlist request, {tracks:,} tracks", "One float32 mat-vec", request, bare, 3
            ),
            row(
                f"`frequency` with 200 seeds, {tracks:,} tracks", "One request", votes, request, 100
            ),
        ]
    return rows
