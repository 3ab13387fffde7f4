"""What went wrong in a job and where: checks, violations, lost items and the worst queries."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from recoeval.io.picks import folded, read_pick
from recoeval.measures.invariants import INVARIANTS
from recoeval.model.arrays import Floats
from recoeval.model.case import stored_messages
from recoeval.model.records.report import SYSTEM, QueryChange
from recoeval.model.records.results import Responses, Results
from recoeval.report.blocks import (
    Block,
    Bullets,
    Detail,
    Heading,
    Mark,
    Paragraph,
    Plot,
    View,
    counted,
    listed,
    numbers,
    printable,
    titled_table,
)
from recoeval.store.baselines import readable_ids

STAGES = {
    "not_eligible": "not eligible",
    "not_retrieved": "not retrieved",
    "dropped_by_constraint": "dropped by a constraint",
    "ranked_too_low": "ranked too low",
}
_WHOLE_SYSTEMS = ("file", "recorded", "http", "command", "python")
_ANSWER_LINES = 12
_SHOWN_ITEMS, _SHOWN_MESSAGES = 5, 2
_AUDIT_ORDER = {"rows": 0, "dropped:": 1, "training": 2, "test": 3}

_FAILED, _BROKE_A_RULE = "failed", "broke a rule"
_COUNTED_AS = {
    "wrong abstention": ("wrong abstention", ""),
    "wrongly answered": ("answer to an unanswerable question", "answers to unanswerable questions"),
    "no answer": ("missing answer", ""),
    "wrong answer": ("wrong answer", ""),
    "possibly wrong answer": ("possibly wrong answer", ""),
}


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
    """Show the broken hard rules in HTML. Every view names a few under the verdict."""
    counts = view.report.system.violations
    if view.public or not counts:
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
        return [Detail(titled_table("Violations", header, rows, 5, caption=caption))]
    unchecked = [name for name, count in counts.items() if count is None]
    remark = f" Not checked: {', '.join(unchecked)}." if unchecked else ""
    return [Detail([Heading("Violations", 3), Paragraph(f"No list broke a hard rule.{remark}")])]


def answers(view: View) -> list[Block]:
    counts = Counter(_answer_faults(view.results).values()).most_common()
    rows = [[kind, f"{count:,}"] for kind, count in counts]
    caption = "To read them, choose a kind under Queries."
    return titled_table("Answers at fault", ["result", "questions"], rows, caption=caption)


def has_stages(results: Results) -> bool:
    """Whether an item can be lost in several places. Saved lists and users' code are one piece."""
    lost = results.report.system.losses
    retriever, strategy = (results.config[own].get("type") for own in ("retriever", "strategy"))
    is_whole = (retriever if strategy == "as_is" else strategy) in _WHOLE_SYSTEMS
    return not is_whole or bool(lost.get("ranked_too_low") or lost.get("dropped_by_constraint"))


def losses(view: View) -> list[Block]:
    system, stages = view.report.system, STAGES if has_stages(view.results) else {}
    lost = {label: n for stage, label in stages.items() if (n := system.losses.get(stage))}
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
    if is_uncut and len(lost) == 1 and STAGES["ranked_too_low"] not in lost:
        # Text views have no caption, without which a single row says nothing.
        blocks = [Detail(blocks)]
    if unanswered := system.counts.get("unanswered"):
        queries = counted(view.report.case.queries, "query", "queries")
        text = f"{unanswered:,} of {queries} got an empty response, and the means count them."
        blocks += [Heading("Empty responses", 3), Paragraph(text)]
    return blocks


def audit(view: View) -> list[Block]:
    """Show what became of the rows of a log. Text views have only the totals."""
    if not isinstance(counts := view.report.case.details.get("audit"), dict):
        return []
    flat = {name: count for name, count in counts.items() if not isinstance(count, dict)}
    flat |= {f"dropped: {why}": count for why, count in counts.get("dropped", {}).items()}
    shown = {name.replace("_", " "): n for name, n in flat.items() if isinstance(n, int)}
    names = sorted(shown, key=lambda name: (_AUDIT_ORDER.get(name.split()[0], 9), name))
    rows = [[name, f"{shown[name]:,}"] for name in names]
    totals = ("rows", "training rows", "test rows")
    few = [row for row in rows if row[0] in totals or (row[1] != "0" and "dropped:" in row[0])]
    every, short = (titled_table("Audit of the log", ["what", "count"], own) for own in (rows, few))
    return [Detail(every, short)]


