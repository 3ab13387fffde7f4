"""Compares a change with the last accepted system and with its base, under both of their exams.

All checks are joined in one finding. Its tables are those of the comparison that decides it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from recoeval.io import git
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.job import DriftSettings
from recoeval.model.records.results import Acceptance, Baseline, Results, answered
from recoeval.model.records.studies import config_changes
from recoeval.model.records.verdict import (
    ACCEPTED_LOSS,
    ANCHOR,
    DATA_CHANGED,
    EXAM_EDITED,
    GAIN_NOT_ACCEPTED,
    MEAN_REGRESSED,
    NOT_FETCHED,
    WAIVED,
    WHOSE_LOSS,
    Anchor,
    Check,
    Finding,
    Note,
    OldSide,
)
from recoeval.pipeline.against.checkout import NoComparisonError
from recoeval.pipeline.against.new_side import check_new_side
from recoeval.pipeline.against.old_config import quiet
from recoeval.pipeline.against.own_system import changed_outside_git
from recoeval.pipeline.exam import (
    Earlier,
    earlier_job,
    edits,
    gated_as,
    is_covered,
    with_old_files,
)
from recoeval.pipeline.gate.base import MissingBaseError, Revision, find_base
from recoeval.pipeline.gate.confirming import confirmed
from recoeval.pipeline.gate.verdict import limit_checks, no_baseline
from recoeval.pipeline.old_systems import Accepted, OldSystems, Versus
from recoeval.pipeline.workspace import Compared, NewSide
from recoeval.report.blocks import listed
from recoeval.report.sentences import first_sentence
from recoeval.store.baselines import baseline_at, baseline_path

ACCEPTED, BASE, EXAM = "accepted", "base", "exam"
_NAMED_LOSSES = 2
_NEGLIGIBLE = 0.01
_SETTLED = ("incomparable", "no-baseline", "changed")
_ACCEPT = "`recoeval accept`"


class Entry(NamedTuple):
    """One comparison. `opening` starts its sentences, and `exam` has its limits if not the job's.

    An entry `is_settled` if the change has accepted a baseline in its place. What could not be
    compared then no longer fails the gate, and what was lost still does.
    """

    kind: str
    opening: str
    versus: Versus
    is_settled: bool = False
    exam: NewSide | None = None


@dataclass(frozen=True)
class Base:
    """A base, with its job and its baseline. `is_renewed` says that the change has another."""

    earlier: Earlier
    accepted: Accepted | None
    is_renewed: bool
    excuse: Acceptance | None

    @property
    def name(self) -> str:
        return self.earlier.revision.name


class References(NamedTuple):
    """What git says about a job. It is read before the job costs anything."""

    side: NewSide
    accepted: Accepted | None
    bases: list[Base]
    anchor: Accepted | None
    checks: list[Check]


def references_of(side: NewSide, stored: Baseline | None) -> References:
    drift, checks, revisions = side.job.drift, [], {}
    path = baseline_path(drift.dir, side.job.label.baseline)
    if drift.against is not None:
        revisions[git.commit_of(drift.against, "drift.against")] = drift.against
    elif stored is not None:
        side = replace(side, standing=_accepted_overrides(side, stored))
    try:
        if drift.type == "gate" and (found := find_base()):
            revisions.setdefault(found.commit, found.name)
    except MissingBaseError as error:
        checks += [Check.not_made(NOT_FETCHED, str(error))] * (drift.against is None)
    if drift.latency and drift.type == "gate" and not git.has_commits():
        text = "Outside git there is no old system to time, so drift.latency was not checked."
        checks.append(Check.not_made("not-timed", text))
    bases = [_base(side, Revision(name, commit), stored) for commit, name in revisions.items()]
    if drift.type == "gate" and (held := _with_limits_of(bases, drift)) != drift:
        drift, side = held, replace(side, job=replace(side.job, drift=held))
        bases = [_base(side, base.earlier.revision, stored) for base in bases]
        text = "This change edits drift.latency or drift.anchor, and the base's values still apply."
        checks.append(Check.held(EXAM_EDITED, text))
    anchor = None
    if drift.anchor is not None:
        start = git.commit_of(drift.anchor, "drift.anchor")
        then = baseline_at(start, path, drift.anchor)
        anchor = Accepted(then, path, start) if then else None
    return References(side, Accepted(stored, path) if stored else None, bases, anchor, checks)


def _with_limits_of(bases: Sequence[Base], drift: DriftSettings) -> DriftSettings:
    """Keep a base's anchor and its stricter limit on latency, which need runs of their own."""
    for base in bases:
        if base.earlier.exam is None or base.excuse:
            continue
        then = base.earlier.exam.job.drift
        latency = min(filter(None, [then.latency, drift.latency]), default=None)
        drift = drift.model_copy(update={"latency": latency})
        # A change may replace an anchor that no longer exists.
        with suppress(InputError):
            if then.anchor is not None and git.commit_of(then.anchor, "drift.anchor"):
                drift = drift.model_copy(update={"anchor": then.anchor})
    return drift


