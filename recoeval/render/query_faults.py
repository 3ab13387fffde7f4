"""What is wrong with single queries: a failure, a broken rule, or a wrong answer."""

from collections import Counter, defaultdict

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.records.results import Results
from recoeval.render.blocks import counted, listed

FAILED, BROKE_A_RULE = "failed", "broke a rule"
_COUNTED_AS = {
    "wrong abstention": ("wrong abstention", ""),
    "wrongly answered": ("answer to an unanswerable question", "answers to unanswerable questions"),
    "no answer": ("missing answer", ""),
    "wrong answer": ("wrong answer", ""),
    "possibly wrong answer": ("possibly wrong answer", ""),
}


def broken_rules(results: Results) -> dict[int, list[tuple[str, str]]]:
    """Rules and items by row. The report's examples stand in for other repeats and older runs."""
    broken = {row: list(own) for row, own in results.responses.violations.items()}
    examples = defaultdict(list)
    for example in results.report.system.violation_examples:
        examples[example.query].append((example.invariant, example.item))
    for row, query in enumerate(results.questions.ids if examples else ()):
        if query in examples:
            broken.setdefault(row, examples[query])
    return broken


def answer_faults(results: Results) -> dict[int, str]:
    """By row, as the job's answer measures found them."""
    own, size = results.responses, len(results.questions.ids)
    if (has_text := own.has_text) is None and not own.evidence:
        return {}

    def values(name: str) -> Floats:
        return own.values.get(name, np.full(size, np.nan))

    marked = results.questions.unanswerable
    unanswerable = np.zeros(size, bool) if marked is None else marked
    declined = np.array([bool(e and e.get("abstained")) for e in own.evidence or [None] * size])
    spoke = declined if has_text is None else has_text
    missed = (values("abstention") == 0) | (values("answer_rate") == 0)
    unjudged = np.isnan(values("correctness"))
    kinds = {
        "wrongly answered": missed & unanswerable & spoke,
        "wrong abstention": ~unanswerable & (declined | missed & spoke),
        "no answer": missed,
        "wrong answer": spoke
        & ((values("correctness") == 0) | unjudged & (values("token_f1") == 0)),
        "possibly wrong answer": spoke & unjudged & (values("exact_match") == 0),
    }
    if marked is None and np.isnan(values("abstention")).all():
        # Nothing says whether these questions have an answer.
        kinds["no answer"] = missed | kinds.pop("wrong abstention")
    faults: dict[int, str] = {}
    for kind, rows in kinds.items():
        for row in np.flatnonzero(rows).tolist():
            if row not in own.errors:
                faults.setdefault(row, kind)
    return faults


def faults_by_row(results: Results) -> dict[int, list[str]]:
    faults = defaultdict(list)
    for row in results.responses.errors:
        faults[row].append(FAILED)
    for row in broken_rules(results):
        faults[row].append(BROKE_A_RULE)
    for row, kind in answer_faults(results).items():
        faults[row].append(kind)
    return dict(faults)


def about_answers(results: Results) -> str:
    """Empty where no answer is at fault."""
    counts = Counter(answer_faults(results).values()).most_common()
    parts = [counted(count, *_COUNTED_AS[kind]) for kind, count in counts]
    questions = counted(len(results.questions.ids), "question")
    return f"{questions} got {listed(parts, len(parts))}." if parts else ""
