"""The top of a job's page: what was compared, what happened, to whom, why, and what to do next."""

import shlex
from collections.abc import Sequence

import numpy as np

from recoeval.measures.comparison import MIN_SLICE
from recoeval.model.records.outcome import Outcome
from recoeval.model.records.report import Change, leading_measure, share_of
from recoeval.model.records.verdict import (
    ACCEPTED_LOSS,
    ANCHOR,
    IDLE_JUDGE,
    LIMIT_BROKEN,
    MEAN_REGRESSED,
    QUESTIONS_DIFFER,
    WAIVED,
    Blame,
)
from recoeval.report.blame import blame_sentence
from recoeval.report.blocks import (
    NEXT,
    OWN_MEASURE,
    Block,
    Command,
    Overview,
    Paragraph,
    View,
    counted,
    listed,
    measure_meaning,
    number,
    printable,
    setting,
    values_of,
)
from recoeval.report.excerpts import regressed_measures, slice_means
from recoeval.report.faults import STAGES, about_answers, broken_rules, has_stages
from recoeval.report.leaderboards import judges_of
from recoeval.report.sentences import (
    accept_command,
    distrust,
    first_sentence,
    is_acceptable,
    problems,
)

COMPARED, HAPPENED, TO_WHOM, WHY = "Compared", "What happened", "To whom", "Why"
_NAMED_CHANGES = 2
_BASELINES = {
    "accepted": "the accepted baseline",
    "local": "the local baseline (an earlier run)",
    "run": "an earlier run",
}

_NAMED = 3
_LONGEST_VALUE = 60
_BY_STATUS = {
    "incomplete": "Put the cause right, and run the job again. summary.html has every error.",
    "invariants-violated": "Open a query in summary.html to see the items that break the rule. "
    "Until that is put right, this run cannot become a baseline.",
    "automated-checks-failed": "See Checks for what failed, put it right, and run the job again.",
    "dry-run": "To measure the system, run it with provider=live and a cap on calls or cost.",
    "protocol-ready": "To get a response, run it with provider=live and a cap on calls or cost.",
}
_BY_VERDICT = {
    "unchanged": "Nothing needs doing.",
    "ok": "The gate asks for nothing. summary.html shows which lists changed.",
    "inconclusive": "Add the queries or the data that the reason above asks for.",
    "incomparable": "Take the step that the reason above names, or undo what differs.",
}
_TO_KEEP = {
    "improved": "To hold later changes to these results, make them the baseline:",
    "baseline-created": "Change a setting and run the job again to compare. To gate on these "
    "results in CI, accept them and commit the file:",
    "not-checked": "To compare later changes with these results, make them the baseline:",
}


def job_overview(job: Outcome, public: bool) -> Overview:
    if job.results is None or job.verdict is None:
        return Overview(
            {
                COMPARED: said("Nothing, because the job has no results."),
                WHY: said(*problems(job, public=public)),
                NEXT: said("Put that right, and run the job again."),
            }
        )
    view = View(job, job.results, job.verdict, public)
    return Overview(
        {
            COMPARED: said(_sides(view), *_conditions(view)),
            HAPPENED: _happened(view),
            TO_WHOM: said(*_to_whom(view)),
            WHY: why(view),
            # Between two stored runs there is nothing to blame or to accept.
            NEXT: [] if job.verdict.baseline.source == "run" else _next_steps(view),
        }
    )


def about_the_options(jobs: Sequence[Outcome], *groups: str) -> list[str]:
    """Say what each option in the jobs' names is, in the words of its config file."""
    about = {k: v for job in jobs if job.results for k, v in job.results.provenance.about.items()}
    return [
        f"{option.partition('=')[2]} ({group}): {text}"
        for group in groups or ("case", "retriever", "strategy", "provider")
        for option, text in about.items()
        if option.startswith(f"{group}=")
    ]


def said(*sentences: str) -> list[Block]:
    """Join sentences into one paragraph, or into none if all are empty."""
    text = " ".join(filter(None, sentences))
    return [Paragraph(text)] if text else []


