"""Reads a job as an earlier commit defined it, so that a change does not set its own exam.

The exam is all that judges a system: the limits, the measures, the slices, the rules, the split,
and the files of questions and labels. The tables that the system reads are a part of the change.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from recoeval.config.composition import JobConfig
from recoeval.config.jobs import job_of
from recoeval.config.library import Library
from recoeval.config.overrides import Override
from recoeval.io import git
from recoeval.io.folders import expanded, is_there
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.job import Job
from recoeval.model.places import split_glob
from recoeval.model.records.results import Results
from recoeval.model.records.studies import config_changes
from recoeval.model.settings import Settings
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError, checked_out, copy_of
from recoeval.pipeline.against.old_config import old_config, quiet
from recoeval.pipeline.against.own_system import Tracking
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import identify
from recoeval.pipeline.evaluation.fingerprints import PreparedCase
from recoeval.pipeline.footprint import named_paths, system_data
from recoeval.pipeline.gate.base import Revision
from recoeval.pipeline.gate.comparing import LIMITS
from recoeval.pipeline.plan import baseline_names
from recoeval.pipeline.workspace import SYSTEM_GROUPS, NewSide
from recoeval.report.blocks import setting
from recoeval.store.baselines import baseline_path

Part = TypeVar("Part", bound=Settings)

_CONFIGS = (".yaml", ".yml")
_LIMITS = (*LIMITS, "also", "exact", "seeds", "latency", "anchor")
_SECTIONS = ("case", "judge", "measures", "dialect", "require")
_LINES = (".csv", ".tsv", ".txt", ".dat", ".data", ".jsonl", ".inter")


@dataclass(frozen=True)
class Earlier:
    """A job at a revision, with the place of its baseline there.

    `side` is today's job, under the name that its experiment had. `exam` is the revision's job with
    today's system, and None if the job is new or `fault` says why its config cannot be read.
    """

    revision: Revision
    side: NewSide
    baseline: Path
    exam: NewSide | None = None
    fault: str | None = None

    @property
    def is_new(self) -> bool:
        return self.exam is None and self.fault is None


def earlier_job(side: NewSide, revision: Revision) -> Earlier:
    job = side.job
    earlier = Earlier(revision, side, baseline_path(job.drift.dir, job.label.baseline))
    try:
        with checked_out(revision.commit, suffixes=_CONFIGS) as checkout, quiet():
            side = _under_its_old_name(side, checkout)
            whole = old_config(side, checkout, revision.name).whole
            then = job_of(whole, call_resolvers=False)
            exam = _with_todays_system(whole, side)
    except NoComparisonError as error:
        return earlier if error.is_new else replace(earlier, fault=error.note.text)
    except InputError as error:
        text = f"The config of {revision.name} cannot be read: {error.one_line()}."
        return replace(earlier, fault=text)
    names = [name for has_provider in (False, True) for name in baseline_names(then, has_provider)]
    paths = [baseline_path(then.drift.dir, name) for name in names]
    paths.sort(key=lambda path: path != earlier.baseline)
    path = next((own for own in paths if git.has_file(revision.commit, own)), earlier.baseline)
    is_one_of_several = any(own.from_experiment and own.sweeps for own in side.job_config.overrides)
    if is_one_of_several and path != earlier.baseline and path.exists():
        # That job is still there, so this one was added beside it.
        return earlier if then.drift.dir == job.drift.dir else Earlier(revision, side, path, exam)
    return Earlier(revision, side, path, exam)


def _under_its_old_name(side: NewSide, checkout: Checkout) -> NewSide:
    """A new experiment succeeds one that has vanished: the only one, or else one of its case."""
    folders = [own for own in map(checkout.in_copy, side.config_dirs) if own.is_dir()]
    libraries = Library(checkout.current_folder, folders), Library(Path.cwd(), side.config_dirs)
    then, now = (set(own.options("experiment", bundled=False)) for own in libraries)
    if side.job.experiment not in now - then:
        return side

    def named(name: str) -> NewSide:
        given = side.job_config.overrides
        own = tuple(Override(o.key, (name,)) if o.key == "experiment" else o for o in given)
        config = replace(side.job_config, overrides=own)
        return replace(side, job=replace(side.job, experiment=name), job_config=config)

    def likeness(other: NewSide) -> tuple[int, int]:
        with suppress(NoComparisonError):
            old, new = old_config(other, checkout, "").whole.tree, side.job_config.tree
            has_its_data = all(old["case"].get(k) == new["case"].get(k) for k in ("type", "path"))
            is_only = len(then - now) == len(now - then) == 1
            if has_its_data or (is_only and old["case"]["type"] == new["case"]["type"]):
                return 1 + has_its_data, -len(config_changes(old, new))
        return 0, 0

    vanished = [(likeness(own), own) for own in map(named, sorted(then - now))]
    return max([((0, 1), side), *vanished], key=lambda pair: pair[0])[1]


def _with_todays_system(whole: JobConfig, side: NewSide) -> NewSide:
    today, groups = side.job_config, set(SYSTEM_GROUPS)
    config = replace(
        whole,
        tree=whole.tree | {key: today.tree.get(key) for key in (*groups, "output")},
        choices=whole.choices | {group: today.choices[group] for group in groups},
        chosen=whole.chosen - groups | today.chosen & groups,
        overrides=today.overrides,
        idle_deletions=(),
    )
    then, job = job_of(config), side.job
    tables = {key: getattr(job.case, key) for key in system_data(job) if key != "path"}
    tables = tables | {"write_split": None} if then.case.type == job.case.type else {}
    exam = replace(
        then,
        experiment=job.experiment,
        case=then.case.model_copy(update={k: v for k, v in tables.items() if k in dict(then.case)}),
        drift=job.drift.model_copy(update={key: getattr(then.drift, key) for key in _LIMITS}),
        references={n: s for n, s in then.references.items() if "oracle" in s.strategy.type},
        label=job.label,
    )
    return replace(side, job=exam, job_config=config)


def edits(earlier: Earlier, job: Job) -> list[str]:
    """The settings and the files of the earlier exam that differ today."""
    assert earlier.exam is not None
    then = earlier.exam.job

    def settings(own: Job) -> dict[str, object]:
        found = {name: own.config.get(name) or {} for name in _SECTIONS}
        found["case"] = {k: v for k, v in found["case"].items() if k not in system_data(job)}
        found["seed"] = own.seed if then.case.uses_seed() else None
        return found | {"drift": own.drift.model_dump(mode="json", include=set(_LIMITS))}

    changed = config_changes(settings(then), settings(job))
    # Other values may be long, or be ids that `output.redact` keeps out of a verdict.
    return [
        *(
            f"{key} ({setting(old)} to {setting(new)})"
            if key.startswith(("drift.", "require."))
            else key
            for key, old, new in ((own.key, own.before, own.after) for own in changed)
        ),
        *(path.as_posix() for path in _changed(question_files(then), earlier)),
    ]


def question_files(job: Job) -> list[Path]:
    """The files of a job's questions and labels. Traces are a system's answers, and have none."""
    others = {"write_split", *system_data(job)} - {"path"}
    parts = (job.judge,) if job.case.type == "traces" else (job.case, job.judge)
    named = (path for part in parts for key, path in named_paths(part) if key not in others)
    return [split_part(path)[0] for path in named]


def _changed(paths: Iterable[Path], earlier: Earlier) -> list[Path]:
    tracking = Tracking(earlier.revision.commit)
    return [path for path in paths if tracking.has_changed(str(path))]


@contextmanager
def with_old_files(earlier: Earlier, *, is_log: bool) -> Iterator[NewSide]:
    """Yield the earlier exam with the revision's own version of each file that was edited.

    It has today's corpus, unless an edit to that would keep its questions from being asked.
    """
    assert earlier.exam is not None
    job, commit = earlier.exam.job, earlier.revision.commit
    files = _changed(question_files(job), earlier)
    local = (split_part(own)[0] for own in system_data(job).values() if isinstance(own, Path))
    tables = [own for own in _changed(local, earlier) if not is_log and git.has_file(commit, own)]
    with _with_old(files, earlier, is_log) as exam:
        if not tables or _can_be_read(exam):
            yield exam
            return
    with _with_old([*files, *tables], earlier, is_log) as exam:
        yield exam


def _can_be_read(exam: NewSide) -> bool:
    with suppress(InputError):
        return bool(exam.workspace.prepare(exam.job))
    return False


@contextmanager
def _with_old(changed: list[Path], earlier: Earlier, is_log: bool) -> Iterator[NewSide]:
    assert earlier.exam is not None
    job, tracking = earlier.exam.job, Tracking(earlier.revision.commit)
    if not changed:
        yield earlier.exam
        return
    wanted = [tracking.path(str(path)) for path in changed]
    with copy_of(tracking.commit, wanted) as checkout:
        checkout.check_has(wanted, earlier.revision.name)
        old = {path: own for path in changed if is_there(own := checkout.in_copy(path))}
        edited = [path for path in old if not (is_log and _has_only_grown(old[path], path))]

        def moved(part: Part) -> Part:
            paths = ((key, path) for key, path in named_paths(part))
            return part.model_copy(
                update={k: checkout.in_copy(p) for k, p in paths if split_part(p)[0] in edited}
            )

        yield replace(earlier.exam, job=replace(job, case=moved(job.case), judge=moved(job.judge)))


def _has_only_grown(old: Path, new: Path) -> bool:
    """Whether a log still has each of its earlier rows."""
    if (folder := split_glob(old)[0]) != old:
        today = new.parents[len(old.parts) - len(folder.parts) - 1]
        return all(_has_only_grown(own, today / own.relative_to(folder)) for own in expanded(old))
    if old.is_dir():
        files = (own for own in old.rglob("*") if own.is_file())
        return all(_has_only_grown(own, new / own.relative_to(old)) for own in files)
    if not new.is_file():
        return False
    if old.suffix == ".parquet":
        import polars as pl

        with suppress(pl.exceptions.PolarsError):
            before, after = pl.read_parquet(old), pl.read_parquet(new)
            return bool(before.hash_rows().is_in(after.hash_rows().implode()).all())
        return False
    then, now = old.read_bytes(), new.read_bytes()
    return now.startswith(then) or (
        old.suffix in _LINES and set(then.splitlines()) <= set(now.splitlines())
    )


def is_covered(exam: NewSide, side: NewSide, results: Results) -> bool:
    """Whether today's results hold all that an exam asks, so that it needs no run of its own."""
    today, then = side.workspace.prepare(side.job), exam.workspace.prepare(exam.job)
    asked = identify(exam.job, design(exam.job, then.case), then)
    own = results.report.fingerprint_parts
    # A measure's hash has the quotes, which differ where questions were added.
    measures = identify(exam.job, design(exam.job, today.case), today).measures
    # Availability is a hard rule, and is hashed with the corpus.
    is_dated = then.case.corpus is not None and then.case.corpus.available is not None
    parts = "request", "split", *["corpus"] * is_dated
    return (
        all(asked.inputs[part] == own.inputs[part] for part in parts)
        and measures.items() <= own.measures.items()
        and exam.job.case.cluster == side.job.case.cluster
        and exam.job.drift.seeds == side.job.drift.seeds
        and (then is today or _members(then) <= _members(today))
    )


def _members(prepared: PreparedCase) -> set[tuple[str, str]]:
    """Each query with its hash, and with each of its slices."""
    ids, slices = prepared.case.queries.ids.tolist(), prepared.case.slices
    in_slices = ((ids[row], label) for label, rows in slices.items() for row in rows.tolist())
    return {*zip(ids, prepared.digests, strict=True), *in_slices}


def gated_as(exam: NewSide, side: NewSide, results: Results) -> Results:
    """Return today's results with the gated measures and the tolerances of another exam."""
    designed = design(exam.job, side.workspace.prepare(side.job).case)
    theirs = designed.with_reported(results.report.definitions).definitions
    definitions = {}
    for name, own in results.report.definitions.items():
        gate = theirs.get(name) or replace(own, gated=False, tolerance=None, primary=False)
        keys = "gated", "tolerance", "own_tolerance", "primary"
        definitions[name] = replace(own, **{key: getattr(gate, key) for key in keys})
    return replace(results, report=replace(results.report, definitions=definitions))