def worst_queries(view: View) -> list[Block]:
    worst = view.comparison.worst_queries if view.comparison else ()
    values = iter(numbers([value for entry in worst for value in (entry.before, entry.after)]))
    rows = [
        [view.show(entry.query), view.label(entry.measure), next(values), next(values)]
        for entry in worst
    ]
    header = ["query", "measure", "baseline", "now"]
    blocks = titled_table("Queries that lost most", header, rows, 2)
    if view.public and not view.hides and view.job.has_lists:
        for entry, (query, measure, was, now) in zip(worst, rows, strict=True):
            if entry.items_before is not None:
                title = Heading(f"Query {query}: {measure} went from {was} to {now}", 4)
                blocks += [title, Bullets(_what_changed(view, entry))]
    return blocks


def _what_changed(view: View, entry: QueryChange) -> list[str]:
    """Describe one query for a reviewer: what was asked, both responses, and what was missed."""
    questions, own, titles = view.results.questions, view.results.responses, view.results.titles
    row, baseline = questions.ids.index(entry.query), view.job.baseline
    readable = (baseline and readable_ids(baseline, view.results)) or str
    old, new = list(map(readable, entry.items_before or ())), own.items.row(row)
    relevant = relevant_items([own], row)

    def name(item: str) -> str:
        title = printable(titles.get(item) or item, 70)
        return title if f" {item} " in f" {title} " else f"{title} ({item})"

    def some(texts: Sequence[str]) -> str:
        more = [f"and {len(texts) - _SHOWN_ITEMS:,} more"] * (len(texts) > _SHOWN_ITEMS)
        return "; ".join([*texts[:_SHOWN_ITEMS], *more])

    def ranked(items: list[str]) -> str:
        shown = [f"{n}. {name(i)}{', relevant' * (i in relevant)}" for n, i in enumerate(items, 1)]
        return some(shown) or "(empty)" * bool(old or new)

    was = {item: f", was at rank {n}" for n, item in enumerate(old, 1) if item in relevant}
    lacking = own.missed.row(row) if own.missed else []
    missed = [name(i) + was.get(i, "") for i in dict.fromkeys([*was, *lacking]) if i in lacking]
    fallen = [
        f"{name(i)}{was[i]}, now "
        + (f"at rank {new.index(i) + 1}" if i in new else f"not in the first {len(new)}")
        for i in was
        if i not in lacking and i not in new[: old.index(i) + 1]
    ]
    text, messages = own.texts[row] if own.texts else None, stored_messages(questions.further, row)
    is_answered = own.texts is not None or entry.text_before is not None
    before = "(not in this baseline)" if entry.text_before is None else entry.text_before
    reasons = {n: each[row] for n, each in own.reasons.items() if each[row]}
    quoted = [name for name in reasons if name.startswith("quote_recall")]
    lines = [
        *((f"Earlier, {m['role']}", m["content"]) for m in messages[-_SHOWN_MESSAGES:]),
        ("Question", questions.texts and questions.texts[row]),
        (
            "Seeds or history",
            questions.seed_items and some([*map(name, questions.seed_items.row(row))]),
        ),
        ("Expected", questions.answers and some(questions.answers[row])),
        ("Old answer", is_answered and (before or "(none)")),
        ("New answer", is_answered and (text or "(none)")),
        *([("Old list", ranked(old))] if old != new else []),
        ("New list" if old != new else "List, unchanged", ranked(new)),
        ("Missed", some(missed)),
        ("Ranked lower", some(fallen)),
        *(
            (f"On {n}", reasons[n])
            for n in ([entry.measure] if entry.measure in reasons else quoted[:1])
        ),
    ]
    return [f"{label}: {said}" for label, said in lines if said]


def relevant_items(systems: Sequence[Responses], row: int) -> set[str]:
    known = (ids for own in systems for ids in (own.found, own.missed, own.relevant))
    return {item for ids in known if ids is not None for item in ids.row(row)}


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


def broken_rules(results: Results) -> dict[int, list[tuple[str, str]]]:
    """Return the broken rules with their items, by query row.

    The report's examples fill in for other repeats and for older runs.
    """
    broken = {row: list(own) for row, own in results.responses.violations.items()}
    examples = defaultdict(list)
    for example in results.report.system.violation_examples:
        examples[example.query].append((example.invariant, example.item))
    for row, query in enumerate(results.questions.ids if examples else ()):
        if query in examples:
            broken.setdefault(row, examples[query])
    return broken


def _answer_faults(results: Results) -> dict[int, str]:
    """Name what is wrong with each faulty answer, by query row, from the answer measures."""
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
        faults[row].append(_FAILED)
    for row in broken_rules(results):
        faults[row].append(_BROKE_A_RULE)
    for row, kind in _answer_faults(results).items():
        faults[row].append(kind)
    return dict(faults)


def about_answers(results: Results) -> str:
    """Count the faulty answers in a sentence, which is empty if there are none."""
    counts = Counter(_answer_faults(results).values()).most_common()
    parts = [counted(count, *_COUNTED_AS[kind]) for kind, count in counts]
    questions = counted(len(results.questions.ids), "question")
    return f"Among {questions}, the run has {listed(parts, len(parts))}." if parts else ""
