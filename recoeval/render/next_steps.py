"""Why a job's results are as they are, as far as that was tested, and what to do about it."""

import shlex

from recoeval.records.blame import Blame
from recoeval.records.verdict import ANCHOR, LIMIT_BROKEN, QUESTIONS_DIFFER
from recoeval.render.blame import blame_sentence
from recoeval.render.blocks import Block, Command, Paragraph, counted, listed, printable, setting
from recoeval.render.fault_sections import STAGES
from recoeval.render.job_sections import how_to_accept
from recoeval.render.view import View

_NAMED = 3
_LONGEST_VALUE = 60
_BY_STATUS = {
    "incomplete": "Read the errors under Queries, put their cause right, and run the job again.",
    "invariants-violated": "Open a query under Queries to see the items that break the rule. "
    "Until that is put right, this run cannot become a baseline.",
    "automated-checks-failed": "See Checks for what failed, put it right, and run the job again.",
    "dry-run": "To measure the system, run it with provider=live and a cap on calls or cost.",
    "protocol-ready": "To get a response, run it with provider=live and a cap on calls or cost.",
}
_BY_VERDICT = {
    "unchanged": "Nothing needs doing.",
    "ok": "The gate asks for nothing. Queries shows which lists changed.",
    "inconclusive": "Add queries until they can rule out such a drop.",
    "incomparable": "Compare on today's data with drift.against=REV, or undo what differs.",
}
_TO_KEEP = {
    "improved": "To hold later changes to these results, make them the baseline:",
    "baseline-created": "Change a setting and run the job again to compare. To gate on these "
    "results in CI, accept them and commit the file:",
    "not-checked": "To compare later changes with these results, make them the baseline:",
}


def why(view: View) -> list[Block]:
    """Only `blame` names a cause. Anything else is a difference."""
    verdict = view.verdict
    if verdict.blame is not None:
        return [Paragraph(_tested(verdict.blame))]
    if view.comparison is None and verdict.reasons:
        return []
    if view.comparison is None or verdict.status == "unchanged":
        return _where_lost(view)
    if {note.code for note in verdict.reasons} == {ANCHOR}:
        text = "The job passes against its baseline, and fails only against the anchor."
        return [Paragraph(f"{text} `recoeval history` shows the steps in between.")]
    if differences := _differences(view):
        text = f"What differs from the baseline: {differences}."
    elif others := verdict.texts("system-differs", "environment-differs", "seed-differs"):
        text = " ".join(others)
    else:
        return [Paragraph("The cause is not known: no setting and no recorded file differs.")]
    return [Paragraph(f"{text} A difference is not yet a cause, and none was tested.")]


def _differences(view: View) -> str:
    def shown(value: object) -> str:
        return "unset" if value is None else printable(setting(value), _LONGEST_VALUE)

    settings = [
        f"{change.key} went from {shown(change.before)} to {shown(change.after)}"
        for change in view.verdict.config_diff
    ]
    files = list(view.verdict.changed_files)
    parts = listed(settings, _NAMED), f"{listed(files, _NAMED)} changed" if files else ""
    return "; ".join(filter(None, parts))


def _tested(blame: Blame) -> str:
    if not blame.causes:
        return blame_sentence(blame)
    cause = blame.causes[0]
    what = listed(cause.described, 4)
    text = f"Undoing {what} recovers" if cause.kind == "changes" else f"What is left to {what} is"
    if cause.kind == "commit":
        text = f"The step to {what} adds"
    bounds = " to ".join(f"{end:.0%}" for end in cause.interval or ())
    text += f" {cause.share:.0%} of the loss in {blame.measure}" + f" ({bounds})" * bool(bounds)
    text += "" if cause.is_clear else ", though noise could hide the true cause"
    harmless = f" Harmless: {listed(blame.harmless, _NAMED)}." if blame.harmless else ""
    return f"{text}.{harmless} This was tested in {counted(blame.runs, 'run')}."


def _where_lost(view: View) -> list[Block]:
    lost = view.report.system.losses
    if not view.report.is_sound or not (total := sum(lost.values())):
        return []
    stage = max(lost, key=lost.__getitem__)
    text = f"The lists lack {counted(total, 'relevant item')}"
    return [Paragraph(f"{text}; {lost[stage] / total:.0%} of them were {STAGES[stage]}.")]


def blame_steps(view: View) -> list[Block]:
    """Nothing where `blame` has run, or has no loss against the baseline to test."""
    verdict, comparison = view.verdict, view.comparison
    if verdict.status != "regressed" or verdict.blame or verdict.texts(QUESTIONS_DIFFER):
        return []
    codes = {note.code for note in verdict.reasons}
    if comparison is None or codes <= {ANCHOR, LIMIT_BROKEN, "slower"}:
        return []
    overrides = view.results.provenance.overrides
    lacking = ", adding this run's overrides" * (overrides is None)
    return [
        Paragraph(f"Test which change caused it{lacking}:"),
        Command(shlex.join(["python", "-m", "recoeval", "blame", *(overrides or ())])),
    ]


def next_steps(view: View) -> list[Block]:
    report, verdict, folder = view.report, view.verdict, shlex.quote(str(view.job.folder))
    if report.status in _BY_STATUS:
        return [Paragraph(_BY_STATUS[report.status])]
    steps = blame_steps(view)
    if verdict.blame and verdict.blame.causes:
        steps.append(Paragraph("Undo or repair the cause, and run the job again."))
    if verdict.texts(LIMIT_BROKEN):
        steps.append(Paragraph("Bring the value within its limit, or change it under `require`."))
    if verdict.texts(ANCHOR):
        lost = verdict.anchor is not None and verdict.anchor.status == "regressed"
        advice = "Win back what was lost since the anchor, or move" if lost else "Check or move"
        steps.append(Paragraph(f"{advice} drift.anchor."))
    if view.job.decision == "rejected":
        steps.append(Paragraph("Read the review below, change the system, and run the job again."))
    elif report.status == "awaiting-owner-review" and not view.job.decision:
        command = Command(f"python -m recoeval review {folder}")
        steps += [Paragraph("Have a person judge the response:"), command]
    if not steps and verdict.status in _BY_VERDICT:
        ways = verdict.texts("how-to-compare") or [_BY_VERDICT[verdict.status]]
        steps.append(Paragraph(" ".join(ways)))
    if not steps and verdict.status in _TO_KEEP and verdict.baseline.source != "revision":
        steps = [
            Paragraph(_TO_KEEP[verdict.status]),
            Command(f"python -m recoeval accept {folder}"),
        ]
    return [*steps, *how_to_accept(view)] or [Paragraph("See under Queries what changed.")]
