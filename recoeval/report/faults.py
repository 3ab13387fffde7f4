"""What went wrong in a job and where: checks, violations, lost items and the worst queries."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recoeval.io.picks import folded, read_pick
from recoeval.measures.invariants import INVARIANTS
from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.records.report import SYSTEM, Report
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import Verdict
from recoeval.report.blocks import (
    Block,
    Heading,
    Mark,
    Paragraph,
    Plot,
    View,
    counted,
    listed,
    numbers,
    titled_table,
)

STAGES = {
    "not_eligible": "not eligible",
    "not_retrieved": "not retrieved",
    "dropped_by_constraint": "dropped by a constraint",
    "ranked_too_low": "ranked too low",
}
_ANSWER_LINES = 12
_AUDIT_ORDER = {"rows": 0, "dropped:": 1, "training": 2, "test": 3}

FAILED, BROKE_A_RULE = "failed", "broke a rule"
_COUNTED_AS = {
    "wrong abstention": ("wrong abstention", ""),
    "wrongly answered": ("answer to an unanswerable question", "answers to unanswerable questions"),
    "no answer": ("missing answer", ""),
    "wrong answer": ("wrong answer", ""),
    "possibly wrong answer": ("possibly wrong answer", ""),
}

_SAMPLED_SHARE = 0.3
_MOST_SLICES = 2000
_SLICED_MEASURES = 6
_OF_ANSWERS = ("correctness", "token_f1", "exact_match", "abstention", "faithfulness")


def checks(view: View) -> list[Block]:
    held = view.report.checks
    rows = [
        [name, "passed" if held[name] else "FAILED"]
        for name in sorted(held, key=lambda name: (held[name], name))
    ]
    reasons = view.report.system.details.get("check_failures")
    # A reason may quote people's names and tastes, and says nothing of a reply that never came.
    if not reasons or view.hides or view.report.status == "incomplete":
        return titled_table("Checks", ["check", "result"], rows, 2)
    rows = [[name, result, reasons.get(name, "")] for name, result in rows]
    return titled_table("Checks", ["check", "result", "why"], rows, 3)


def violations(view: View) -> list[Block]:
    """Only with room: the list of problems under the verdict names the first few."""
    counts = view.report.system.violations
    if not view.roomy or not counts:
        return []
    blocks = view.report.systems
    rows = [
        [
            "this system" if name == SYSTEM else name,
            *(example.invariant, example.query, example.item),
            INVARIANTS[example.invariant],
        ]
        for name, block in blocks.items()
        for example in block.violation_examples
    ]
    if rows:
        total = sum(n or 0 for block in blocks.values() for n in block.violations.values())
        caption = f"{len(rows):,} of {counted(total, 'violation')} of a hard rule."
        if queries := len(view.results.responses.violations):
            caption += f" This system broke one on {counted(queries, 'query', 'queries')}."
        header = ["system", "rule", "query", "item", "what is wrong"]
        return titled_table("Violations", header, rows, 5, caption=caption)
    unchecked = [name for name, count in counts.items() if count is None]
    remark = f" Not checked: {', '.join(unchecked)}." if unchecked else ""
    return [Heading("Violations", 3), Paragraph(f"No list broke a hard rule.{remark}")]


def answers(view: View) -> list[Block]:
    counts = Counter(answer_faults(view.results).values()).most_common()
    rows = [[kind, f"{count:,}"] for kind, count in counts]
    caption = "To read them, choose a kind under Queries."
    return titled_table("Answers at fault", ["result", "questions"], rows, caption=caption)


def losses(view: View) -> list[Block]:
    system = view.report.system
    lost = {label: n for stage, label in STAGES.items() if (n := system.losses.get(stage))}
    total = sum(lost.values())
    caption = "Each relevant item that a list lacks, by the first stage that kept it out."
    caption += " Queries on which the system failed are left out." * bool(system.failed)
    is_uncut = system.strategy == "as_is" and system.retriever != "file"
    if is_uncut and STAGES["ranked_too_low"] not in lost:
        caption += " Raise retriever.depth above the limit to tell a low rank from no retrieval."
    blocks = titled_table(
        "Where relevant items were lost",
        ["stage", "items", "share"],
        [[label, f"{n:,}", f"{n / total:.0%}"] for label, n in lost.items()],
        caption=caption,
        plot=Plot("bar", 1, list(map(Mark, lost.values()))),
    )
    if unanswered := system.counts.get("unanswered"):
        queries = counted(view.report.case.queries, "query", "queries")
        text = f"{unanswered:,} of {queries} got an empty response, and the means count them."
        blocks += [Heading("Empty responses", 3), Paragraph(text)]
    return blocks


def audit(view: View) -> list[Block]:
    """What became of the rows of a log; in text, only the totals."""
    if not isinstance(counts := view.report.case.details.get("audit"), dict):
        return []
    flat = {name: count for name, count in counts.items() if not isinstance(count, dict)}
    flat |= {f"dropped: {why}": count for why, count in counts.get("dropped", {}).items()}
    shown = {name.replace("_", " "): n for name, n in flat.items() if isinstance(n, int)}
    if not view.roomy:
        totals = ("rows", "training rows", "test rows")
        shown = {k: n for k, n in shown.items() if k in totals or (n and k.startswith("dropped"))}
    names = sorted(shown, key=lambda name: (_AUDIT_ORDER.get(name.split()[0], 9), name))
    rows = [[name, f"{shown[name]:,}"] for name in names]
    return titled_table("Audit of the log", ["what", "count"], rows)


def worst_queries(view: View) -> list[Block]:
    worst = view.comparison.worst_queries if view.comparison else ()
    values = iter(numbers([value for entry in worst for value in (entry.before, entry.after)]))
    rows = [
        [view.show(entry.query), view.label(entry.measure), next(values), next(values)]
        for entry in worst
    ]
    return titled_table("Queries that lost most", ["query", "measure", "baseline", "now"], rows, 2)


def only_response(view: View) -> list[Block]:
    if view.hides or view.report.case.queries != 1:
        return []
    blocks: list[Block] = []
    titles = view.results.titles
    for example in view.report.system.examples:
        named = [f"{i} ({titles[i]})" if titles.get(i, i) != i else i for i in example["items"]]
        text = example.get("text") or ""
        pick = read_pick(text) if view.report.system.checks else None
        # A reply of another shape is shown as it came.
        if pick and pick.title and pick.description:
            first = example["items"][:1]
            is_listed = folded(pick.title) in [
                folded(n) for i in first for n in (i, titles.get(i, i))
            ]
            if is_listed or not first:
                named, text = named or [pick.title], pick.description
        lines = [line for line in text.splitlines() if line.strip()]
        lines[_ANSWER_LINES:] = [" ".join(lines[_ANSWER_LINES:])] if lines[_ANSWER_LINES:] else []
        shown = [", ".join(named), *lines] if named else lines or ["No items."]
        blocks += [Heading("Response", 3), *map(Paragraph, shown)]
    return blocks


# What is wrong with single queries: a failure, a broken rule, or a wrong answer.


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


# What a page picks from a run for people to read: the worst queries and slices, and a sample.


class Excerpt(NamedTuple):
    """Query rows, worst first by `measure`. The last `sampled` of them stand for all the rest."""

    rows: list[int]
    measure: str | None
    sampled: int


class SliceMeans(NamedTuple):
    name: str
    size: int
    means: dict[str, float | None]


def query_measures(results: Results) -> list[str]:
    """Those with a value for some query; first the gated ones, then those that rank systems."""
    definitions, values = results.report.definitions, results.responses.values
    names = [
        n for n in results.report.measure_names if n in values and not np.isnan(values[n]).all()
    ]
    return sorted(names, key=lambda n: (not definitions[n].gated, not definitions[n].ranks_systems))


def regressed_measures(report: Report, verdict: Verdict) -> list[str]:
    """Those that regressed overall, then those that did on a slice; the primary one first."""
    changes = verdict.comparison.changes if verdict.comparison else []
    worse = [(name, bool(own.slice)) for name, own in changes if own.status == "regressed"]
    own = report.definitions
    worse.sort(key=lambda pair: (pair[1], not own[pair[0]].primary, own[pair[0]].order))
    return list(dict.fromkeys(name for name, _ in worse))


def answer_measures(results: Results) -> list[str]:
    names = query_measures(results)
    return [name for name in _OF_ANSWERS if name in names]


def strongest_reference(results: Results) -> str | None:
    references = results.report.references
    for measure in query_measures(results):
        sign = results.report.definitions[measure].sign
        means = {name: block.measures[measure] for name, block in references.items()}
        if known := {name: sign * mean for name, mean in means.items() if mean is not None}:
            best: str = max(sorted(known), key=known.__getitem__)
            return best
    return min(references, default=None)


def excerpt(
    results: Results, rival: Mapping[str, Floats], most: int, preferred: Sequence[str] = ()
) -> Excerpt:
    """Failed queries come first, then broken rules, then losses to `rival`, then low values.

    The measure is the first `preferred` one that has a value for each query, if any has.
    """
    size, values = len(results.questions.ids), results.responses.values
    names = query_measures(results)
    signs = {name: results.report.definitions[name].sign for name in names}
    gains = {name: signs[name] * (values[name] - rival[name]) for name in names if name in rival}
    losing = [name for name in gains if (gains[name] < 0).any()]
    gaining = [name for name in gains if (gains[name] > 0).any()]
    measure = next(iter([*(n for n in preferred if n in names), *losing, *gaining, *names]), None)
    own = gain = np.zeros(size)
    if measure is not None:
        own = signs[measure] * values[measure]
        gain = np.nan_to_num(gains.get(measure, gain)).round(12)
    order = np.lexsort((own, gain, _soundness(results, most)))
    if size <= most:
        return Excerpt(order.tolist(), measure, 0)
    sampled = int(most * _SAMPLED_SHARE)
    worst = most - sampled
    # Even steps through the ranking give the same sample each time, and cover its whole range.
    steps = np.linspace(worst, size - 1, sampled).round().astype(np.int64)
    return Excerpt([*order[:worst].tolist(), *order[steps].tolist()], measure, sampled)


def _soundness(results: Results, most: int) -> Ints:
    ids = results.questions.ids
    soundness = np.full(len(ids), 2)
    soundness[list(broken_rules(results))] = 1
    # A system that failed on most queries still leaves room for those that it answered.
    soundness[sorted(results.responses.errors)[: most // 2]] = 0
    return soundness


def slice_means(
    results: Results, most_measures: int = _SLICED_MEASURES
) -> tuple[list[str], list[SliceMeans]]:
    """The measures, and the largest slices, worst first by the first of them."""
    questions, values = results.questions, results.responses.values
    if not questions.slices or not (names := query_measures(results)[:most_measures]):
        return [], []
    largest = sorted(questions.slices.items(), key=lambda pair: (-len(pair[1]), pair[0]))

    def mean(name: str, rows: Ints) -> float | None:
        weights = questions.weights.get(name)
        value = mean_of(values[name][rows], None if weights is None else weights[rows])
        return value if value is not None and np.isfinite(value) else None

    means = [
        SliceMeans(label, len(rows), {name: mean(name, rows) for name in names})
        for label, rows in largest[:_MOST_SLICES]
    ]
    sign = results.report.definitions[names[0]].sign
    means.sort(key=lambda e: np.inf if (first := e.means[names[0]]) is None else sign * first)
    return names, means
