"""Gets the values of the systems that a job is compared with: the accepted one, and the base's.

Stored values are used wherever they are known to be that system's on today's data. Otherwise its
commit is run, or a check says why it could not be.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from recoeval.io import git
from recoeval.io.folders import is_many, lies_in
from recoeval.model.errors import IncompleteError, RecoevalError
from recoeval.model.hashing import split_part
from recoeval.model.job import DriftSettings, Job
from recoeval.model.places import Place, is_address
from recoeval.model.records.results import Baseline, BaselineHead, Footprint, Results
from recoeval.model.records.studies import config_changes
from recoeval.model.records.verdict import Check, Finding, OldSide, SharedQueries
from recoeval.pipeline.against.checkout import NoComparisonError
from recoeval.pipeline.against.old_config import quiet
from recoeval.pipeline.against.old_side import (
    CANNOT_BE_RUN,
    OldSystem,
    revision_results,
    with_latency,
)
from recoeval.pipeline.against.own_system import Tracking, is_own_system
from recoeval.pipeline.exam import earlier_job, question_files, with_old_files
from recoeval.pipeline.footprint import case_files, named_paths, system_data
from recoeval.pipeline.gate.base import FETCH, Revision
from recoeval.pipeline.gate.checks import unanswered_share
from recoeval.pipeline.gate.comparing import RERUN, against_baseline, differing_parts
from recoeval.pipeline.gate.confirming import repeated
from recoeval.pipeline.workspace import NewSide
from recoeval.store.baselines import baseline_of, opened_head

_OR_ALLOW = "Accept this run, or set drift.allow=[corpus] to compare the unchanged queries."
# Newer data alone seldom takes this share of a measure.
_COLLAPSE = 0.5
# Erased accounts and cancelled orders seldom take this share of a log's recent rows.
_MAY_LOSE = 0.1
# A change to one of these keys is judged under the earlier exam too, which has the earlier rows.
_CHOOSE_ROWS = ("type", "sql", "since", "until", "columns", "anonymous")
_SHARED = "shared-loss"
_PROSE = (".md", ".rst")
_DEPENDENCIES = re.compile(
    r"(requirements|constraints).*\.(txt|in)|.*[.-]lock(\.\w+)?|pyproject\.toml|setup\.(py|cfg)"
    r"|Pipfile|environment.*\.ya?ml|package\.json|go\.(mod|sum)|Cargo\.toml|pylock.*\.toml"
)


class Accepted(NamedTuple):
    """A stored baseline. `start` is the commit that it was read from, or None for the work tree."""

    baseline: Baseline
    path: Path
    start: str | None = None

    def commit(self) -> str | None:
        """The commit that wrote it, or None if it is not committed."""
        if self.start is not None:
            return git.last_commit_of(self.path, self.start)
        is_committed = git.has_commits() and git.is_unchanged(self.path)
        return git.last_commit_of(self.path) if is_committed else None


@dataclass(frozen=True, eq=False)
class Versus:
    """Today's results against one old system, whose values are `baseline`.

    reach     The settings under which stored values are compared, beside the job's.
    beside    The checks that do not depend on the limits.
    repeated  For a commit that was run: gives its values with those of further runs.
    accepted  The stored baseline that this stands for, and `queries` how its queries differ.
    """

    finding: Finding
    baseline: Baseline | None = None
    reach: dict[str, Any] = field(default_factory=dict)
    beside: tuple[Check, ...] = ()
    accepted: Accepted | None = None
    queries: SharedQueries | None = None
    repeated: Callable[[], Baseline] | None = None

    @classmethod
    def not_made(cls, *checks: Check, against: OldSide | None = None) -> "Versus":
        return cls(Finding(checks, against=against))

    @property
    def lacks_queries(self) -> bool:
        counts = self.queries.counts if self.queries else {}
        return bool(counts.get("removed") or counts.get("edited"))

    @property
    def is_unchanged(self) -> bool:
        return self.finding.status == "unchanged"

    def again(self, results: Results, drift: DriftSettings) -> "Versus":
        """The same comparison, for further runs' values or under other limits."""
        if self.baseline is None:
            return self
        first, drift = self.finding, drift.model_copy(update=self.reach)
        baseline = self.baseline
        if self.repeated and results.provenance.unanswered_by_run and results.responses.replicates:
            # Today's system varies, and only the old one's own runs show whether that is new.
            baseline = self.repeated()
        found = against_baseline(baseline, results, drift, first.changed_files)
        found = replace(found, against=first.against).with_checks(self.beside)
        return replace(self, finding=found, baseline=baseline)

    def with_checks(self, *checks: Check) -> "Versus":
        return replace(self, finding=self.finding.with_checks(checks), beside=self.beside + checks)