def _accepted_overrides(side: NewSide, stored: Baseline) -> frozenset[str]:
    """The command line's keys that the baseline was accepted with, and so are not the change."""
    changed = [f"{own.key}." for own in config_changes(stored.head.config, side.job.config)]
    keys = (override.key for override in side.job_config.overrides)
    return frozenset(
        key
        for key in keys
        if not any(
            own == f"{key}." or ("." in key and own.startswith(f"{key}.")) for own in changed
        )
    )


def _base(side: NewSide, revision: Revision, stored: Baseline | None) -> Base:
    earlier, drift = earlier_job(side, revision), side.job.drift
    path = baseline_path(drift.dir, side.job.label.baseline)
    if stored and path == earlier.baseline and git.is_unchanged(path, revision.commit):
        return Base(earlier, Accepted(stored, path, revision.commit), False, None)
    try:
        then = baseline_at(revision.commit, earlier.baseline, revision.name)
    except InputError:
        # A change may repair a damaged baseline. The base's system is compared all the same.
        then = None
    given = stored.head.acceptance if stored else None
    is_new = given is not None and given.reason and given != (then and then.head.acceptance)
    accepted = Accepted(then, earlier.baseline, revision.commit) if then else None
    return Base(earlier, accepted, stored is not None, given if is_new else None)


def compared(references: References, results: Results, *, confirm: bool = True) -> Compared:
    """Make every comparison of a measured job. With `confirm`, ask it again before a red."""
    side, accepted, bases = references.side, references.accepted, references.bases
    first = bases[0].earlier.revision.commit if bases else None
    results, checks = check_new_side(side, results, accepted and accepted.baseline, first)
    checks, notes = [*references.checks, *checks], list[Note]()
    old, is_gate = OldSystems(side, results), side.job.drift.type == "gate"

    entries = []
    if accepted and (is_gate or all(base.earlier.is_new for base in bases)):
        versus = old.accepted(accepted) if is_gate else old.stored(accepted.baseline)
        entries.append(Entry(ACCEPTED, "Against the accepted system", versus))
    own = list(entries)
    for base in bases:
        if base.excuse and is_gate:
            checks.append(_accepted_loss(base.excuse))
        else:
            entries += _against_base(base, old, own)
    given = accepted and accepted.baseline.head.acceptance
    is_on_a_branch = any(base.name != "HEAD" for base in bases)
    if given and given.losses and not is_on_a_branch and own and own[0].versus.is_unchanged:
        # Without a pull request, the reason is shown for as long as the system stays.
        checks.append(_accepted_loss(given))
    if not accepted and not _can_do_without_a_baseline(entries, bases, old):
        checks.append(no_baseline(side.job.label))
    notes += _whose_loss(entries, results, first)
    if side.job.drift.against is not None:
        entries.sort(key=lambda entry: entry.kind != BASE)

    exams: list[Entry] = []
    for base in bases if is_gate else ():
        found, remarks = _earlier_exam(base, old, entries, confirm)
        entries += [entry for entry in found if entry.exam]
        exams += [entry for entry in found if not entry.exam]
        notes += remarks
    exams += [own for entry in entries for own in _lost_queries(entry, old, exams, confirm)]
    if side.job.drift.anchor is not None:
        entries.append(_against_anchor(references.anchor, old))

    results, entries, said = _confirmed(side, results, entries, confirm, bases)
    finding, lead = _joined([*entries, *exams], len(entries))
    finding = finding.with_checks(dict.fromkeys(checks), [*notes, *said.notes])
    finding = finding.with_checks([*said.checks, *_unaccepted_gain(entries, bases)])
    return Compared(results, finding, lead and lead.versus.baseline)


