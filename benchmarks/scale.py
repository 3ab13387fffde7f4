"""Time and memory at ten times the usual size, and what bounded retrieval loses as it grows."""

from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import generated
from benchmarks.in_process import load
from benchmarks.records import Json, record
from benchmarks.run_files import MEASURES, QRELS_JOB
from benchmarks.timing import RECOEVAL, processes
from recoeval.runner.case_store import CaseStore


def _growth(
    unit: str, usual: int, folder: Path, prepare: Callable[[int], Sequence[object]]
) -> list[Json]:
    samples = [processes([prepare(size)], folder, 1)[0] for size in (usual, 10 * usual)]
    return [
        {
            "unit": unit,
            "sizes": [usual, 10 * usual],
            "seconds": [sample.seconds for sample in samples],
            "megabytes": [sample.megabytes for sample in samples],
        }
    ]


def run_lines(folder: Path) -> list[Json]:
    def prepare(lines: int) -> list[str]:
        generated.trec_files(folder, lines // 1000, 1000)
        return [*QRELS_JOB, "retriever.path=run.txt", MEASURES, "drift=none"]

    return _growth("Run lines", 7_000_000, folder, prepare)


def interactions(folder: Path) -> list[Json]:
    def prepare(rows: int) -> list[str]:
        generated.interaction_log(folder / "log.csv", rows)
        return [
            *RECOEVAL,
            "case=interactions",
            "case.path=log.csv",
            "retriever=popular",
            "drift=none",
        ]

    return _growth("Interactions, ranked by `popular`", 1_000_000, folder, prepare)


def jobs(folder: Path) -> list[Json]:
    return _growth("`dense` jobs", 200, folder, lambda n: [*RECOEVAL, "-m", f"seed=range({n})"])


def bounded(folder: Path) -> list[Json]:
    rows = []
    for tracks in (1_000, 10_000, 100_000, 1_000_000):
        job, cases = ["case=synthetic", f"case.tracks={tracks}", "case.requests=20"], CaseStore()
        results = [
            load(
                *job, f"retriever={name}", "references=[exhaustive_oracle]", cases=cases
            ).evaluate()
            for name in ("full", "bounded")
        ]
        rows.append(
            {
                "tracks": tracks,
                "seconds": [r.provenance.latency_p50_ms["system"] / 1000 for r in results],
                "recall": [r.report.system.measures["oracle_candidate_recall"] for r in results],
            }
        )
    return rows


if __name__ == "__main__":
    record("scale", {part.__name__: part for part in (run_lines, interactions, jobs, bounded)})