def explained(measure: str) -> Paragraph:
    return Paragraph(f"{measure} is {measure_meaning(measure) or OWN_MEASURE}.", "quiet")


def _sides(view: View) -> str:
    report, verdict = view.report, view.verdict
    queries = f"{counted(report.case.queries, 'query', 'queries')} of {report.case.name}"
    if report.is_dry:
        return f"Nothing. A dry run only plans the calls for {queries}."
    if view.comparison is None:
        references = list(report.references)
        noun = "reference" if len(references) == 1 else "references"
        beside = f", beside the {noun} {listed(references, 3)}" if references else ""
        return f"{report.system.name} ran on {queries}{beside}. No baseline was compared."
    old = _BASELINES.get(verdict.baseline.source or "", "the baseline")
    if verdict.texts(WAIVED) and verdict.passes:
        old = "the baseline that this change accepted"
    if verdict.against and verdict.baseline.source == "revision":
        old = f"the system at {verdict.against.revision}"
        if not verdict.against.commit.startswith(verdict.against.revision):
            old += f" (commit {verdict.against.commit[:12]})"
    if verdict.queries:
        queries = f"the {verdict.queries.shared:,} unchanged of {queries}"
    elif verdict.texts(QUESTIONS_DIFFER):
        return f"{report.system.name} ran on {queries}, and {old} had other questions."
    else:
        queries = f"the same {queries}"
    return f"{report.system.name} was compared with {old}, on {queries}."


def _conditions(view: View) -> list[str]:
    report, verdict, found = view.report, view.verdict, []
    changes = view.comparison.measures.values() if view.comparison else ()
    if clusters := max((change.clusters or 0 for change in changes), default=0):
        found.append(f"The tests count {counted(clusters, 'cluster')} of related queries.")
    if (repeats := report.system.repeats) and repeats.seeds:
        found.append(f"Values are means over {len(repeats.seeds)} seeds.")
    elif repeats:
        found.append(f"The system ran {repeats.count} times.")
    if verdict.anchor:
        found.append(f"The baseline at {verdict.anchor.revision} is its anchor, a second check.")
    if verdict.limits:
        met = sum(limit.is_met for limit in verdict.limits)
        found.append(f"The run meets {met} of {counted(len(verdict.limits), 'fixed limit')}.")
    if judges := judges_of(report):
        found.append(f"Judged measures are the opinion of {judges}.")
    return found


def _happened(view: View) -> list[Block]:
    verdict, shown = view.verdict, _largest_first(_leading_changes(view))[:_NAMED_CHANGES]
    # The table shows the first comparison alone, so the others' losses are spelt out.
    own = (c for c in verdict.checks if shown and c.comparison == verdict.checks[0].comparison)
    regressions = [check.text for check in own if check.code == MEAN_REGRESSED]
    found = problems(view.job, public=view.public)
    # What could not be checked follows the harm that was found.
    is_harmed = verdict.status == "regressed"
    gaps = [c.text for c in verdict.checks if is_harmed and c.state == "not-made"]
    blocks: list[Block] = [Paragraph(text) for text in found if text not in (*regressions, *gaps)]
    accepted = (check.text for check in verdict.checks if check.code == ACCEPTED_LOSS)
    blocks += said(*(text.removeprefix(first_sentence(text)).strip() for text in accepted))
    blocks += said(*(_moved(view, name, change) for name, change in shown))
    blocks += [Paragraph(text) for text in found if text in gaps]
    names = [name for name, _ in shown]
    if not shown and view.report.is_measured:
        system = view.report.system
        ranked = (*view.report.ranking_measures, *view.report.measure_names)
        names = [name for name in ranked if system.measures[name] is not None][:1]
        blocks += said(*(_beside_references(view, name) for name in names))
    if verdict.against and (latency := verdict.against.latency):
        blocks += said(f"A query takes {latency.ratio:.2f} times as long as before.")
    if verdict.anchor and verdict.anchor.status != verdict.status:
        blocks += said(f"Against the anchor, the verdict is {verdict.anchor.status}.")
    blocks += said(about_answers(view.results))
    blocks += map(Paragraph, dict.fromkeys(own.summary for own in view.report.calibration.values()))
    return blocks + list(map(explained, names[:1]))


