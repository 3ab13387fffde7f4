"""Compares the configs and baselines of two git revisions for `diff REV`, and draws the page.

It runs nothing that a config names.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.groups import GROUPS
from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.trees import Tree
from recoeval.io import git
from recoeval.io.files import temporary_folder
from recoeval.io.folders import lies_in
from recoeval.model.errors import InputError
from recoeval.model.job import Job
from recoeval.model.places import Place, is_address
from recoeval.model.records.results import Baseline
from recoeval.model.records.studies import (
    BaselineDiff,
    BaselineEffect,
    ExperimentDiff,
    JobDiff,
    MovedMean,
    OptionDiff,
    RevisionDiff,
    config_changes,
)
from recoeval.model.records.verdict import MET, SettingChange
from recoeval.model.settings import as_plain
from recoeval.pipeline.accepting import acceptance_between
from recoeval.pipeline.gate.comparing import differing_parts
from recoeval.pipeline.plan import job_name, parameters
from recoeval.report.blocks import Block, Bullets, Heading, Paragraph, counted, number, titled_table
from recoeval.report.job import config_table
from recoeval.store.baseline_file import BASELINE_FILE, baseline_from
from recoeval.store.redaction import KEYS_WITH_IDS, hidden_config, without_data

_BESIDE_THE_INPUTS = (
    "case.name",
    "case.slices",
    "case.cluster",
    "case.item_groups",
    "case.diversity_over",
)

_OPENING_BYTES = 4096

_EFFECTS = {
    "comparable": "The baseline stays comparable.",
    "incomparable": "The baseline's stored values become incomparable.",
    "depends": "The baseline's stored values may become incomparable.",
    "new-name": "The baseline is no longer found.",
}
_NAMED_JOBS = 4


def diff_revisions(revisions: Sequence[str], overrides: Sequence[str]) -> RevisionDiff:
    """Compare two revisions, or the work tree and its merge base with one.

    Without overrides, it covers every experiment and option of the user's own.
    """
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
    """Compare the changed baselines, since a change that accepts its regression passes the gate."""
    sides = [*commits, None][:2]
    named = (path for path in sorted(files) if path.suffix == ".json")
    diffs = (_diff_baseline(*(git.content_at(side, path) for side in sides)) for path in named)
    return tuple(diff for diff in diffs if diff is not None)


def _diff_baseline(before: bytes | None, after: bytes | None) -> BaselineDiff | None:
    """Compare a file's content on the two sides. Return None where neither is a baseline."""
    old, new = _baseline(before), _baseline(after)
    if old is None or new is None:
        if (present := old or new) is None:
            return None
        return BaselineDiff(present.head.name, "added" if old is None else "removed", (), ())
    then, now = old.head, new.head
    moved = tuple(
        MovedMean(name, then.measures.get(name), now.measures.get(name))
        for name in differing_parts(then.measures, now.measures)
    )
    inputs = differing_parts(then.fingerprint_parts.inputs, now.fingerprint_parts.inputs)
    accepted = acceptance_between(old, new)
    return BaselineDiff(
        now.name, "replaced", tuple(inputs), moved, accepted.status, accepted.reasons
    )


def _baseline(content: bytes | None) -> Baseline | None:
    if content is None or b'"experiment"' not in content[:_OPENING_BYTES]:
        return None
    try:
        return baseline_from(BASELINE_FILE.parse(content, "a revision"), "a revision")
    except InputError:
        return None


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
    return replace(_diff_jobs(name, old, new, files), errors=errors)


def _jobs(overrides: Sequence[str], library: Library) -> dict[str, Job]:
    jobs = jobs_of(expand(overrides, library, multirun=True), call_resolvers=False)
    names = [job_name(job, with_provider=False) for job in jobs]
    named = zip(names, parameters(jobs, names), jobs, strict=True)
    return {name + suffix: job for name, suffix, job in named}


def _diff_options(before: Library, after: Library) -> tuple[OptionDiff, ...]:
    """Compare the user's own options, whether or not an experiment uses them."""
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


def _diff_jobs(
    name: str, before: Mapping[str, Job], after: Mapping[str, Job], files: Collection[Path]
) -> ExperimentDiff:
    """Compare two sets of jobs, given by name. `files` are those whose content changed."""
    pairs = _pair(before, after)
    added = [name for name in after if name not in pairs.values()]
    removed = [name for name in before if name not in pairs]
    if len(added) == len(removed) == len(before) == len(after) == 1:
        # The one job has a new name. Its values still say why.
        pairs[removed[0]] = added[0]
    changed = []
    for old, new in pairs.items():
        changes, touched = _changes(before[old], after[new]), _changed_files(after[new], files)
        if changes or touched:
            status, why = _baseline_effect(before[old], after[new], changes, touched)
            changed.append(JobDiff(new, changes, tuple(touched), status, why))
    return ExperimentDiff(name, tuple(added), tuple(removed), tuple(changed), {})


def _identity(job: Job) -> str:
    """A job's baseline name without the provider, which only running the user's code can tell."""
    return job.pinned_name or job_name(job, with_provider=False)


def _pair(before: Mapping[str, Job], after: Mapping[str, Job]) -> dict[str, str]:
    """Map each job's name before the change to its name after it."""
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, jobs in enumerate((before, after)):
        for name, job in jobs.items():
            groups[_identity(job)][side].append(name)
    pairs = {}
    for old, new in groups.values():
        if len(old) == len(new) == 1:
            pairs[old[0]] = new[0]
            continue
        # In a parameter sweep a job's name holds its values, unless it was the only job.
        for name in old:
            same = (other for other in new if after[other].config == before[name].config)
            if twin := name if name in after else next(same, None):
                pairs[name] = twin
    return pairs