@dataclass
class OldSystems:
    """The old systems for one run of today's. No commit is run twice."""

    side: NewSide
    results: Results
    _runs: dict[str, OldSystem] = field(default_factory=dict)

    @property
    def job(self) -> Job:
        return self.side.job

    @cached_property
    def is_log(self) -> bool:
        return self.side.workspace.prepare(self.job).case.interactions is not None

    @cached_property
    def _today(self) -> Baseline:
        return baseline_of(self.results)

    @cached_property
    def _tracking(self) -> Tracking | None:
        return Tracking("HEAD") if git.has_commits() else None

    def _are_tracked(self, paths: Sequence[Place]) -> bool:
        tracking = self._tracking
        return tracking is not None and all(tracking.is_tracked(str(path)) for path in paths)

    @cached_property
    def why_none_runs(self) -> str | None:
        """For a system that is never run at another commit unless the user asks: what it is."""
        drift, parts = self.job.drift, self.job.system.parts.values()
        saved = [path for part in parts if part.type == "file" for _, path in named_paths(part)]
        if drift.against or drift.url or drift.latency:
            return None
        if self.job.provider.type == "live":
            return "it calls a paid model, and no key such as drift.against=REV asks for that"
        if any(part.type == "http" for part in parts):
            return "it is a service, and drift.url names no old one"
        return "git does not have its saved run" if saved and not self._are_tracked(saved) else None

    def stored(self, baseline: Baseline, **reach: Any) -> Versus:
        finding = against_baseline(baseline, self.results, self.job.drift.model_copy(update=reach))
        return Versus(finding, baseline, reach, queries=finding.queries)

    def accepted(self, accepted: Accepted) -> Versus:
        """Compare on the unchanged queries, or run the accepted commit if the data has moved."""
        found = replace(self._accepted(accepted), accepted=accepted)
        return found.with_checks(*self._lost_rows(accepted.baseline.head))

    def _lost_rows(self, head: BaselineHead) -> Iterator[Check]:
        """A log may lose its oldest days and a few rows. Any other loss could hide a harm."""
        if not (place := dict(self.job.case).get("path")) or self.job.drift.allow:
            return
        edits = config_changes(head.config["case"], self.job.config["case"])
        changed = {own.key.partition(".")[0] for own in edits}
        today, fix = self.side.workspace.prepare(self.job).case, "Restore them, or accept this run."
        then, now = head.data_date, today.date
        is_live = is_address(place) or is_many(place)
        if then and now and now < then and is_live and changed <= {"path", "sample"}:
            text = f"The data ends on {now}, and the baseline's ended on {then}, so its newest days"
            yield Check.not_made("inputs-differ", f"{text} were not tested. {fix}")
        elif today.daily_rows and changed.isdisjoint(_CHOOSE_ROWS):
            # Retention or a moving window cuts into the first day.
            first = min(today.daily_rows)
            days = {day: rows for day, rows in head.daily_rows.items() if day > first}
            lost = sum(max(rows - today.daily_rows.get(day, 0), 0) for day, rows in days.items())
            if lost > _MAY_LOSE * (had := sum(days.values())) and (
                is_address(place) or not self._are_tracked([split_part(place)[0]])
            ):
                text = f"The log has lost {lost:,} of the {had:,} rows that the baseline's had from"
                text += f" {min(days)} to {max(days)}, so they were not tested. {fix}"
                yield Check.not_made("inputs-differ", text)

    def _accepted(self, accepted: Accepted) -> Versus:
        baseline, drift, results = accepted.baseline, self.job.drift, self.results
        if "queries" in drift.model_fields_set and drift.queries != "shared":
            return self.stored(baseline)
        inputs = opened_head(baseline.head, results), results.report
        moved = differing_parts(*(own.fingerprint_parts.inputs for own in inputs))
        if "split" in moved and not drift.allow:
            return self._rerun(accepted, "The training rows have changed.", _OR_ALLOW)
        found = self.stored(baseline, queries="shared", allow=("corpus",))
        if results.is_of_traces:
            is_paired = found.finding.comparison is not None
            found = (
                found if is_paired else self.stored(baseline, queries="unpaired", allow=("corpus",))
            )
            return replace(found, queries=None)
        step = "Accept this run."
        tables = list(system_data(self.job).values()) or question_files(self.job)
        if "corpus" in moved and not drift.allow and not self._are_tracked(tables):
            why, step = "The corpus has changed outside git.", _OR_ALLOW
        elif "corpus" in moved and not drift.allow and dict(self.job.case).get("stock"):
            # Unlike an item table, stock is no part of the system, and both sides must obey it.
            why, step = "The stock or the item table has changed.", _OR_ALLOW
        elif found.finding.comparison is None and moved:
            why = " ".join(own.text for own in found.finding.reasons).replace(f" {RERUN}.", "")
        elif (
            found.lacks_queries and drift.queries != "shared" and self._has_its_questions(accepted)
        ):
            why = "The data has changed some queries."
        else:
            return found
        rerun = self._rerun(accepted, why, step)
        is_exam = not self._has_its_questions(accepted) and rerun.baseline is not None
        return replace(rerun, queries=found.queries if is_exam else None)

    def _has_its_questions(self, accepted: Accepted) -> bool:
        """Whether nobody has edited the questions. Those of a log follow from its rows."""
        if self.is_log:
            return True
        files, commit = question_files(self.job), accepted.commit()
        if commit is None or not files or not self._are_tracked(files):
            return False
        tracking = Tracking(commit)
        return not any(tracking.has_changed(str(path)) for path in files)

    def _rerun(self, accepted: Accepted, why: str, step: str) -> Versus:
        """Compare with the commit that wrote a baseline, on today's data."""
        baseline, commit = accepted.baseline, accepted.commit()

        def not_made(obstacle: str, step: str) -> Versus:
            text = f"{why} The accepted system cannot be run on today's data: {obstacle}. {step}"
            return Versus.not_made(Check.not_made("inputs-differ", text))

        if self._tracking is None:
            return not_made("this is no git repository with a commit", step)
        if is_same_system(baseline.head, self.results) and not (
            commit and self._may_differ(commit)
        ):
            found = self.itself("The system is the accepted one, so it was not run twice.")
        elif self.why_none_runs:
            return not_made(self.why_none_runs, step)
        elif commit and is_own_system(baseline, self.side, commit, is_sure=False):
            found = self.run(Revision(commit[:12], commit), baseline)
        elif own := self._commit_with(baseline, commit):
            found, commit = self.run(Revision(own[:12], own), baseline), own
        elif commit and (then := self._on_its_own_data(accepted, commit)) and then.passes:
            # It was edited between `accept` and the commit, as by a formatter, and is as good.
            found = self.run(Revision(commit[:12], commit), baseline)
        elif git.is_shallow():
            return not_made("this clone lacks its commit", FETCH)
        else:
            step = "Accept this run, and commit the baseline before you edit the system."
            return not_made("it was edited after `accept`, so no commit is known to hold it", step)
        if found.baseline is None:
            return found
        # Two sides that share a broken service agree, so the stored answers are the witness.
        emptied, _ = unanswered_share(baseline, self._today, self.job.drift)
        if emptied or not found.finding.passes:
            return found.with_checks(*emptied)
        return found.with_checks(*self._shared_losses(accepted, commit))

    def _shared_losses(self, accepted: Accepted, commit: str | None) -> Iterator[Check]:
        """Look for a loss that both sides share, as through an environment variable or a database.

        The sign of one is that the two agree on scores that are lower than the baseline's.
        """
        baseline, definitions = accepted.baseline, self.results.report.definitions
        apart = self.stored(baseline, queries="unpaired", allow=("corpus",)).finding.comparison
        drops = {
            name: (change.before or 0.0, change.after or 0.0)
            for name, change in (apart.changes if apart else ())
            if not change.slice and change.status == "regressed" and not change.noise_could_explain
        }
        is_unrecorded = (
            baseline.head.footprint is None
            and commit is not None
            and not (self.job.drift.setup or self.job.drift.python)
            and self.shares_what_changed(Revision(commit, commit))
        )
        if not (drops or is_unrecorded):
            return
        cause = "Look for a change outside git, such as a variable, a file, a package or a service."
        then = self._on_its_own_data(accepted, commit) if commit else None
        if then is not None and not then.passes:
            text = "The accepted commit no longer gives its baseline's results on the same data."
            yield Check.failed(_SHARED, f"{text} {then.reasons[0].text} {cause}", then.status)
        elif then is None:
            for name, (old, new) in drops.items():
                if definitions[name].sign > 0 and new < old * (1 - _COLLAPSE):
                    text = f"{name} was {old:.4f} when it was accepted, and is {new:.4f} today."
                    step = 'If the newer data explains it, run `recoeval accept --reason "..."`.'
                    yield Check.failed(_SHARED, f"{text} {cause} {step}", "inconclusive")
                    return
            if is_unrecorded:
                yield Check.not_made(
                    _SHARED,
                    "The baseline is from an earlier version, which did not record untracked files "
                    "and packages, so a change in those cannot be ruled out. Accept this run.",
                )

    def _on_its_own_data(self, accepted: Accepted, commit: str) -> Finding | None:
        """Compare a commit with the baseline on the data of that time, if git has that data."""
        revision, files = Revision(commit[:12], commit), question_files(self.job)
        if not files or not self._are_tracked(files):
            return None
        if (earlier := earlier_job(self.side, revision)).exam is None:
            return None
        with (
            suppress(RecoevalError, NoComparisonError),
            with_old_files(earlier, is_log=False) as exam,
            quiet(),
        ):
            old = revision_results(exam, *revision, self.results)
            if not isinstance(old, Check):
                found = against_baseline(accepted.baseline, old.results, self.job.drift)
                return found if found.comparison else None
        return None

    def _commit_with(self, baseline: Baseline, commit: str | None) -> str | None:
        """A baseline may be committed with a later edit, or not yet."""
        tried = filter(None, map(git.resolved, [f"{commit}^", "HEAD"] if commit else ["HEAD"]))
        return next((own for own in tried if is_own_system(baseline, self.side, own)), None)

    def _may_differ(self, commit: str) -> bool:
        """Whether any tracked file has changed that a system could use without being seen to."""
        tracking = Tracking(commit)
        idle = [tracking.path(str(own)) for own in (*case_files(self.job), self.job.drift.dir)]
        others = (path for path in tracking.changed if path.suffix not in _PROSE)
        return not all(any(lies_in(path, own) for own in idle) for path in others)

    def shares_what_changed(self, revision: Revision) -> bool:
        """Whether the change may lie in what a revision's system gets too: files or packages."""
        tracking, used = Tracking(revision.commit), self.results.provenance.footprint or Footprint()
        is_shared = not all(map(tracking.is_tracked, used.files.keys() - used.built))
        return is_shared or any(_DEPENDENCIES.fullmatch(path.name) for path in tracking.changed)

    def itself(self, text: str) -> Versus:
        """The comparison with an old system that is known to be today's."""
        found = self.stored(self._today)
        return found.with_checks(Check.held("same-system", text))

    def run(self, revision: Revision, stands_for: Baseline | None = None) -> Versus:
        old = None if stands_for else self._runs.get(revision.commit)
        made = old or revision_results(self.side, *revision, self.results, stands_for)
        if isinstance(made, Check):
            return Versus.not_made(made, against=OldSide(*revision))
        old = self._runs[revision.commit] = made
        baseline = baseline_of(old.results, revision.name)
        finding = against_baseline(baseline, self.results, self.job.drift, old.changed_files)
        about = replace(old.about, revision=revision.name)

        def once_more(side: NewSide) -> Results:
            again = revision_results(side, *revision, self.results, stands_for)
            if isinstance(again, Check):
                raise IncompleteError(again.text)
            return again.results

        @cache
        def with_further_runs() -> Baseline:
            return baseline_of(repeated(self.side, made.results, once_more), revision.name)

        return Versus(replace(finding, against=about), baseline, repeated=with_further_runs)

    def base(self, revision: Revision, made: list[Versus]) -> Versus | None:
        """Compare with the base, or return None if its system is of a kind that cannot be run.

        `made` are the comparisons with accepted systems, one of which may be the base's.
        """
        drift, name = self.job.drift, revision.name
        if drift.against or drift.url or drift.latency:
            return self._timed(self.run(revision), revision)
        if self.why_none_runs:
            return None
        made = [own for own in made if own.finding.comparison is not None]
        for own in made:
            counts = own.finding.queries.counts if own.finding.queries else {}
            has_all = own.accepted and not (counts.get("added") or counts.get("edited"))
            if has_all and own.accepted and self._is_of(own.accepted.baseline, revision):
                return own
        if made and self._is_of(self._today, revision):
            return self.itself(f"Nothing that the system uses differs from {name}.")
        found = self.run(revision)
        codes = {check.code for check in found.finding.checks}
        is_unrecorded = "old-side-failed" in codes and self.job.provider.type == "replay"
        return None if is_unrecorded or not codes.isdisjoint(CANNOT_BE_RUN) else found

    def _is_of(self, baseline: Baseline, revision: Revision) -> bool:
        return is_own_system(baseline, self.side, revision.commit)

    def _timed(self, found: Versus, revision: Revision) -> Versus:
        if (old := self._runs.get(revision.commit)) is None:
            return found
        timed = with_latency(found.finding, self.side, old, self.results)
        return replace(found, finding=timed, beside=timed.checks[len(found.finding.checks) :])


def is_same_system(head: BaselineHead, results: Results) -> bool:
    then, now = head.footprint, results.provenance.footprint
    if then is None or now is None or not (then.is_whole and now.is_whole):
        return False
    caches = {*then.built, *now.built}
    old, new = (
        {n: h for n, h in (f.files | f.data).items() if n not in caches} for f in (then, now)
    )
    has_its_settings = head.fingerprints.system == results.report.fingerprints.system
    has_its_settings &= head.config["seed"] == results.config["seed"]
    return has_its_settings and old == new and then.packages == now.packages