def _leading_changes(view: View) -> list[tuple[str, Change]]:
    """Pick the overall means to name: regressed ones, else improved ones, else the leading one."""
    if (comparison := view.comparison) is None:
        return []
    names = regressed_measures(view.report, view.verdict) or [
        name for name in view.report.measure_names if comparison.measures[name].status == "improved"
    ]
    if not names and (leading := leading_measure(view.report, comparison)):
        names = [leading]
    return [(name, comparison.measures[name]) for name in names]


def _largest_first(changes: list[tuple[str, Change]]) -> list[tuple[str, Change]]:
    """Move the mean that regressed by the largest share to the front."""

    def harm(pair: tuple[str, Change]) -> float:
        own = pair[1]
        return abs((own.difference or 0) / (own.before or 1)) * (own.status == "regressed")

    largest = max(changes, key=harm, default=None)
    return sorted(changes, key=lambda pair: pair is not largest)


def _from_to(name: str, change: Change) -> str:
    before, after = values_of(name, [change.before, change.after])
    if not change.difference:
        return f"stayed at {after}"
    share = f" by {share_of(abs(change.difference), change)}," if change.before else ""
    return f"{'rose' if change.difference > 0 else 'fell'}{share} from {before} to {after}"


def _moved(view: View, name: str, change: Change) -> str:
    assert view.comparison is not None
    text = f"{view.label(name)} {_from_to(name, change)}"
    p = change.p_of_its_direction(view.report.definitions[name].sign)
    if p is None or not change.difference:
        return f"{text}."
    return f"{text}, {'beyond noise' if p <= view.comparison.alpha else 'which could be noise'}."


def _beside_references(view: View, name: str) -> str:
    report = view.report
    others = [
        f"{number(value)} for {who}"
        for who, block in report.references.items()
        if (value := block.measures[name]) is not None
    ]
    text = f"{view.label(name)} is {values_of(name, [report.system.measures[name]])[0]}"
    return f"{text}, against {listed(others, 3)}." if others else f"{text}."


def _to_whom(view: View) -> list[str]:
    results, total = view.results, view.report.case.queries
    if view.report.is_dry or total == 1:
        return []
    found = []
    for rows, what in (
        (results.responses.errors, "failed"),
        (broken_rules(results), "broke a rule"),
    ):
        if rows:
            is_exact = what == "failed" or bool(results.responses.violations)
            count = f"{'At least ' * (not is_exact)}{len(rows):,} of {total:,} queries {what}"
            found.append(f"{count}{_mostly_in(view, list(rows))}.")
    if view.comparison is None:
        return found or _weakest_slice(view)
    for name, change in _leading_changes(view)[:1]:
        if change.losses or change.wins:
            found.append(
                f"On {name}, {change.losses:,} of {change.queries:,} queries got worse and "
                f"{change.wins:,} better."
            )
        elif change.wins is not None:
            found.append(f"No query's {name} changed.")
    return [*found, _worst_slices(view), *view.verdict.texts("small-slices-worse")]


def _mostly_in(view: View, rows: list[int]) -> str:
    """Name the smallest slice that holds all of these queries, if there is one."""
    is_hit = np.zeros(view.report.case.queries, bool)
    is_hit[rows] = True
    holding = [
        (len(members), name)
        for name, members in view.results.questions.slices.items()
        if len(members) < len(is_hit) and is_hit[members].sum() == len(rows) > 1
    ]
    return f", all of them in the slice {min(holding)[1]}" if holding else ""


def _worst_slices(view: View) -> str:
    assert view.comparison is not None
    if not (tested := view.comparison.slices):
        return "No slice (a group of queries) was tested."
    if not (worse := [change for change in tested if change.status == "regressed"]):
        return f"No slice regressed, of {len({change.slice for change in tested}):,} tested."
    worse.sort(key=lambda change: -abs(change.difference or 0))
    first, *others = dict.fromkeys(change.slice for change in worse)
    text = (
        f"The slice {first} ({worse[0].queries:,} queries) lost most: its {worse[0].measure} "
        f"{_from_to(worse[0].measure, worse[0])}."
    )
    return f"{text} {listed(others)} also regressed." if others else text


