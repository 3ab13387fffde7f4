"""Scoring TREC run files, beside trec_eval."""

import json
import shutil
from pathlib import Path

import polars as pl

from benchmarks import generated
from benchmarks.records import Json, UnavailableError
from benchmarks.rows import agree, row
from benchmarks.timing import RECOEVAL, processes

QRELS_JOB = (*RECOEVAL, "case=qrels", "case.path=qrels.txt", "output.dir=run")
FIVE_MEASURES = {
    "map": "map",
    "ndcg@10": "ndcg_cut.10",
    "mrr": "recip_rank",
    "precision@10": "P.10",
    "recall@100": "recall.100",
}
MEASURES = f"measures=[{','.join(FIVE_MEASURES)}]"


def trec(folder: Path) -> list[Json]:
    if not shutil.which("trec_eval"):
        raise UnavailableError("put trec_eval on PATH; conda-forge has it")
    generated.trec_files(folder, 7000, 1000)
    run, qrels = (
        pl.read_csv(folder / name, separator=" ", has_header=False, infer_schema=False)
        for name in ("run.txt", "qrels.txt")
    )
    rows = [_scored(folder, "Score a TREC run of 7,000 x 1,000 lines", 1 / 3)]
    _write(run.sample(fraction=1, shuffle=True, seed=0), folder / "run.txt")
    rows.append(_scored(folder, "That run with its lines shuffled", 1 / 2.5))
    _write(_with_long_ids(run), folder / "run.txt")
    _write(_with_long_ids(qrels), folder / "qrels.txt")
    return [*rows, _scored(folder, "That run with ids of 41 characters", 1 / 2.5)]


def _scored(folder: Path, work: str, at_most: float) -> Json:
    flags = [f"-m{name}" for name in FIVE_MEASURES.values()]
    job = [*QRELS_JOB, "retriever.path=run.txt", MEASURES, "drift=none"]
    ours, theirs = processes([job, ["trec_eval", "-c", *flags, "qrels.txt", "run.txt"]], folder, 3)
    expected = {name: float(value) for name, _, value in map(str.split, theirs.output.splitlines())}
    for name, value in json.loads(ours.output)["system"]["measures"].items():
        agree(value, expected[FIVE_MEASURES[name].replace(".", "_")], 1e-4)
    return row(work, "trec_eval", ours, theirs, at_most, memory_at_most=1)


def _with_long_ids(lines: pl.DataFrame) -> pl.DataFrame:
    """As MS MARCO v2.1 names its segments: msmarco_v2.1_doc_12_345678901#3_123456789."""
    number = pl.nth(2).cast(pl.Int64)
    parts = (10 + number % 50, 10**8 + number * 97, number % 10, 10**8 + number * 7919 % 10**8)
    long_id = pl.format("msmarco_v2.1_doc_{}_{}#{}_{}", *parts)
    return lines.with_columns(long_id.alias(lines.columns[2]))


def _write(lines: pl.DataFrame, path: Path) -> None:
    lines.write_csv(path, separator=" ", include_header=False)
