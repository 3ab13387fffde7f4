"""Scoring TREC run files, beside trec_eval."""

import json
import shutil
from pathlib import Path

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
    flags = [f"-m{name}" for name in FIVE_MEASURES.values()]
    job = [*QRELS_JOB, "retriever.path=run.txt", MEASURES, "drift=none"]
    ours, theirs = processes([job, ["trec_eval", "-c", *flags, "qrels.txt", "run.txt"]], folder, 5)
    expected = {name: float(value) for name, _, value in map(str.split, theirs.output.splitlines())}
    for name, value in json.loads(ours.output)["system"]["measures"].items():
        agree(value, expected[FIVE_MEASURES[name].replace(".", "_")], 1e-4)
    return [row("Score a TREC run of 7,000 x 1,000 lines", "trec_eval", ours, theirs, 1 / 3)]
