"""Built-in systems on public data, beside figures that others published or computed apart."""

import json
from collections import defaultdict
from pathlib import Path

from benchmarks.changes.trials import changes
from benchmarks.impressions import clicks
from benchmarks.records import Json, public_data, record
from benchmarks.timing import RECOEVAL, run_process

_APART = "computed with pytrec_eval"


def _measured(folder: Path, data: str, case: str, system: str, expected: Json) -> list[Json]:
    """`DATA` in an override is the data set's folder. `expected` has each measure's reference."""
    overrides = [
        word.replace("DATA", str(public_data(data))) for word in f"{case} {system}".split()
    ]
    measures = f"measures=[{','.join(expected)}]"
    sample = run_process([*RECOEVAL, *overrides, measures, "references=[]", "drift=none"], folder)
    values = json.loads(sample.output)["system"]["measures"]
    return [
        {
            "data": data,
            "system": system,
            "measure": name,
            "value": values[name],
            "reference": reference,
        }
        for name, reference in expected.items()
    ]


def trec_eval(folder: Path) -> list[Json]:
    nist = {"map": 0.1785, "ndcg@10": 0.3016, "mrr": 0.4064, "bpref": 0.1981}
    expected = {name: f"{value}, NIST" for name, value in nist.items()}
    case = "case=qrels case.path=DATA/qrels.test"
    return _measured(folder, "trec_eval", case, "retriever.path=DATA/results.test", expected)


def movielens(folder: Path) -> list[Json]:
    case = "case=interactions case.path=DATA/ratings.csv"
    systems = {
        "case.split=leave_last retriever=popular": f"0.0218, {_APART}",
        "case.split=leave_last retriever=ease retriever.l2=200": f"0.0358, {_APART}",
        "case.split=leave_last retriever=item_knn": None,
        "case.split=leave_last retriever=als": None,
        "case.cutoff=2016-01-01 retriever=popular": f"0.3443, {_APART}",
    }
    return [
        row
        for system, reference in systems.items()
        for row in _measured(
            folder, "ml-latest-small", case, f"case.min_rating=4 {system}", {"ndcg@10": reference}
        )
    ]


def scifact(folder: Path) -> list[Json]:
    systems = {
        "retriever=bm25": "0.687, bm25-benchmarks",
        "retriever=pathrag": None,
        "retriever=naive provider=local": "0.645, MTEB for all-MiniLM-L6-v2",
        "retriever=hybrid provider=local": None,
    }
    return [
        row
        for system, reference in systems.items()
        for row in _measured(
            folder, "scifact", "case=beir case.path=DATA", system, {"ndcg@10": reference}
        )
    ]


def questions(folder: Path) -> list[Json]:
    runs = [
        *(
            (f"{name}-100", f"case.path=DATA/{name}_train.json retriever={retriever}", "recall@5")
            for name in ("hotpotqa", "musique")
            for retriever in ("bm25", "pathrag")
        ),
        *(
            ("xquad", f"case.path=DATA/xquad.{tongue}.json retriever=bm25", "recall@1")
            for tongue in ("en", "zh")
        ),
    ]
    return [
        row
        for data, system, name in runs
        for row in _measured(folder, data, "case=qa", system, {name: None})
    ]


def refusals(folder: Path) -> list[Json]:
    """The share of people's reference replies that count as answers, by domain and label."""
    turns = defaultdict(list)
    for line in (public_data("mtrag-un") / "reference.jsonl").read_bytes().splitlines():
        turn = json.loads(line)
        trace = {"question": turn["input"][-1]["text"], "answer": turn["targets"][0]["text"]}
        turns[f"{turn['Collection']}-{turn['answerability'][0].lower()}"].append(json.dumps(trace))
    rows = []
    for domain in ("govt", "clapnq"):
        for label, truth in (("unanswerable", 0), ("answerable", 1)):
            traces = turns[name := f"{domain}-{label}"]
            (folder / f"{name}.jsonl").write_text("\n".join(traces))
            expected = {"answer_rate": f"{truth}, by the labels of {len(traces)} replies"}
            path = f"case.path={name}.jsonl"
            rows += _measured(folder, "mtrag-un", "case=traces", path, expected)
    return rows


def conversations(folder: Path) -> list[Json]:
    case = "case=qa case.path=DATA/reference.jsonl"
    return [
        row
        for system in ("retriever=bm25", "retriever=pathrag")
        for row in _measured(folder, "mtrag-un", case, system, {"recall@5": None})
    ]


def speech(folder: Path) -> list[Json]:
    return [
        row
        for data in ("ljspeech", "librispeech")
        for model in ("tiny", "base")
        for row in _measured(
            folder,
            data,
            "case=speech case.path=DATA",
            f"provider.model=openai/whisper-{model}",
            {"wer": None},
        )
    ]


if __name__ == "__main__":
    record(
        "quality",
        {
            part.__name__: part
            for part in (
                *(trec_eval, movielens, scifact, questions),
                *(refusals, conversations, speech, clicks, changes),
            )
        },
    )
