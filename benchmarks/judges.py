"""Judges against people's labels, on public data."""

import json
from pathlib import Path

import numpy as np

from benchmarks.records import Json, public_data, record
from benchmarks.timing import RECOEVAL, run_process
from recoeval.io.runs.judgments import read_judgments
from recoeval.stats.agreement import corrected_mean

# Cohen's kappa and Krippendorff's alpha, from Table 3 of the LLMJudge benchmark's repository.
PUBLISHED = {
    "willia-umbrela1": (0.2863, 0.4918),
    "Olz-gpt4o": (0.2625, 0.5020),
    "TREMA-4prompts": (0.1829, 0.2888),
}


def qags_job(data: Path, folder: Path, articles: int | None = None) -> list[str]:
    """Each summary sentence is an answer, its article the context, and the majority its label."""
    files: dict[str, list[Json]] = {"docs": [], "questions": [], "answers": [], "labels": []}
    lines = (data / "mturk_cnndm.jsonl").read_text(encoding="utf-8").splitlines()
    for number, entry in enumerate(map(json.loads, lines[:articles])):
        article = f"article{number}"
        files["docs"].append({"id": article, "text": entry["article"]})
        for place, judged in enumerate(entry["summary_sentences"]):
            query, text = f"{article}-{place}", judged["sentence"]
            votes = [response["response"] == "yes" for response in judged["responses"]]
            label = int(2 * sum(votes) > len(votes))
            files["questions"].append({"id": query, "question": "Summary?", "relevant": [article]})
            files["answers"].append({"query": query, "items": [article], "text": text})
            files["labels"].append({"query": query, "answer": text, "faithfulness": label})
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return [
        *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
        *("strategy=file", "strategy.path=answers.jsonl", "measures=[faithfulness]", "drift=none"),
        "judge.labels=labels.jsonl",
    ]


def qags(folder: Path) -> list[Json]:
    job, rows = qags_job(public_data("qags-cnndm"), folder), []
    for judge in ("proxy", "nli"):
        report = json.loads(run_process([*RECOEVAL, *job, f"judge={judge}"], folder).output)
        found = report["calibration"]["faithfulness"]
        rows.append(
            {
                "Judge": f"`judge={judge}`",
                "AUC": f"{found['auc']:.3f}",
                "95% interval": "{:.3f} to {:.3f}".format(*found["intervals"]["auc"]),
                **{name.title(): f"{found[name]:.2f}" for name in ("sensitivity", "specificity")},
                "Its mean": f"{found['estimate']['judge']:.2f}",
                "People's": f"{found['estimate']['people']:.2f}",
            }
        )
    return rows


def coverage(data: Path, judge: str, labels: int = 200, draws: int = 500) -> float:
    """How often the interval holds the people's share of grades 2 and 3."""
    people, scores = (
        (read_judgments(data / f"{name}.txt").grades.values >= 2).astype(float)
        for name in ("human", judge)
    )
    draw, held = np.random.default_rng(0), 0
    for _ in range(draws):
        rows = draw.choice(len(people), labels, replace=False)
        _, (low, high) = corrected_mean(people[rows], scores[rows], np.delete(scores, rows), (0, 1))
        held += low <= people.mean() <= high
    return held / draws


def llmjudge(folder: Path) -> list[Json]:
    data, rows = public_data("llmjudge"), []
    for judge, (kappa, alpha) in PUBLISHED.items():
        command = [*RECOEVAL, "calibrate", str(data / "human.txt"), str(data / f"{judge}.txt")]
        found = json.loads(run_process(command, folder).output)
        rows.append(
            {
                "Judge": judge,
                "Kappa (published)": f"{found['kappa']:.4f} ({kappa:.4f})",
                "Alpha (published)": f"{found['alpha']:.4f} ({alpha:.4f})",
                **{f"Held, {n} labels": f"{coverage(data, judge, n):.1%}" for n in (200, 30)},
            }
        )
    return rows


if __name__ == "__main__":
    record("judges", {"qags": qags, "llmjudge": llmjudge})