def _changes(before: Job, after: Job) -> tuple[SettingChange, ...]:
    if before.redact or after.redact:
        hide = without_data()
        return config_changes(hidden_config(before.config, hide), hidden_config(after.config, hide))
    return config_changes(before.config, after.config)


def _paths(job: Job) -> dict[str, Place]:
    parts = {"case": job.case, **job.system.parts, "provider": job.provider}
    return {
        f"{group}.{key}": value
        for group, part in parts.items()
        for key, value in part
        if isinstance(value, Path) or (group == "case" and is_address(value))
    }


def _changed_files(job: Job, files: Collection[Path]) -> list[str]:
    """The settings that name a changed file, or a folder that holds one."""
    wholes = {key: Path(str(path).partition("#")[0]).resolve() for key, path in _paths(job).items()}
    return [key for key, path in wholes.items() if any(lies_in(f, path) for f in files)]


def _baseline_effect(
    before: Job, after: Job, changes: tuple[SettingChange, ...], files: list[str]
) -> tuple[BaselineEffect, str]:
    """Say whether the job's baseline stays comparable, and why."""
    keys = [change.key for change in changes]
    if _identity(before) != _identity(after) or "drift.dir" in keys:
        return "new-name", "The job looks for another baseline; drift.name would keep the old one."
    inputs = [k for k in keys + files if k.split(".")[0] == "case" and k not in _BESIDE_THE_INPUTS]
    if "seed" in keys and after.case.uses_seed():
        inputs.append("seed")
    by_content = _paths(before).keys() & _paths(after).keys()
    if certain := [k for k in inputs if k not in by_content and not k.startswith("case.columns")]:
        return (
            "incomparable",
            f"The inputs change with {', '.join(certain)}; accept a new baseline.",
        )
    redefined = [key for key in keys if key.split(".")[0] in ("dialect", "judge")]
    if redefined or set(before.measures) - set(after.measures):
        cause = ", ".join(redefined) or "measures"
        return "incomparable", f"Measures are dropped or defined anew with {cause}."
    if inputs:
        return "depends", f"It stays comparable only if {', '.join(inputs)} gives the same data."
    if "provider" in keys and _provider_name(before) != _provider_name(after):
        return "depends", "A system that calls the provider looks for another baseline."
    return "comparable", "The inputs and the measures stay the same."


def _provider_name(job: Job) -> str:
    return job.provider.baseline_name or job.provider_name


def config_diff_page(diff: RevisionDiff) -> list[Block]:
    experiments, options = diff.experiments, diff.options
    touched = [e for e in experiments if e.is_touched]
    base = f" (at the merge base, {diff.merge_base[:12]})" if diff.merge_base else ""
    between = f"between {diff.before}{base} and {diff.after}"
    if not (experiments or options or diff.baselines):
        return [Heading(f"No experiment to compare {between}.", 1)]
    share = f"{len(touched)} of {counted(len(experiments), 'experiment')}"
    if diff.baselines:
        share += f" and {counted(len(diff.baselines), 'baseline')}"
    blocks: list[Block] = [Heading(f"Config diff: {share} changed {between}.", 1)]
    blocks += [*_acceptances(diff.baselines), *_baselines(diff.baselines)]
    for experiment in touched:
        blocks += [Heading(experiment.name), *_experiment(experiment)]
    for option in options:
        blocks += [Heading(option.name), *config_table(option.changes)[1:]]
    return blocks


def _acceptances(baselines: Sequence[BaselineDiff]) -> list[Block]:
    """Show each replaced baseline's verdict against its predecessor, regressions first."""
    blocks: list[Block] = []
    for baseline in sorted(baselines, key=lambda baseline: baseline.verdict != "regressed"):
        if baseline.verdict is not None:
            lead = "This change accepts a regression. " * (baseline.verdict == "regressed")
            text = (
                f"{lead}{baseline.name}, against the baseline that it replaces: {baseline.verdict}."
            )
            blocks.append(Paragraph(text, "plain" if baseline.verdict in MET else "bad"))
            blocks += [Bullets(baseline.reasons)] if baseline.reasons else []
    return blocks


def _baselines(baselines: Sequence[BaselineDiff]) -> list[Block]:
    rows = []
    for baseline in baselines:
        inputs = ", ".join(baseline.inputs)
        status = f"replaced, with other {inputs}" if inputs else baseline.status
        values = [
            [moved.measure, number(moved.before), number(moved.after)]
            for moved in baseline.measures
        ]
        rows += [[baseline.name, status, *cells] for cells in values or [["", "", ""]]]
    header = ["baseline", "was", "measure", "before", "after"]
    return titled_table("The gate now compares with these baselines", header, rows, 3)


def _experiment(experiment: ExperimentDiff) -> list[Block]:
    lines = [
        *(f"Invalid {side}: {message}" for side, message in experiment.errors.items()),
        *(f"Added: {name}" for name in experiment.added),
        *(f"Removed: {name}" for name in experiment.removed),
    ]
    blocks: list[Block] = [Bullets(lines)] if lines else []
    alike: dict[str, list[JobDiff]] = defaultdict(list)
    for job in experiment.changed:
        alike[repr([job.changes, job.files, job.why])].append(job)
    for first, *others in alike.values():
        names = [job.job for job in (first, *others)]
        title = ", ".join(names) if len(names) <= _NAMED_JOBS else counted(len(names), "job")
        blocks += [Heading(title, 3), *config_table(first.changes)[1:]]
        files = [f"The content of {', '.join(first.files)} changed."] if first.files else []
        text = " ".join([*files, _EFFECTS[first.baseline], first.why])
        blocks.append(Paragraph(text, "plain" if first.baseline == "comparable" else "bad"))
    return blocks
