"""Verdicts and failures in words. With `public`, a redacted job shows no id, title or message."""

import re
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from recoeval.measures.invariants import INVARIANTS
from recoeval.model.errors import Exit
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.report import (
    SYSTEM,
    Comparison,
    Report,
    SystemReport,
    leading_measure,
    share_of,
)
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import (
    ACCEPTED_LOSS,
    ANCHOR,
    EXAM_EDITED,
    HEADLINE_CAVEATS,
    KEPT,
    LIMIT_BROKEN,
    MET,
    NOT_FETCHED,
    OTHER_MODELS,
    UNANSWERED,
    WAIVED,
    WORSE_NOT_GATED,
    Verdict,
)
from recoeval.model.settings import spelt
from recoeval.report.blame import blame_sentence
from recoeval.report.blocks import Tone, counted, id_view, listed

_LONGEST_HEADLINE = 160
_SENTENCE = re.compile(r'(?:"[^"]*"|`[^`]*`|.)+?(?:[.!?](?= |$)|$)', re.S)
_BY_STATUS = {
    "incomplete": "Incomplete: the system or its provider failed on some queries.",
    "invariants-violated": "Violation: a hard rule was broken.",
    "automated-checks-failed": "Blocked: an automated check failed.",
    "protocol-ready": "Protocol ready: a dry run, with no call made and nothing measured.",
    "dry-run": "Dry run: no call was made and nothing was measured.",
}
_BY_ENDING = {
    "skipped": "Skipped.",
    "incomplete": "Incomplete: the run failed before it had a verdict, and nothing was checked.",
    "failed": "Bad input: the run failed, and nothing was checked.",
}
_WITHHELD = "details are withheld by output.redact; see the job's log"
_NOTABLE = ("regressed", "incomparable", "changed", "inconclusive")
_NAMED_EACH = 3
_IN_ITS_OWN_WORDS = ("regressed", "incomparable", "inconclusive")
_IN_A_TALLY = {
    "not-checked": "not compared with a baseline",
    "baseline-created": "stored as the first baseline",
    "no-baseline": "without a baseline",
    "ok": "with no regression found",
    "invariants-violated": "broke a hard rule",
    "automated-checks-failed": "failed a check",
    LIMIT_BROKEN: "beyond a fixed limit",
}

_HEADLINE_BY_STATUS = {
    "changed": "Changed: the results are not exactly the baseline's.",
    "no-baseline": "No baseline: nothing was compared.",
    "baseline-created": "Baseline created: the next run will be compared with this one.",
    "not-checked": "Measured, and not compared with a baseline.",
    "unchanged": "Unchanged: the results equal the baseline's.",
    "ok": "No regression found: the results moved, within the limits.",
}


def headline(summary: Summary) -> list[str]:
    """Return the verdict as one short sentence, followed by its caveats."""
    if summary.single and not summary.reasons:
        return job_sentences(summary.single)
    return _shortened(_sweep_sentences(summary))


def first_sentence(text: str) -> str:
    return match[0] if (match := _SENTENCE.match(text)) else text


def _shortened(texts: list[str]) -> list[str]:
    """Make the first text one short sentence, and keep all that is cut from it as a caveat."""
    first = first_sentence(texts[0])
    rest = texts[0].removeprefix(first).strip()
    if len(first) > _LONGEST_HEADLINE and (parts := re.split("[:;] ", first, maxsplit=1))[1:]:
        first, rest = f"{parts[0]}.", f"{parts[1]} {rest}".strip()
    return list(filter(None, [first, rest, *texts[1:]]))


def _sweep_sentences(summary: Summary) -> list[str]:
    """Tally the jobs. A sweep without failures opens with who leads."""
    from recoeval.report.leaderboards import who_leads

    states = Counter(map(state, summary.jobs))
    tally = ", ".join(f"{n:,} {_IN_A_TALLY.get(name, name)}" for name, n in states.most_common())
    jobs, standings = f"{counted(len(summary.jobs), 'job')} ({tally}).", who_leads(summary)
    lead = {Exit.DONE: "Done", Exit.INCOMPLETE: "Incomplete"}.get(summary.exit_code, "Failed")
    if summary.exit_code == Exit.DONE and "regressed" in states:
        lead = "Regressed"
    if lead == "Done" and standings:
        if len(states) == 1:
            jobs = f"{len(summary.jobs):,} jobs, each {tally.partition(' ')[2]}."
        found = [*standings, f"The sweep has {jobs}"]
    else:
        found = [f"{lead}: {jobs}", *standings]
    if blamed := next(filter(_causes, summary.jobs), None):
        found.insert(1, f"In {blamed.name}: {_causes(blamed)[0]}")
    for code in (WAIVED, EXAM_EDITED):
        found += [t for job in summary.jobs if job.verdict for t in job.verdict.texts(code)][:1]
    for told in (_accepted_losses, objections):
        texts = [f"In {job.name}: {text}" for job in summary.jobs for text in told(job)]
        at = 0 if lead == "Done" else 1
        if texts and lead == "Done":
            texts.insert(0, first_sentence(next(t for job in summary.jobs for t in told(job))))
        found[at:at] = texts[: _NAMED_EACH + 1 - at]
    if worse := sum(map(_is_worse_and_not_gated, summary.jobs)):
        found.append(f"In {counted(worse, 'job')}, a measure is worse and not gated.")
    if kept := sum(map(was_kept, summary.jobs)):
        found.append(f"Kept from an earlier run, and not run again: {counted(kept, 'job')}.")
    return found


