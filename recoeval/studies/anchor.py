"""`drift.anchor`: the baseline as it stood at a revision, so that small steps cannot add up."""

from dataclasses import replace

from recoeval.core.git import commit_of, content_at
from recoeval.core.job import Job
from recoeval.drift.baseline_file import BASELINE_FILE, baseline_from
from recoeval.drift.comparing import compare
from recoeval.drift.store import baseline_path
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results
from recoeval.records.verdict import ANCHOR, MET, Anchor, Finding, Note


def anchor_baseline(job: Job) -> Baseline | None:
    if job.drift.anchor is None or job.drift.type == "none":
        return None
    path = baseline_path(job.drift.dir, job.label.baseline)
    content = content_at(commit_of(job.drift.anchor, "drift.anchor"), path)
    place = f"{path} at {job.drift.anchor}"
    return None if content is None else baseline_from(BASELINE_FILE.parse(content, place), place)


def with_anchor(finding: Finding, job: Job, results: Results, anchor: Baseline | None) -> Finding:
    """The worse of the two comparisons decides."""
    revision = job.drift.anchor
    if revision is None or job.drift.type == "none" or not results.report.is_measured:
        return finding
    if anchor is None:
        text = f"there is no baseline named {job.label.baseline}. Anchor at a commit that has one."
        found = Finding("incomparable", (Note("no-baseline", text),))
    else:
        found = compare(anchor, results, job.drift.model_copy(update={"exact": False}))
    finding = replace(finding, anchor=Anchor(revision, found.status, found.comparison))
    if found.status in MET:
        note = Note("anchor-met", f"Against the anchor {revision}: {found.status}.")
        return replace(finding, notes=(*finding.notes, note))
    reasons = (
        Note(ANCHOR, f"Against the anchor {revision}, {text[0].lower()}{text[1:]}")
        for _, text in found.reasons
    )
    decides = found.status == "regressed" or finding.status in (*MET, "baseline-created")
    status = found.status if decides else finding.status
    return replace(finding, status=status, reasons=(*finding.reasons, *reasons))
