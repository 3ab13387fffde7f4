"""Explains a failed comparison by its causes: settings and files, or the first bad commit."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from recoeval.io import git
from recoeval.io.folders import lies_in
from recoeval.model.arrays import Floats
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.progress import stage
from recoeval.model.records.results import Baseline, Results
from recoeval.model.records.verdict import QUESTIONS_DIFFER, Blame, Cause, Finding
from recoeval.pipeline.against.own_system import Tracking
from recoeval.pipeline.blame.search import (
    NOTHING,
    CauseSearch,
    Mix,
    Stop,
    StoppedError,
    is_real_drop,
)
from recoeval.pipeline.blame.trials import FailedValue, SettingChanges, Trials
from recoeval.pipeline.footprint import case_files, has_own_code
from recoeval.pipeline.workspace import NewSide
from recoeval.report.blocks import listed
from recoeval.stats.differences import share_of
from recoeval.store.baselines import baseline_path, opened_head

MAX_RUNS = 40
_WORK_TREE = "the work tree"
_SMALLEST_SHARE = 0.05
_RECENT_COMMITS = 20


@stage("looking for the cause")
def blame(
    side: NewSide,
    baseline: Baseline | None,
    results: Results,
    finding: Finding,
    *,
    max_runs: int = MAX_RUNS,
    by_commit: bool = False,
) -> Blame:
    runs = 2 if finding.against else 1
    nothing = Blame(
        measure=None,
        slice=None,
        loss=None,
        causes=(),
        harmless=(),
        undecided=(),
        why_undecided=None,
        runs=runs,
    )
    if finding.status == "regressed" and finding.texts(QUESTIONS_DIFFER):
        return replace(nothing, why_undecided="other-questions")
    failed = None if baseline is None else FailedValue.of(finding, baseline, results)
    if failed is None:
        return nothing
    before, after = failed.both_sides(results)
    if after is None or (before - after).mean() <= 0:
        return nothing
    loss = _MeasuredLoss(Trials(side, failed, max_runs, runs), finding, before, after)
    found = replace(nothing, measure=failed.measure, slice=failed.slice, loss=loss.size)
    if by_commit:
        found = loss.by_commit(found)
    else:
        commit = finding.against.commit if finding.against else loss.accepted_commit()
        found = loss.by_change(found, results, commit)
    causes = sorted(found.causes, key=lambda cause: (-cause.share, -(cause.share_alone or 0)))
    return replace(found, causes=tuple(causes), runs=loss.trials.runs)


@dataclass(frozen=True, eq=False)
class _MeasuredLoss:
    """A loss to explain. `before` and `after` are the two sides' values for each query."""

    trials: Trials
    finding: Finding
    before: Floats
    after: Floats

    @property
    def size(self) -> float:
        return float((self.before - self.after).mean())

    def accepted_commit(self) -> str | None:
        """The commit from which to take the files of a stored baseline's system, if any matter."""
        job, used = self.trials.side.job, self.trials.failed.baseline.head.footprint
        may_matter = self.finding.changed_files or has_own_code(job)
        if not may_matter or job.provider.type == "live" or not git.has_commits():
            return None
        written = git.last_commit_of(baseline_path(job.drift.dir, job.label.baseline))
        # A baseline may be committed together with a later edit, or not at all.
        tried = [written, f"{written}^"] if written else []
        tried += [f"HEAD~{back}" for back in range(_RECENT_COMMITS)]
        for commit in filter(None, map(git.resolved, tried)):
            if not (used and Tracking(commit).differing(used.files, is_sure=False)):
                return commit
        return written

    def by_change(self, found: Blame, results: Results, commit: str | None) -> Blame:
        """Search among the changed settings, and the files that have changed since `commit`."""
        trials, failed, old = self.trials, self.trials.failed, self.finding.against
        settings = SettingChanges(trials.side, failed.baseline.head.config)
        files = _files_to_try(trials.side, commit) if commit else {}
        everything = frozenset([*settings.paths, *files])

        def run(mix: Mix) -> Floats | None:
            def measure() -> Results:
                if commit is None or not (old or files):
                    return trials.in_work_tree(settings.job_with(mix))
                applied, undone = (
                    [files[n] for n in own if n in files] for own in (mix, everything - mix)
                )
                return trials.with_files(settings.job_with(mix), commit, applied, undone)

            return trials.values_of(f"with {listed(sorted(everything - mix))} undone", measure)

        values: dict[Mix, Floats | None] = {NOTHING: self.before} if old and everything else {}
        values[everything] = self.after
        alpha = trials.side.job.drift.alpha
        search = CauseSearch(
            [*settings.paths, *files], run, values, self.size, failed.clusters, alpha
        )
        outcome = search.find()
        if outcome.why_undecided == "cannot-run" and files and not old:
            return self.by_change(found, results, None)
        causes = []
        for mix in outcome.causes:
            with suppress(StoppedError):
                values[everything - mix] = (
                    values[everything - mix]
                    if everything - mix in values
                    else run(everything - mix)
                )
            names = tuple(sorted(mix))
            described = tuple(settings.described(n) if n in settings.paths else n for n in names)
            alone = values[NOTHING], values.get(mix)
            causes.append(
                self._cause(names, "changes", described, values.get(everything - mix), *alone)
            )
        causes += self._left_over(values.get(NOTHING), results, files.values())
        harmless, undecided = (tuple(sorted(own)) for own in (outcome.harmless, outcome.undecided))
        return replace(
            found,
            causes=tuple(causes),
            harmless=harmless,
            undecided=undecided,
            why_undecided=outcome.why_undecided,
        )

    def _left_over(
        self, all_undone: Floats | None, results: Results, tried: Collection[Path]
    ) -> list[Cause]:
        """Return the loss that remains with all changes undone, as a cause of its own.

        It cannot be undone itself, so only its share alone is known.
        """
        if all_undone is None:
            return []
        drops = self.before - all_undone
        is_real = is_real_drop(drops, self.trials.failed.clusters, self.trials.side.job.drift.alpha)
        share = drops.mean() / self.size
        if share < _SMALLEST_SHARE or (not is_real and share < 1 / 2):
            return []
        start = git.repository_root() if self.finding.against else Path.cwd()
        files = [
            name for name in self.finding.changed_files if (start / name).resolve() not in tried
        ]
        is_same_data = (
            opened_head(self.trials.failed.baseline.head, results).fingerprints.inputs
            == results.report.fingerprints.inputs
        )
        words = "something that no setting holds (code, a file that the system reads, or a service)"
        if not is_same_data:
            words = "something that no setting holds (the data, code or a service)"
        elif files:
            words = f"something that was not undone (changed: {listed(files, 5)})"
        names = files if len(files) == 1 and is_same_data else ["code"]
        return [self._cause(names, "code", (words,), None, self.before, all_undone)]

    def by_commit(self, found: Blame) -> Blame:
        """Bisects the first parents from the old side to the work tree."""
        start = self._first_good_commit()
        steps = [
            (start, ""),
            *git.commits_since(start),
            (_WORK_TREE, "changes that are not committed"),
        ]
        known: dict[int, Floats | None] = {0: self.before, len(steps) - 1: self.after}
        low, high = 0, len(steps) - 1
        stop: Stop | None = None
        try:
            while untried := [at for at in range(low + 1, high) if at not in known]:
                at = min(untried, key=lambda at: abs(2 * at - low - high))
                known[at] = values = self._at_commit(steps[at][0])
                ends = [own.mean() for own in (known[low], known[high]) if own is not None]
                if values is not None:
                    low, high = (low, at) if values.mean() <= sum(ends) / 2 else (at, high)
        except StoppedError as stopped:
            stop = stopped.why
        names = tuple(commit for commit, _ in steps[low + 1 : high + 1])
        if stop is not None:
            return replace(found, undecided=names, why_undecided=stop)
        described = tuple(
            subject if commit == _WORK_TREE else f"commit {commit[:12]} ({subject})"
            for commit, subject in steps[low + 1 : high + 1]
        )
        return replace(
            found, causes=(self._cause(names, "commit", described, None, known[low], known[high]),)
        )

    def _at_commit(self, commit: str) -> Floats | None:
        return self.trials.values_of(
            f"at {commit[:12]}", lambda: self.trials.at_commit(commit, git.changed_files([commit]))
        )

    def _first_good_commit(self) -> str:
        if self.finding.against is not None:
            return self.finding.against.commit
        job = self.trials.side.job
        if (commit := git.last_commit_of(baseline_path(job.drift.dir, job.label.baseline))) is None:
            cause = "the baseline is not committed, so no commit is known to be good"
            raise InputError(cause, "--commits", "name one with drift.against=REV")
        return commit

    def _cause(
        self,
        names: Sequence[str],
        kind: Literal["changes", "code", "commit"],
        described: Sequence[str],
        undone: Floats | None,
        without: Floats | None,
        alone: Floats | None,
    ) -> Cause:
        """Describe a cause with its share of the loss.

        The run `undone` has all but this cause applied. `without` and `alone` differ only by it.
        """
        failed, alpha = self.trials.failed, self.trials.side.job.drift.alpha
        pairs = (undone, self.after), (without, alone)
        steps = [(old, new) for old, new in pairs if old is not None and new is not None]
        loss = self.before - self.after
        shares = [share_of(old - new, loss, failed.clusters, alpha) for old, new in steps]
        return Cause(
            changes=tuple(names),
            kind=kind,
            described=tuple(described),
            share=shares[0][0],
            interval=shares[0][1],
            share_alone=None if alone is None else shares[-1][0],
            is_clear=any(is_real_drop(old - new, failed.clusters, alpha) for old, new in steps),
            worst_queries=failed.worst_queries(*max(steps, key=lambda s: (s[0] - s[1]).mean())),
        )


def _files_to_try(side: NewSide, commit: str) -> dict[str, Path]:
    """Return the changed files that could be a cause, by their path in the repository.

    Configs are left out because they act through settings, and data because both sides share it.
    """
    root, job = git.repository_root(), side.job
    data = [split_part(path)[0].resolve() for path in (*case_files(job), job.drift.dir)]
    data = [path for path in data if not Path.cwd().is_relative_to(path)]
    configs = [own.resolve() for own in (Path("conf"), Path("experiments"), *side.config_dirs)]
    return {
        path.relative_to(root).as_posix(): path
        for path in sorted(git.changed_files([commit]))
        if not (path.suffix != ".py" and any(lies_in(path, own) for own in data))
        and not (path.suffix in (".yaml", ".yml") and _is_config(path, configs, side))
    }


def _is_config(path: Path, folders: Sequence[Path], side: NewSide) -> bool:
    """Whether a YAML file is one of recoeval's configs. A system's own may lie among those."""
    if any(Path(layer.file.source).resolve() == path for layer in side.job_config.layers):
        return True
    return not path.exists() and any(map(path.is_relative_to, folders))