def _against_base(base: Base, old: OldSystems, own: list[Entry]) -> Iterator[Entry]:
    """The comparisons with the base's system, and with its baseline if the change replaced that."""
    made, earlier, drift = [entry.versus for entry in own], base.earlier, old.job.drift
    old = replace(old, side=earlier.side)
    if base.accepted and (base.is_renewed or not own) and drift.type == "gate":
        made.append(old.accepted(base.accepted))
        yield Entry(ACCEPTED, f"Against the system accepted on {base.name}", made[-1], bool(own))
    if earlier.is_new and not own and drift.against == base.name:
        text = f"This job does not exist at {base.name}, so that could not be compared."
        new = Check.not_made("new-job", text, "no-baseline")
        yield Entry(BASE, "", Versus.not_made(new, against=OldSide(*earlier.revision)))
    if earlier.is_new or (old.results.is_of_traces and drift.against is None):
        return
    if (versus := old.base(earlier.revision, made)) is None:
        why = old.why_none_runs or "git, the budget or the cassette does not have all that it needs"
        text = f"The system of {base.name} was not run: {why}."
        versus = Versus(Finding((Check.held("base-not-run", text),)))
    yield Entry(BASE, f"Against {base.name}", versus, base.is_renewed)


def _can_do_without_a_baseline(entries: list[Entry], bases: list[Base], old: OldSystems) -> bool:
    """Whether a base ran and tests the change alone, which it cannot where both sides are one."""
    ran = [entry.versus.finding for entry in entries if entry.kind == BASE]
    ran = [found for found in ran if found.against is not None]
    ran = [found for found in ran if found.status != "no-baseline"]
    if not ran or not answered(old.results.responses).any():
        return False
    if old.job.drift.against is not None:
        is_itself = not any(found.config_diff or found.comparison is None for found in ran)
        return not is_itself or any(git.changed_files([b.earlier.revision.commit]) for b in bases)
    return not any(base.accepted for base in bases) and not any(
        old.shares_what_changed(base.earlier.revision) for base in bases
    )


def _accepted_loss(acceptance: Acceptance) -> Check:
    """Name the first loss and the reason in one sentence, and then the losses without advice."""
    losses = list(map(first_sentence, acceptance.losses[:_NAMED_LOSSES]))
    reason = f'(reason: "{acceptance.reason}").'
    if not losses:
        return Check.held(ACCEPTED_LOSS, f"A new baseline was accepted {reason}")
    rest = f"The accepted loss: {' '.join(losses)}"
    first = re.split(r"[,;:] | \(|\.$", losses[0])[0]
    return Check.held(ACCEPTED_LOSS, f"A loss was accepted: {first} {reason} {rest}")