def _accepted_losses(job: Outcome) -> list[str]:
    checks = job.verdict.checks if job.verdict else ()
    return [first_sentence(check.text) for check in checks if check.code == ACCEPTED_LOSS]


def objections(job: Outcome) -> list[str]:
    """Say what people hold against a job. It leads every view, and never changes the exit code."""
    rejection = ["A person's review rejected these results."] * (job.decision == "rejected")
    return [*rejection, *distrust(job)]


def distrust(job: Outcome) -> list[str]:
    """Say so if people's labels did not show the job's judge to be better than chance."""
    if job.results is None or (report := job.results.report).is_dry:
        return []
    if job.results.config["judge"].get("labels") and not report.calibration:
        return ["The judge cannot be trusted yet: too few of people's labels could be used."]
    names = sorted(
        {own.measure for own in report.calibration.values() if not own.better_than_chance}
    )
    return [f"The judge of {', '.join(names)} cannot be trusted."] if names else []


def job_headline(job: Outcome) -> str:
    return " ".join(job_sentences(job))


def job_sentences(job: Outcome) -> list[str]:
    """Return a job's verdict, followed by its caveats."""
    if job.results is None or job.verdict is None:
        return [_BY_ENDING[job.ending]]
    status = job.results.report.status
    own = _BY_STATUS.get(status)
    texts = [own] if own else _verdict_sentences(job.results, job.verdict)
    if (broken := job.verdict.texts(LIMIT_BROKEN)) and status != "incomplete":
        texts.insert(0, f"A fixed limit is not met: {broken[0]}")
    if job.decision == "accepted":
        texts.insert(1, "A person's review accepted these results.")
    elif status == "awaiting-owner-review" and not job.decision:
        texts.insert(0, "The automated checks passed; a person must still review the answer.")
    # What fails the job comes before what was accepted or objected to.
    at = 0 if job.exit_code == Exit.DONE else 1
    texts[at:at] = [*objections(job), *_accepted_losses(job)]
    first, *caveats = _shortened([*_causes(job), *texts, *job.verdict.texts(KEPT)])
    return ["Gate failed. " * job.verdict.fails_gate + first, *caveats]


def state(job: Outcome) -> str:
    """Name a job's outcome in one or two words, for a table."""
    if job.report is None or job.verdict is None:
        return job.ending
    if job.report.status in _BY_STATUS:
        return job.report.status
    is_limit_alone = job.verdict.texts(LIMIT_BROKEN) and job.verdict.status != "regressed"
    return LIMIT_BROKEN if is_limit_alone else job.verdict.status


def was_kept(job: Outcome) -> bool:
    return job.verdict is not None and bool(job.verdict.texts(KEPT))


def is_acceptable(job: Outcome) -> bool:
    """Whether making these results the baseline would settle the verdict."""
    if job.report is None or job.verdict is None or job.verdict.baseline.source == "run":
        return False
    if job.verdict.baseline.source == "revision" and job.verdict.mode != "gate":
        return False
    # A new baseline would not move the anchor, meet a limit or fetch a commit.
    codes = {note.code for note in job.verdict.reasons} - {ANCHOR, LIMIT_BROKEN, NOT_FETCHED}
    is_open = job.verdict.fails_gate or job.verdict.status in ("no-baseline", *_NOTABLE)
    return job.report.is_sound and is_open and bool(codes or job.verdict.losses)


def _causes(job: Outcome) -> list[str]:
    blame = job.verdict.blame if job.verdict else None
    return [] if blame is None or blame.measure is None else [blame_sentence(blame)]


def _is_worse_and_not_gated(job: Outcome) -> bool:
    return job.verdict is not None and bool(job.verdict.texts(WORSE_NOT_GATED))


def tone(summary: Summary) -> Tone:
    """Choose the colour. It is good only if every comparison passed and no review is pending."""
    states, is_objected_to = set(map(state, summary.jobs)), any(map(objections, summary.jobs))
    if summary.exit_code != Exit.DONE or states & {"regressed", "changed"} or is_objected_to:
        return "bad"
    reports = [job.report for job in summary.jobs if job.report and not job.decision]
    is_open = any(report.status == "awaiting-owner-review" for report in reports)
    is_open |= any(job.verdict and not job.verdict.passes for job in summary.jobs)
    is_open |= any(job.verdict and job.verdict.texts(WAIVED) for job in summary.jobs)
    is_open |= any(map(_is_worse_and_not_gated, summary.jobs))
    return "good" if states <= set(MET) and not is_open else "plain"


