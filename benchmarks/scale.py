"""Time and memory at ten times the usual size, and what bounded retrieval loses as it grows."""

from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import generated
from benchmarks.in_process import load
from benchmarks.logs import DAYS, ROWS, sampled_job, sparse_ease
from benchmarks.records import Json, record
from benchmarks.run_files import MEASURES, QRELS_JOB
from benchmarks.sizes import baselines, folders
from benchmarks.timing import RECOEVAL, commit, processes, run_process
from recoeval.pipeline.prepare import CaseStore

_NEXT_ITEM = "case: interactions\nretriever: next_item\n"


def _growth(
    unit: str, usual: int, folder: Path, prepare: Callable[[int], Sequence[object]]
) -> list[Json]:
    # The large input was just written, so it is in the file cache and needs no warm-up.
    samples = [*processes([prepare(usual)], folder, 3), run_process(prepare(10 * usual), folder)]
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


def next_item(folder: Path) -> list[Json]:
    """Users and items grow with the rows. The old side has the default settings."""
    (folder / "experiments").mkdir()
    (folder / "experiments" / "log.yaml").write_text(_NEXT_ITEM)
    commit(folder, "experiments/log.yaml")

    def prepare(rows: int) -> list[str]:
        generated.shop_log(folder / "log.csv", rows, items=rows // 200)
        job = ["experiment=log", "case.path=log.csv", "retriever.neighbors=110"]
        return [*RECOEVAL, *job, "drift.against=HEAD", "output.dir=run"]

    unit = "Interactions, `next_item` with `drift.against`"
    (measured,) = _growth(unit, ROWS, folder, prepare)
    return [measured | {"at_most": 12, "megabytes_at_most": 8000}]


def sample(folder: Path) -> list[Json]:
    """Users grow with the rows, and the sample stays. Ten times needs 30 GB free in TMPDIR."""
    unit = "Interactions in daily files, `popular` with `case.sample=50000`"
    (measured,) = _growth(unit, DAYS * 10**6, folder, lambda n: sampled_job(folder, n // 10**6))
    return [measured | {"at_most": 10, "megabytes_at_most": round(2 * measured["megabytes"][0])}]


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
    parts = (
        run_lines,
        interactions,
        next_item,
        sample,
        jobs,
        bounded,
        sparse_ease,
        baselines,
        folders,
    )
    record("scale", {part.__name__: part for part in parts})