def _whose_loss(entries: list[Entry], results: Results, commit: str | None) -> Iterator[Note]:
    """Say how much of a loss against the accepted system is not this change's, if any is."""
    lost = [
        e.versus for e in entries if e.kind == ACCEPTED and e.versus.finding.status == "regressed"
    ]
    if not lost or not lost[0].accepted or not git.has_commits():
        return
    if outside := changed_outside_git(lost[0].accepted.baseline, results, commit or "HEAD"):
        yield Note(WHOSE_LOSS, f"Changed outside git since it was accepted: {listed(outside)}.")
        return
    whole = lost[0].finding.comparison
    for part in (entry.versus.finding.comparison for entry in entries if entry.kind == BASE):
        for name, change in whole.changes if whole and part else ():
            theirs = (
                c for n, c in (part.changes if part else ()) if (n, c.slice) == (name, change.slice)
            )
            if change.status == "regressed" and (since := next(theirs, None)) is not None:
                sign = results.report.definitions[name].sign
                loss = -change.gain(sign)
                own = min(max(-since.gain(sign), 0.0), loss)
                what = f"loss of {loss:.4f} in {name}" + f" for {change.slice}" * bool(change.slice)
                # The base ran on today's data, so what it lost too may be the data's doing.
                is_new_data = bool(lost[0].finding.texts(DATA_CHANGED))
                rest = "came before this change" + " or with the changed data" * is_new_data
                if own < loss * _NEGLIGIBLE:
                    yield Note(WHOSE_LOSS, f"The whole {what} {rest}.")
                elif own < loss * (1 - _NEGLIGIBLE):
                    text = f"Of the {what}, {own:.4f} is this change's and {loss - own:.4f} {rest}."
                    yield Note(WHOSE_LOSS, text)
                return


def _unaccepted_gain(entries: list[Entry], bases: Sequence[Base]) -> Iterator[Check]:
    """Where no later gate can run the base, only the baseline can hold on to a gain."""
    codes = {check.code for entry in entries for check in entry.versus.finding.checks}
    if "base-not-run" not in codes or all(base.name == "HEAD" for base in bases):
        return
    comparison = entries[0].versus.finding.comparison if not entries[0].is_settled else None
    if comparison is None or not all(entry.versus.finding.passes for entry in entries[:1]):
        return
    changes = (pair for pair in comparison.changes if pair[1].status == "improved")
    if names := [name for name, change in changes if not change.noise_could_explain]:
        yield Check.failed(
            GAIN_NOT_ACCEPTED,
            f"The gain in {listed(list(dict.fromkeys(names)))} could be lost later unseen, because "
            f"the base's system cannot be run. Keep it with {_ACCEPT}, and commit the baseline.",
            None,
        )


def _against_anchor(anchor: Accepted | None, old: OldSystems) -> Entry:
    job = old.job
    if anchor is None:
        text = f"There is no baseline named {job.label.baseline}. Anchor at a commit that has one."
        versus = Versus.not_made(Check.not_made("no-baseline", text))
    else:
        versus = old.accepted(anchor) if job.drift.type == "gate" else old.stored(anchor.baseline)
        versus = replace(versus, reach=versus.reach | {"exact": False})
        versus = versus.again(old.results, job.drift) if job.drift.exact else versus
    return Entry(ANCHOR, f"Against the anchor {job.drift.anchor}", versus)


def _earlier_exam(
    base: Base, old: OldSystems, entries: list[Entry], confirm: bool
) -> tuple[list[Entry], list[Note]]:
    """Judge the change under its base's exam too, if it edited that."""
    earlier, side, opening = base.earlier, old.side, f"Under the exam of {base.name}"
    if earlier.exam is None:
        is_said = (
            not earlier.fault or base.excuse or any(e.versus.baseline is None for e in entries)
        )
        return [] if is_said else [_not_examined(opening, earlier.fault or "", base.is_renewed)], []
    if not (edited := edits(earlier, side.job)):
        return [], []
    note = Note(EXAM_EDITED, f"This change edits its own exam: {listed(edited, 6)}.")
    try:
        with with_old_files(earlier, is_log=old.is_log) as exam, quiet():
            if is_covered(exam, side, old.results):
                return _under_its_limits(exam, base, old, entries), [note] * _has_limits(exam, side)
            if base.excuse or any(e.versus.finding.status == "regressed" for e in entries):
                return [], [note]
            return _sat(exam, base.accepted, base, opening, confirm), [note]
    except (RecoevalError, NoComparisonError) as error:
        return [] if base.excuse else [_not_examined(opening, error, base.is_renewed)], [note]


def _has_limits(exam: NewSide, side: NewSide) -> bool:
    """Whether an exam has limits of its own."""
    then, now = ((job.drift, job.require.min, job.require.max) for job in (exam.job, side.job))
    return then[0].model_dump() != now[0].model_dump() or then[1:] != now[1:]


