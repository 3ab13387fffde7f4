"""How often the gate catches a drop and raises a false alarm, and how often blame is right."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.gate_tables import SIZES
from benchmarks.in_process import load
from benchmarks.records import Json, public_data, record
from benchmarks.simulation import DENSE, SPARSE, Traffic, blamed, gated, results_with
from recoeval.model.records.results import Results

_BASELINES = {True: "Accepted", False: "One run"}
_KINDS = {"Dense": DENSE, "Sparse": SPARSE}
_SHIFTS = (0.1, 0.2, 0.4)


def power(folder: Path) -> list[Json]:
    rows = []
    for kind, centre in _KINDS.items():
        for shift in _SHIFTS:
            found = [Traffic(size, centre, shift).flagged(50) for size in SIZES[:-1]]
            flagged = [own.share for own in found]
            rows.append({"hits": kind, "shift": shift, "drop": found[-1].drop, "flagged": flagged})
    return rows


def false_alarms(folder: Path) -> list[Json]:
    def row(name: str, traffic: Traffic) -> Json:
        found = [
            replace(
                traffic, queries=size, users=traffic.users and max(5, min(100, size // 10))
            ).flagged(400)
            for size in SIZES
        ]
        return {
            "queries": name,
            "baseline": _BASELINES[traffic.accepted and not traffic.days],
            "flagged": [own.share for own in found],
            "extra_runs": [float(np.median(own.extra_runs)) for own in found],
        }

    plain, related = Traffic(0), Traffic(0, users=1)
    repeatable = {
        "Independent": plain,
        "Independent, sparse": replace(plain, centre=SPARSE),
        "Right 80% of the time": replace(plain, right=(0.8, 0.8)),
        "Related, with a user column": related,
        "Related, without one": replace(related, has_user_column=False),
        "Random training": replace(plain, training=0.1),
    }
    return [
        *(
            row(name, replace(traffic, accepted=accepted))
            for name, traffic in repeatable.items()
            for accepted in _BASELINES
        ),
        row("Two days", replace(plain, days=True)),
        row("Two days, right 80% of the time", replace(plain, days=True, right=(0.8, 0.8))),
        row("Two days, related, with a user column", replace(related, days=True)),
    ]


def harms(folder: Path) -> list[Json]:
    fall, low = Traffic(60, right=(0.8, 0.5)), Traffic(600, SPARSE, 0.2)
    named = {
        "From 80% right to 50%": fall,
        "The same, against a baseline of one run": replace(fall, accepted=False),
        "The same, between two days": replace(fall, days=True),
        "Sparse, s = 0.2": low,
        "The same, with `drift.primary=ndcg@10`": replace(low, primary="ndcg@10"),
        "Dense, s = 1.1 for the cold slice and -0.11 for the rest: a flat mean": Traffic(
            400, DENSE, -0.11, cold_shift=1.1
        ),
    }
    return [
        {
            "change": name,
            "queries": traffic.queries,
            "flagged": (found := traffic.flagged(300)).share,
            "extra_runs": float(np.median(found.extra_runs)),
        }
        for name, traffic in named.items()
    ]


def real_seeds(folder: Path) -> list[Json]:
    """ALS on MovieLens against itself, under other seeds."""
    log = f"case.path={public_data('ml-latest-small') / 'ratings.csv'}"
    job = ["case=interactions", log, "case.split=leave_last", "retriever=als", "references=[]"]
    loaded = load(*job, "drift.seeds=20", "measures=[ndcg@10,recall@10,map@10,mrr@10]")
    results, random = loaded.evaluate(), np.random.default_rng(7)
    runs = [
        results_with(
            results,
            results.questions,
            {name: own[seed] for name, own in results.responses.replicates.items()},
        )
        for seed in range(20)
    ]

    def fails(accepted: bool) -> bool:
        unused: list[Results] = [runs[seed] for seed in random.permutation(20)]
        return gated(unused.pop, unused.pop, loaded.job.drift, accepted=accepted)[0]

    return [
        {"baseline": name, "comparisons": 200, "flagged": sum(map(fails, [own] * 200)) / 200}
        for own, name in _BASELINES.items()
    ]


def blame(folder: Path) -> list[Json]:
    rows = []
    for name, traffic in {
        "Dense, s = 0.25": Traffic(400, DENSE, 0.25),
        "Sparse, s = 0.25": Traffic(2000, SPARSE, 0.25),
        "Sparse, s = 0.25, on few queries": Traffic(400, SPARSE, 0.25),
    }.items():
        random = np.random.default_rng(7)
        mixed = [blamed(traffic, 2 + trial % 15, random) for trial in range(200)]
        runs = [blamed(traffic, 16, random)[1] for _ in range(200)]
        rows.append(
            {
                "harm": name,
                "queries": traffic.queries,
                "right": float(np.mean([is_right for is_right, _ in mixed])),
                "runs": [float(np.median(runs)), max(runs)],
                "within_12": float(np.mean(np.array(runs) <= 12)),
            }
        )
    return rows


if __name__ == "__main__":
    record(
        "gate", {part.__name__: part for part in (power, false_alarms, harms, real_seeds, blame)}
    )
