"""Verdicts and failures in words. With `public`, a redacted job shows no id, title or message."""

from collections import Counter
from collections.abc import Callable

from recoeval.core.errors import Exit
from recoeval.drift.redaction import Redactor
from recoeval.drift.verdict import MET
from recoeval.evaluation.report import in_order
from recoeval.evaluation.results import SYSTEM, Json, system_blocks
from recoeval.measures.invariants import INVARIANTS
from recoeval.render.blocks import Tone, counted, listed
from recoeval.render.summary import JobOutcome, Summary

NO_PROOF = (
    "Passing checks is no proof of quality: these values describe these queries and judgments "
    "alone, and only a person can say whether the results are good."
)
_BY_STATUS = {
    "incomplete": "Incomplete: the system or its provider failed on some queries.",
    "invariants-violated": "Violation: a hard rule was broken.",
    "automated-checks-failed": "Blocked: an automated check failed.",
    "protocol-ready": "Protocol ready: a dry run, with no call made and nothing measured.",
    "dry-run": "Dry run: no call was made and nothing was measured.",
}
_BY_VERDICT = {
    "changed": "Changed: the results are not exactly the baseline's.",
    "incomparable": "Incomparable: a comparison with the baseline could not be made.",
    "no-baseline": "No baseline: nothing was compared.",
    "baseline-created": "Baseline created: the next run will be compared with this one.",
    "not-checked": "Measured, and not compared with a baseline.",
    "unchanged": "Unchanged: the results equal the baseline's.",
    "ok": "No regression found: the results moved, within the limits.",
}
_WITHHELD = "details are withheld by output.redact; see the job's log"
_NOTABLE = ("regressed", "incomparable", "changed")
_NAMED_EACH = 3


def id_view(job: JobOutcome, public: bool) -> Callable[[str], str]:
    return Redactor() if public and job.redact else str


def state(job: JobOutcome) -> str:
    """One or two words for a table."""
    if job.results is None or job.verdict is None:
        return job.outcome
    status: str = job.results.report["status"]
    return status if status in _BY_STATUS else str(job.verdict["status"])


def job_headline(job: JobOutcome) -> str:
    if job.results is None or job.verdict is None:
        return {"skipped": "Skipped.", "incomplete": "Incomplete."}.get(job.outcome, "Bad input.")
    status = job.results.report["status"]
    text = _BY_STATUS.get(status) or _verdict(job.results.report, job.verdict)
    if job.decision:
        text = f"{text} A person's review {job.decision} these results."
    elif status == "awaiting-owner-review":
        text = f"The automated checks passed; a person must still review the answer. {text}"
    return f"Gate failed. {text}" if job.verdict["fails_gate"] else text


def _verdict(report: Json, verdict: Json) -> str:
    status, comparison = verdict["status"], verdict["comparison"]
    if status not in ("regressed", "improved"):
        return _BY_VERDICT[status]
    entries = comparison["measures"]
    overall = [name for name in in_order(report) if entries[name]["status"] == status]
    slices = [entry for entry in comparison["slices"] if entry["status"] == status]
    moved = [*(entries[name] for name in overall), *slices]
    doubt = ", though noise could explain it" * all(entry["noise_could_explain"] for entry in moved)
    names = overall or list(dict.fromkeys(entry["measure"] for entry in slices))
    subject = f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
    if status == "improved":
        return f"Improved: {subject} better than in the baseline{doubt}, and nothing regressed."
    slices.sort(key=lambda entry: -abs(entry["difference"]))
    where = list(dict.fromkeys(entry["slice"] for entry in slices))
    if not overall:
        return (
            f"Regressed: the results are worse for {listed(where)} ({listed(names)}), "
            "though no overall mean regressed."
        )
    most = f"; of the slices, {where[0]} lost most" if where else ""
    return f"Regressed: {subject} worse than in the baseline{most}{doubt}."


def headline(summary: Summary) -> str:
    if not summary.is_sweep and not summary.reasons:
        return job_headline(summary.jobs[0])
    states = Counter(map(state, summary.jobs)).most_common()
    tally = ", ".join(f"{count:,} {name}" for name, count in states)
    lead = {Exit.DONE: "Done", Exit.INCOMPLETE: "Incomplete"}.get(summary.code, "Failed")
    if summary.code == Exit.DONE and "regressed" in dict(states):
        lead = "Regressed"
    return f"{lead}: {counted(len(summary.jobs), 'job')} ({tally})."


def tone(summary: Summary) -> Tone:
    """Good only where something was compared and met, and no review is outstanding."""
    states = {state(job) for job in summary.jobs} | {job.decision or "ok" for job in summary.jobs}
    if summary.code != Exit.DONE or states & {"regressed", "changed", "rejected"}:
        return "bad"
    reports = [job.results.report for job in summary.jobs if job.results and not job.decision]
    is_open = any(report["status"] == "awaiting-owner-review" for report in reports)
    return "good" if states <= {*MET, "accepted"} and not is_open else "plain"


def problems(job: JobOutcome, *, public: bool = False) -> list[str]:
    """Why the job failed, was skipped or regressed."""
    hides = public and job.redact
    if job.results is None or job.verdict is None:
        is_private = hides and job.error_code == Exit.BAD_INPUT
        return [f"Bad input; {_WITHHELD}." if is_private else job.error or ""]
    report, show = job.results.report, id_view(job, public)
    checks = {**report["case"].get("checks", {}), **report["system"].get("checks", {})}
    found = []
    # Checks fail on a response that never came, and the failure to answer is the news.
    failed = [name for name, held in checks.items() if not held]
    if failed and report["status"] != "incomplete":
        found.append(f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}.")
    for name, block in system_blocks(report).items():
        who = "" if name == SYSTEM else f"Reference {name}: "
        found += [
            who + text for text in (*_failures(block, show, hides), *_violations(block, show))
        ]
    is_notable = job.verdict["fails_gate"] or job.verdict["status"] in _NOTABLE
    return found + (job.verdict["reasons"] if is_notable else [])


def _failures(block: Json, show: Callable[[str], str], hides: bool) -> list[str]:
    if not block["counts"].get("failed"):
        return []
    first_by_message: dict[str, str] = {}
    for error in block["errors"]:
        first_by_message.setdefault(_WITHHELD if hides else error["message"], error["query"])
    total = counted(block["counts"]["queries"], "query", "queries")
    return [
        f"{block['counts']['failed']:,} of {total} failed.",
        *(f"Query {show(q)}: {text}" for text, q in list(first_by_message.items())[:_NAMED_EACH]),
    ]


def _violations(block: Json, show: Callable[[str], str]) -> list[str]:
    found = []
    for name, meaning in INVARIANTS.items():
        if count := block["violations"].get(name):
            examples = [e for e in block.get("violation_examples", ()) if e["invariant"] == name]
            named = [
                f"item {show(example['item'])} of query {show(example['query'])} {meaning}"
                for example in examples[:_NAMED_EACH]
            ]
            found.append(f"{name}, {counted(count, 'violation')}: {'; '.join(named)}.")
    return found
