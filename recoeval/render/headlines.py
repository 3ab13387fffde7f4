"""What a comparison with a baseline found, in a sentence or two."""

from recoeval.core.tolerances import spelt
from recoeval.drift.max_drop import leading_measure, share_of
from recoeval.records.comparison import Comparison
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.records.verdict import (
    HEADLINE_CAVEATS,
    MET,
    OTHER_MODELS,
    UNANSWERED,
    WORSE_NOT_GATED,
    Verdict,
)
from recoeval.render.blocks import listed

_BY_STATUS = {
    "changed": "Changed: the results are not exactly the baseline's.",
    "incomparable": "Incomparable: a comparison with the baseline could not be made.",
    "inconclusive": "Inconclusive: these queries do not rule out a drop beyond drift.max_drop.",
    "no-baseline": "No baseline: nothing was compared.",
    "baseline-created": "Baseline created: the next run will be compared with this one.",
    "not-checked": "Measured, and not compared with a baseline.",
    "unchanged": "Unchanged: the results equal the baseline's.",
    "regressed": "Regressed.",
    "ok": "No regression found: the results moved, within the limits.",
}


def verdict_sentences(results: Results, verdict: Verdict) -> list[str]:
    """The finding, then its caveats: what it could not rule out, and what got worse regardless."""
    report, comparison = results.report, verdict.comparison
    caveats = verdict.texts(*HEADLINE_CAVEATS)
    text = _BY_STATUS.get(verdict.status, "")
    if comparison is None:
        return [text, *caveats]
    if verdict.status == "regressed":
        text = _regressed(report, comparison, verdict)
    elif verdict.status == "improved":
        subject, doubt = _moved(report, comparison, "improved")
        rest = "no gated measure" if verdict.texts(WORSE_NOT_GATED) else "nothing"
        text = f"Improved: {subject} better than in the baseline{doubt}, and {rest} regressed."
    elif verdict.status == "ok" and verdict.texts(OTHER_MODELS):
        text = verdict.texts(OTHER_MODELS)[0]
    elif verdict.status == "ok" and verdict.texts(WORSE_NOT_GATED):
        text = "No regression found in the gated measures."
    has_moved = verdict.status in MET and verdict.status != "unchanged"
    return [text, *(_open_drop(results, comparison) if has_moved else ()), *caveats]


def _moved(report: Report, comparison: Comparison, status: str) -> tuple[str, str]:
    """The measures of this status with their verb, and a doubt if noise could explain them all."""
    names = [name for name in report.measure_names if comparison.measures[name].status == status]
    changes = [change for _, change in comparison.changes if change.status == status]
    is_doubtful = all(change.noise_could_explain and change.queries for change in changes)
    subject = f"{listed(names)} {'is' if len(names) == 1 else 'are'}" if names else ""
    return subject, ", though noise could explain it" * is_doubtful


def _regressed(report: Report, comparison: Comparison, verdict: Verdict) -> str:
    subject, doubt = _moved(report, comparison, "regressed")
    slices = [change for change in comparison.slices if change.status == "regressed"]
    names = list(dict.fromkeys(change.measure for change in slices))
    slices.sort(key=lambda change: -abs(change.difference or 0))
    where = list(dict.fromkeys(change.slice for change in slices))
    if emptied := verdict.texts(UNANSWERED):
        worse = f" {subject} also worse than in the baseline." if subject else ""
        return f"Regressed: {emptied[0]}{worse}"
    if subject:
        most = f"; of the slices, {where[0]} lost most" if where else ""
        return f"Regressed: {subject} worse than in the baseline{most}{doubt}."
    if where:
        return (
            f"Regressed: the results are worse for {listed(where)} ({listed(names)}), "
            "though no overall mean regressed."
        )
    return f"Regressed: {verdict.reasons[0].text}"


def _open_drop(results: Results, comparison: Comparison) -> list[str]:
    if (name := leading_measure(results.report, comparison)) is None:
        return []
    change = comparison.measures[name]
    if change.possible_drop is None:
        return []
    if (limit := results.config["drift"].get("max_drop")) is not None:
        return [f"A drop in {name} of more than {spelt(limit)} is ruled out."]
    if not change.has_moved and change.queries_before is None:
        return [f"No query's {name} changed, a drop of 0% on these {change.queries:,} queries."]
    if change.possible_drop <= 0:
        return [f"Any drop in {name} is ruled out."]
    return [f"A drop in {name} of up to {share_of(change.possible_drop, change)} is not ruled out."]