def problems(job: Outcome, *, public: bool = False) -> list[str]:
    """Why the job failed, was skipped or regressed."""
    hides = public and job.label.redact
    if job.report is None or job.verdict is None:
        if hides and job.exit_code == Exit.BAD_INPUT:
            return ["The message may quote your data, so only the log has it."]
        return [job.failure.text] if job.failure else []
    report, show = job.report, id_view(job, public)
    found = []
    # Checks fail on a response that never came, and the failure to answer is the news.
    failed = [name for name, held in sorted(report.checks.items()) if not held]
    if failed and report.status != "incomplete":
        found.append(f"{len(failed)} of {len(report.checks)} checks failed: {', '.join(failed)}.")
    for name, system in report.systems.items():
        who = "" if name == SYSTEM else f"Reference {name}: "
        texts = *_failures(system, show, hides), *_violations(system, show)
        found += [who + text for text in texts]
    verdict = job.verdict
    if verdict.fails_gate or verdict.status in _NOTABLE or verdict.against:
        return found + [note.text for note in verdict.reasons]
    return found + verdict.texts(LIMIT_BROKEN)


def _failures(system: SystemReport, show: Callable[[str], str], hides: bool) -> list[str]:
    if not system.failed:
        return []
    first_by_message: dict[str, str] = {}
    for error in system.errors:
        first_by_message.setdefault(_WITHHELD if hides else error.message, error.query)
    return [
        f"{system.failed:,} of {counted(system.counts['queries'], 'query', 'queries')} failed.",
        *(f"Query {show(q)}: {text}" for text, q in list(first_by_message.items())[:_NAMED_EACH]),
    ]


def _violations(system: SystemReport, show: Callable[[str], str]) -> list[str]:
    found = []
    for name, meaning in INVARIANTS.items():
        if count := system.violations.get(name):
            examples = [e for e in system.violation_examples if e.invariant == name]
            named = [
                f"item {show(example.item)} of query {show(example.query)} {meaning}"
                for example in examples[:_NAMED_EACH]
            ]
            found.append(f"{name}, {counted(count, 'violation')}: {'; '.join(named)}.")
    return found


def _verdict_sentences(results: Results, verdict: Verdict) -> list[str]:
    """Say what the comparison with a baseline found, followed by its caveats.

    These are the drops that it could not rule out, and what got worse regardless.
    """
    report, comparison = results.report, verdict.comparison
    caveats = verdict.texts(*HEADLINE_CAVEATS)
    text = _HEADLINE_BY_STATUS.get(verdict.status, "")
    open_checks = [c for c in verdict.checks if c.state != "held" and c.code != LIMIT_BROKEN]
    deciding = next((c for c in open_checks if c.status == verdict.status), None)
    if (
        deciding
        and verdict.status in _IN_ITS_OWN_WORDS
        and (comparison is None or verdict.status != "regressed")
    ):
        text = f"{verdict.status.capitalize()}: {deciding.text}"
    elif open_checks and verdict.status in MET:
        return [open_checks[0].text, *caveats]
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
    if verdict.status in MET and verdict.texts(WAIVED):
        text = "New baseline: this change was not fully compared with the old one."
    has_moved = verdict.status in MET and verdict.status != "unchanged"
    return [text, *(_open_drop(results, comparison) if has_moved else ()), *caveats]


def _moved(report: Report, comparison: Comparison, status: str) -> tuple[str, str]:
    """Return the measures of this status with their verb, and a clause if all could be noise."""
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
    most = f"; of the slices, {where[0]} lost most" if where else ""
    if emptied := verdict.texts(UNANSWERED):
        worse = f" {subject} also worse than in the baseline{most}." if subject else ""
        return f"Regressed: {emptied[0]}{worse}"
    if subject:
        return f"Regressed: {subject} worse than in the baseline{most}{doubt}."
    if where:
        return (
            f"Regressed: the results are worse for {listed(where)} ({listed(names)}), "
            "though no overall mean regressed."
        )
    return f"Regressed: {next(c.text for c in verdict.checks if c.status == 'regressed')}"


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


def accept_command(verdict: Verdict, folder: Path) -> str:
    is_local = verdict.mode == "local" and verdict.baseline.source != "accepted"
    reason = ' --reason "..."' * bool(not is_local and _needs_a_reason(verdict))
    return f"python -m recoeval accept {'--local ' * is_local}{shlex.quote(str(folder))}{reason}"


def _needs_a_reason(verdict: Verdict) -> bool:
    return bool(verdict.losses) or (verdict.mode == "local" and verdict.status == "regressed")