def _under_its_limits(
    exam: NewSide, base: Base, old: OldSystems, entries: list[Entry]
) -> list[Entry]:
    """Judge the comparisons that held once more. This needs no run."""
    if not _has_limits(exam, old.side):
        return []
    opening, results = f"Under the limits of {base.name}", gated_as(exam, old.side, old.results)
    held = {id(e.versus): e for e in entries if e.versus.baseline and e.versus.finding.passes}
    found = [
        Entry(EXAM, opening, entry.versus.again(results, exam.job.drift), entry.is_settled, exam)
        for entry in held.values()
    ]
    own = limit_checks(old.results, old.job.require)
    fixed = [check for check in limit_checks(results, exam.job.require) if check not in own]
    return found + [Entry(EXAM, opening, Versus(Finding(tuple(fixed))))] * (not base.excuse)


def _sat(
    exam: NewSide, accepted: Accepted | None, base: Base | None, opening: str, confirm: bool
) -> list[Entry]:
    """Run today's system on an earlier exam, and compare it there."""
    is_settled = base is not None and base.is_renewed
    results = exam.workspace.measure(exam.job)
    if not results.report.is_sound:
        failed, asked = results.report.system.failed, results.report.case.queries
        text = f"{failed:,} of {asked:,} queries failed." if failed else "A hard rule was broken."
        # Queries that the system fails on are a loss, unless it could not be asked at all.
        if failed == asked or exam.workspace.is_budget_spent:
            return [_not_examined(opening, text, is_settled)]
        return [Entry(EXAM, opening, Versus(Finding((Check.failed("exam-failed", text),))))]
    old = OldSystems(exam, results)
    made = [old.accepted(accepted)] if accepted else []
    if base and (versus := old.base(base.earlier.revision, made)) and versus not in made:
        made.append(versus)
    entries = [Entry(EXAM, opening, versus, is_settled) for versus in made]
    _, entries, said = _confirmed(exam, results, entries, confirm)
    fixed = *said.checks, *limit_checks(results, exam.job.require)
    return [*entries, Entry(EXAM, opening, Versus(Finding(fixed)))]


def _not_examined(opening: str, cause: Exception | str, is_settled: bool) -> Entry:
    if isinstance(cause, NoComparisonError):
        check = cause.check
    else:
        why = f"{cause.one_line()}." if isinstance(cause, RecoevalError) else cause
        text = f"The change could not be judged. {why} If the new exam is meant, run {_ACCEPT}."
        check = Check.not_made("exam-not-made", text)
    return Entry(EXAM, opening, Versus.not_made(check), is_settled)


def _lost_queries(entry: Entry, old: OldSystems, exams: list[Entry], confirm: bool) -> list[Entry]:
    """Ask the accepted system's queries that were removed or edited, if git still has them."""
    versus, job = entry.versus, old.job
    accepted = versus.accepted
    if entry.kind != ACCEPTED or not (accepted and versus.queries and versus.lacks_queries):
        return []

    def were_asked(entries: Sequence[Entry]) -> bool:
        return any(
            own.accepted and own.accepted.baseline is accepted.baseline and not own.lacks_queries
            for own in (other.versus for other in entries)
        )

    if job.drift.queries == "shared" or versus.finding.status == "regressed" or were_asked(exams):
        return []
    found, opening = [], "On the accepted system's queries"
    if commit := accepted.commit():
        earlier = earlier_job(old.side, Revision(commit[:12], commit))
        if earlier.exam is not None and edits(earlier, job):
            try:
                with with_old_files(earlier, is_log=False) as then, quiet():
                    exam = replace(old.side, job=replace(job, case=then.job.case))
                    found = _sat(exam, accepted, None, opening, confirm)
            except (RecoevalError, NoComparisonError) as error:
                return [_not_examined(opening, error, entry.is_settled)]
    if not were_asked(found):
        counts = (
            f"{n:,} {kind}" for kind, n in versus.queries.counts.items() if n and kind != "added"
        )
        text = (
            f"Queries of the baseline were not tested ({', '.join(counts)}), and git does not have "
            f"the old ones. If that is meant, run {_ACCEPT}."
        )
        found.append(Entry(EXAM, "", Versus.not_made(Check.not_made("queries-lost", text))))
    return [own._replace(is_settled=entry.is_settled) for own in found]