def _weakest_slice(view: View) -> list[str]:
    names, means = slice_means(view.results, most_measures=1)
    if not names:
        return []
    name = names[0]
    known = [entry for entry in means if entry.means[name] is not None]
    known = [entry for entry in known if entry.size >= MIN_SLICE] or known
    if len(known) < 2 or known[0].means == known[-1].means:
        return []
    worst, size = known[0], counted(known[0].size, "query", "queries")
    value = number(worst.means[name])
    return [f"The slice {worst.name} ({size}) does worst, with {name} {value}. This is not tested."]


def why(view: View) -> list[Block]:
    """Explain the results. Only `blame` names a cause, and anything else is called a difference."""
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
    if not (view.report.is_sound and has_stages(view.results) and (total := sum(lost.values()))):
        return []
    stage = max(lost, key=lost.__getitem__)
    text = f"The lists lack {counted(total, 'relevant item')}"
    return [Paragraph(f"{text}; {lost[stage] / total:.0%} of them were {STAGES[stage]}.")]


def _blame_steps(view: View) -> list[Block]:
    """Suggest `blame`, unless it has run or there is no loss against the baseline to test."""
    verdict, comparison = view.verdict, view.comparison
    if verdict.status != "regressed" or verdict.blame or verdict.texts(QUESTIONS_DIFFER):
        return []
    codes = {note.code for note in verdict.reasons}
    if comparison is None or codes <= {ANCHOR, LIMIT_BROKEN, "slower"}:
        return []
    overrides = None if view.hides else view.results.provenance.overrides
    lacking = ", adding this run's overrides" * (overrides is None)
    return [
        Paragraph(f"Test which change caused it{lacking}:"),
        Command(shlex.join(["python", "-m", "recoeval", "blame", *(overrides or ())])),
    ]


def _next_steps(view: View) -> list[Block]:
    report, verdict, folder = view.report, view.verdict, shlex.quote(str(view.job.folder))
    if report.status in _BY_STATUS:
        return [Paragraph(_BY_STATUS[report.status])]
    steps = _blame_steps(view)
    if verdict.blame and verdict.blame.causes:
        steps.append(Paragraph("Undo or repair the cause, and run the job again."))
    if verdict.texts(LIMIT_BROKEN):
        steps.append(Paragraph("Bring the value within its limit, or change it under `require`."))
    if verdict.texts(ANCHOR):
        lost = verdict.anchor is not None and verdict.anchor.status == "regressed"
        advice = "Win back what was lost since the anchor, or move" if lost else "Check or move"
        steps.append(Paragraph(f"{advice} drift.anchor."))
    if distrust(view.job):
        advice = "Label more rows or choose another judge before you rely on the judged measures."
        steps.append(Paragraph(advice))
    if view.job.decision == "rejected":
        steps.append(Paragraph("Read the review below, change the system, and run the job again."))
    elif report.status == "awaiting-owner-review" and not view.job.decision:
        command = Command(f"python -m recoeval review {folder}")
        steps += [Paragraph("Have a person judge the response:"), command]
    if verdict.texts(WAIVED) and verdict.passes:
        steps.append(Paragraph("Review the new baseline and its questions before you merge."))
    if not steps and verdict.status in _BY_VERDICT:
        idle = [text for text in report.observations if IDLE_JUDGE in text and verdict.passes]
        ways = verdict.texts("how-to-compare") or idle or [_BY_VERDICT[verdict.status]]
        steps.append(Paragraph(" ".join(ways)))
    if not steps and verdict.status in _TO_KEEP and verdict.baseline.source != "revision":
        steps = [
            Paragraph(_TO_KEEP[verdict.status]),
            Command(f"python -m recoeval accept {folder}"),
        ]
    if is_acceptable(view.job):
        steps.append(Paragraph("If these results are what you intend, make them the baseline:"))
        steps.append(Command(accept_command(verdict, view.job.folder)))
    return steps or [Paragraph("See under Queries in summary.html what changed.")]
