"""`diff REV`: resolved configs on two sides of a change. It runs nothing that a config names."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.groups import GROUPS
from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.trees import Tree
from recoeval.core import git
from recoeval.core.errors import InputError
from recoeval.core.job import Job
from recoeval.core.settings import as_plain
from recoeval.core.temporary import temporary_folder
from recoeval.drift.baseline_diff import diff_baseline
from recoeval.drift.config_diff import config_changes
from recoeval.drift.job_diff import diff_jobs
from recoeval.drift.redaction import KEYS_WITH_IDS
from recoeval.drift.store import job_name
from recoeval.records.config_diff import BaselineDiff, ExperimentDiff, OptionDiff, RevisionDiff
from recoeval.records.verdict import SettingChange
from recoeval.runner.plan import parameters


def diff_revisions(revisions: Sequence[str], overrides: Sequence[str]) -> RevisionDiff:
    """Without overrides, it covers every experiment and option of the user's own."""
    named = [git.commit_of(revision) for revision in revisions]
    # What a branch has gained since the work tree left it is no part of this change.
    commits = named if named[1:] else [git.merge_base(revisions[0])]
    files = git.changed_files(commits)
    with temporary_folder() as scratch:
        roots = [scratch / str(side) for side in range(len(commits))]
        for commit, root in zip(commits, roots, strict=True):
            copy_configs(commit, root)
        before, after = (Library(root) for root in [*roots, Path.cwd()][:2])
        commands = {" ".join(overrides): overrides}
        if not overrides:
            commands = {name: [name] for name in _own_options("experiment", before, after)}
        return RevisionDiff(
            revisions[0],
            revisions[1] if len(revisions) > 1 else "the work tree",
            tuple(_diff_command(*command, before, after, files) for command in commands.items()),
            _diff_baselines(commits, files),
            () if overrides else _diff_options(before, after),
            None if commits == named else commits[0],
        )


def copy_configs(commit: str, destination: Path) -> None:
    """Copies a commit's config files below the current folder."""
    for name, blob in git.files_at(commit, "conf", "experiments").items():
        path = Path(name)
        if path.suffix.lower() in (".yaml", ".yml") and ".." not in path.parts:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            (destination / path).write_bytes(git.output("cat-file", "blob", blob))


def _diff_baselines(commits: Sequence[str], files: Collection[Path]) -> tuple[BaselineDiff, ...]:
    """A change that accepts its own regression passes the gate, so its reviewer must see that."""
    sides = [*commits, None][:2]
    named = (path for path in sorted(files) if path.suffix == ".json")
    diffs = (diff_baseline(*(git.content_at(side, path) for side in sides)) for path in named)
    return tuple(diff for diff in diffs if diff is not None)


def _own_options(group: str, *libraries: Library) -> list[str]:
    names = {name for library in libraries for name in library.options(group, bundled=False)}
    return [f"{group}={name}" for name in sorted(names)]


def _diff_command(
    name: str, overrides: Sequence[str], before: Library, after: Library, files: Collection[Path]
) -> ExperimentDiff:
    experiments = _own_options("experiment", before, after)
    sides, errors = [], {}
    for side, library in (("before", before), ("after", after)):
        jobs: dict[str, Job] = {}
        absent = set(experiments) - set(_own_options("experiment", library))
        try:
            if not absent.intersection(overrides):
                jobs = _jobs(overrides, library)
        except InputError as error:
            errors[side] = str(error)
        sides.append(jobs)
    # An experiment that cannot be read has not lost its jobs.
    old, new = ({}, {}) if "after" in errors else sides
    return replace(diff_jobs(name, old, new, files), errors=errors)


def _jobs(overrides: Sequence[str], library: Library) -> dict[str, Job]:
    jobs = jobs_of(expand(overrides, library, multirun=True), call_resolvers=False)
    names = [job_name(job, with_provider=False) for job in jobs]
    named = zip(names, parameters(jobs, names), jobs, strict=True)
    return {name + suffix: job for name, suffix, job in named}


def _diff_options(before: Library, after: Library) -> tuple[OptionDiff, ...]:
    """The user's own options, whether or not an experiment uses them."""
    composers = [Composer(Defaults(library)) for library in (before, after)]
    found = []
    for group in GROUPS[:-1]:
        for name in _own_options(group, before, after):
            old, new = (_option(composer, group, name.partition("=")[2]) for composer in composers)
            if old and new and (changes := config_changes({group: old}, {group: new})):
                found.append(OptionDiff(name, tuple(map(_without_ids, changes))))
    return tuple(found)


def _without_ids(change: SettingChange) -> SettingChange:
    is_private = change.key in KEYS_WITH_IDS
    return SettingChange(change.key, "(not shown)", "(changed)") if is_private else change


def _option(composer: Composer, group: str, name: str) -> Tree | None:
    try:
        tree: Tree = as_plain(composer.option(group, name))
    except InputError:
        return None
    return tree