def _confirmed(
    side: NewSide, results: Results, entries: list[Entry], confirm: bool, bases: Sequence[Base] = ()
) -> tuple[Results, list[Entry], Finding]:
    """Return the results and the entries to use, and what asking again added to them."""
    if not confirm:
        return results, entries, Finding(())

    def finding_of(own: list[Entry]) -> Finding:
        return _joined(own)[0].with_checks(_unaccepted_gain(own, bases))

    joined = finding_of(entries)
    made = [(joined, entries)]

    def compare(more: Results) -> Finding:
        again = []
        for entry in entries:
            own = gated_as(entry.exam, side, more) if entry.exam else more
            again.append(
                entry._replace(versus=entry.versus.again(own, (entry.exam or side).job.drift))
            )
        made.append((finding_of(again), again))
        return made[-1][0]

    used, found = confirmed(side, results, joined, compare)
    joined, entries = made[-1] if used is not results and made[1:] else made[0]
    checks = tuple(check for check in found.checks if check not in joined.checks)
    return used, entries, Finding(checks, tuple(n for n in found.notes if n not in joined.notes))


def _joined(entries: list[Entry], leading: int | None = None) -> tuple[Finding, Entry | None]:
    """Join the checks, under the tables of the first comparison that fails or else the first."""
    able = [e for e in entries[:leading] if e.kind in (ACCEPTED, BASE) and _stands(e)]
    lead = min(
        able,
        key=lambda e: (e.versus.finding.status != "regressed", e.versus.finding.comparison is None),
        default=None,
    )
    finding = lead.versus.finding if lead else Finding(())
    checks = list(finding.checks_against(lead.kind)) if lead else []
    notes, seen = list(finding.notes), {c.text for c in checks}
    shown, is_in_base_too = _regressions(finding), False
    for entry in entries:
        found = entry.versus.finding
        if entry.kind == BASE and shown and _regressions(found) <= shown:
            # The same losses in slightly other figures are no further regressions.
            seen.update(found.texts(MEAN_REGRESSED))
            is_in_base_too |= _regressions(found) == shown
        if entry.kind == ANCHOR:
            revision = entry.opening.removeprefix("Against the anchor ")
            finding = replace(finding, anchor=Anchor(revision, found.status, found.comparison))
        for check in found.checks_against(entry.kind):
            if check.text in seen and not (entry.kind == ANCHOR and check.state != "held"):
                continue
            seen.add(check.text)
            is_placed = entry.opening and (check.status or check.state != "held")
            if is_placed and (found.comparison or entry.kind != BASE):
                check = replace(check, text=f"{entry.opening}: {check.text}")
            if check.state == "held":
                checks.append(replace(check, status=None))
            elif entry.is_settled and check.status in _SETTLED and check.code != NOT_FETCHED:
                if check.state == "not-made":
                    why = first_sentence(check.text)
                    notes.append(Note(WAIVED, f"{why} It was accepted all the same."))
            else:
                checks.append(replace(check, code=ANCHOR) if entry.kind == ANCHOR else check)
    if is_in_base_too or finding.status == "unchanged":
        # The data cannot explain a loss that is there on equal data, or a difference that is not.
        notes = [
            Note(code, f"{text.partition(',')[0]}." if code == DATA_CHANGED else text)
            for code, text in notes
        ]
    return replace(finding, checks=tuple(checks), notes=tuple(dict.fromkeys(notes))), lead


def _regressions(finding: Finding) -> set[tuple[str, str | None]]:
    changes = finding.comparison.changes if finding.comparison else ()
    return {(name, change.slice) for name, change in changes if change.status == "regressed"}


def _stands(entry: Entry) -> bool:
    """Whether an entry's checks go into the verdict as they are."""
    found = entry.versus.finding
    is_open = any(check.status in _SETTLED for check in found.checks)
    return not entry.is_settled or (found.status == "regressed" and not is_open)
