"""Runs `recoeval tune`: sets up, searches, scores the winner on the test side and writes it."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from recoeval.commands.tune.experiment import (
    check_tuning_places,
    save,
    take_earlier,
    write_experiment,
)
from recoeval.commands.tune.samplers import Sampler, sampler_for
from recoeval.commands.tune.search import (
    TrialRunner,
    Tried,
    measure_untuned,
    notes_on_the_search,
    search,
    searched_keys,
    ungated,
    winner,
)
from recoeval.commands.tune.setup import (
    Objective,
    TuningSetup,
    checked_job,
    set_up,
)
from recoeval.config.library import Library
from recoeval.config.search_space import SearchSpace, search_space
from recoeval.config.sweeps import output_places
from recoeval.measures.comparison import Side, compare_sides
from recoeval.model.errors import Exit, IncompleteError, InputError, RecoevalError
from recoeval.model.hashing import pretty_json
from recoeval.model.interrupts import register_cleanup
from recoeval.model.job import Job, Label, OutputSettings
from recoeval.model.progress import stage
from recoeval.model.records.outcome import TUNING, Outcome
from recoeval.model.records.report import Change
from recoeval.model.records.results import Results
from recoeval.model.records.studies import EXPERIMENT, Tuning, Values
from recoeval.model.records.verdict import Note
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.plan import baseline_name
from recoeval.pipeline.prepare import CaseStore
from recoeval.pipeline.publish import failure_of, failures_published, publish_job
from recoeval.pipeline.workspace import Workspace, kept_results
from recoeval.report.blocks import counted
from recoeval.report.page import caveat_adder
from recoeval.report.sentences import problems
from recoeval.report.tuning import tuning_page
from recoeval.report.views import html
from recoeval.store.job_folder import (
    JOB_FILES,
    PAGE,
    check_files,
    clear_job,
    report_file,
    void_job,
    write_file,
)
from recoeval.store.run_folder import (
    check_outputs,
    check_places,
    make_run_folder,
    mark_finished,
    mark_unfinished,
    running_in,
    write_printed_copy,
)

if TYPE_CHECKING:
    from recoeval.config.hydra_plugins import Launcher


logger = logging.getLogger(__name__)

_BEST, _UNTUNED = "best", "untuned"


class Tuned(NamedTuple):
    """A finished search and its folder. `command` runs the winner."""

    tuning: Tuning
    folder: Path
    command: str | None
    output: OutputSettings


@dataclass
class _Scored:
    test: Values | None = None
    untuned: Values | None = None
    queries: int | None = None
    comparison: dict[str, Change] = field(default_factory=dict)
    reasons: list[Note] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    exit_code: Exit = Exit.DONE


def tune(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> Tuned:
    mark_unfinished()
    with failures_published(overrides, config_dirs):
        library, cases = Library(Path.cwd(), config_dirs), CaseStore()
        space, places = search_space(overrides, library), output_places(overrides, config_dirs)
        # Setting up loads the case, which may write a split.
        check_places(places.get("dir"), places.get("file"))
        setup = set_up(space, cases)
        check_outputs([setup.job])
        settings, output = setup.space.settings, setup.job.output
        if output.resume and output.dir is None:
            fix = "name it with output.dir=RUN"
            raise InputError("there is no run to resume", "output.resume", fix)
        seed = setup.job.seed if settings.seed is None else settings.seed
        sampler = sampler_for(setup.space, seed)
        check_tuning_places(output.dir, settings)
        for name in (_BEST, _UNTUNED):
            if output.dir is not None:
                check_files(output.dir / name, JOB_FILES)
        folder = make_run_folder(output.dir)
    with (
        failures_published(overrides, config_dirs, folder),
        running_in(folder, output.file) as scratch,
    ):
        workspace = Workspace(scratch, cases=cases, launcher=_launcher(setup.space, library))
        _refuse_a_dry_run(setup.job, workspace, sampler.trials)
        void_job(folder)
        earlier = take_earlier(folder)
        how_to_resume = f"repeat the command with output.dir={folder} output.resume=true"
        say_how_to_resume = partial(logger.warning, "To go on, %s", how_to_resume)
        take_back = register_cleanup(say_how_to_resume)
        try:
            runner = TrialRunner(setup, workspace, folder)
            untuned, trials = measure_untuned(setup, runner), search(setup, sampler, runner)
            if workspace.is_budget_spent:
                cause = "the provider's budget ran out, so the search is incomplete"
                raise IncompleteError(cause, fix=f"to go on, {how_to_resume}")
            tuning, best = _concluded(setup, sampler, seed, untuned, trials, workspace, folder)
        except KeyboardInterrupt:
            say_how_to_resume()
            raise
        finally:
            take_back()
        command = None
        if best is not None:
            tuning, command = _with_experiment(tuning, best, setup, folder, config_dirs, earlier)
        clear_job(folder)
        write_file(folder, PAGE, html(tuning_page(tuning, command, is_private=setup.job.redact)))
        write_file(folder, TUNING, pretty_json(tuning.to_json()))
        write_printed_copy(output.file, tuning.to_json())
    mark_finished()
    return Tuned(tuning, folder, command, output)


def _refuse_a_dry_run(job: Job, workspace: Workspace, trials: int) -> None:
    if design(job, workspace.prepare(job).case).is_dry:
        calls = workspace.measure(job).report.provider.planned_calls.get("total", 0)
        raise InputError(
            f"a dry run measures nothing, so no trial could win. One trial plans "
            f"{counted(calls, 'call')}, and there would be {counted(trials, 'trial')}, one of the "
            "untuned settings, and two runs on the test side",
            "provider=dry",
            "choose a provider that answers; its budget covers the whole search",
        )


def _launcher(space: SearchSpace, library: Library) -> "Launcher | None":
    if space.launcher == "basic":
        return None
    from recoeval.config.hydra_plugins import Launcher

    return Launcher(space.launcher, space.launcher_settings, library.config_dirs)


@stage("testing the best settings")
def _concluded(
    setup: TuningSetup,
    sampler: Sampler,
    seed: int,
    untuned: Tried | None,
    trials: list[Tried],
    workspace: Workspace,
    folder: Path,
) -> tuple[Tuning, Job | None]:
    space, objective, best = setup.space, setup.objective, winner(trials)
    tuning = Tuning(
        case=setup.job.case_name.removesuffix("-validation"),
        measure=objective.measure,
        direction=objective.definition.direction,
        search=sampler.kind,
        seed=seed,
        alpha=setup.job.drift.alpha,
        holdout=setup.job.case.holdout,
        queries={"validation": objective.queries},
        best=best.candidate if best else None,
        best_trial=best.number if best else None,
        test=None,
        untuned=None,
        untuned_settings=untuned.candidate if untuned else None,
        comparison={},
        trials=tuple(trial.record for trial in trials),
        searched=searched_keys(space, trials, objective.measure),
        reasons=(),
        notes=setup.notes,
        exit_code=Exit.DONE,
        definitions=objective.definitions,
    )
    if best is None:
        for name in (_BEST, _UNTUNED):
            clear_job(folder / name)
        first = trials[0]
        text = f"The test side was not scored. Trial 1 ({' '.join(first.overrides)}): "
        reason = Note("no-winner", text + first.measured.reason)
        code = max(Exit.FAILED, *(trial.measured.exit_code for trial in trials))
        return replace(tuning, reasons=(reason,), exit_code=code), None
    notes = list(setup.notes)
    if untuned is None:
        untuned = next(trial for trial in trials if trial.measured.validation)
        text = f"The job does not run without the searched keys, so trial {untuned.number}"
        notes.append(Note("untuned-stand-in", f"{text} stands for the untuned settings."))
    notes += notes_on_the_search(space, trials, best, untuned)
    jobs = [
        checked_job(space.job_config(own.point, "test"), workspace.cases) for own in (best, untuned)
    ]
    scored = _score_test_side(jobs[0], jobs[1], objective.measure, workspace, folder)
    return replace(
        tuning,
        queries=tuning.queries | ({} if scored.queries is None else {"test": scored.queries}),
        test=scored.test,
        untuned=scored.untuned,
        untuned_settings=untuned.candidate,
        comparison=scored.comparison,
        reasons=tuple(scored.reasons),
        notes=(*notes, *scored.notes),
        exit_code=scored.exit_code,
    ), jobs[0]


def _with_experiment(
    tuning: Tuning,
    best: Job,
    setup: TuningSetup,
    folder: Path,
    config_dirs: Sequence[Path],
    earlier: bytes | None,
) -> tuple[Tuning, str]:
    assert tuning.best is not None
    about = (
        f"The best of {counted(len(tuning.trials), 'trial')} by {tuning.measure} on the validation "
        f"side: {' '.join(tuning.best.overrides)}"
    )
    about = caveat_adder([tuning.definitions])(about)
    content, notes = write_experiment(best, about, folder, tuple(config_dirs))
    name, searched_first, settings = EXPERIMENT, [folder, *config_dirs], setup.space.settings
    if settings.save is not None:
        if saved := save(content, settings, earlier):
            name, searched_first = saved.stem, list(config_dirs)
        else:
            text = f"An experiment named {settings.save} appeared meanwhile, and was left as it is."
            notes.append(Note("not-saved", text))
    flags = (word for own in searched_first for word in ("--config-dir", str(own)))
    command = shlex.join(["python", "-m", "recoeval", *flags, f"experiment={name}"])
    return replace(tuning, notes=(*tuning.notes, *notes)), command


def _score_test_side(
    best: Job, untuned: Job, measure: str, workspace: Workspace, folder: Path
) -> _Scored:
    """Score the winner and the untuned settings once each, and compare them."""
    after = _outcome(best, workspace, folder / _BEST)
    known = after.results if best.config == untuned.config else None
    before = _outcome(untuned, workspace, folder / _UNTUNED, known)
    new, old = _if_measured(after), _if_measured(before)
    scored = _Scored(exit_code=after.exit_code)
    if after.exit_code:
        text = f"The winner fails on the test side: {' '.join(problems(after))}"
        scored.reasons.append(Note("winner-fails", text))
    if old is None:
        text = f"The untuned settings could not be scored: {' '.join(problems(before))}"
        scored.reasons.append(Note("untuned-unscored", text))
        scored.exit_code = max(scored.exit_code, before.exit_code)
    else:
        scored.untuned = old.report.system.measures
    if new is None:
        return scored
    scored.test, scored.queries = new.report.system.measures, new.report.case.queries
    objective = Objective.of(best, workspace.prepare(best), measure)
    if old is not None and objective.asks_the_same(workspace.prepare(untuned)):
        scored.comparison = _compared(old, new, measure, best.drift.alpha)
    elif old is not None:
        text = "The winner's test queries differ from those of the untuned settings."
        scored.notes.append(Note("test-differs", f"{text} Their values cannot be compared."))
    return scored


def _outcome(job: Job, workspace: Workspace, folder: Path, known: Results | None = None) -> Outcome:
    job = replace(
        job, label=Label(name=folder.name, baseline=baseline_name(job), redact=job.redact)
    )
    try:
        results = known
        if results is None and job.output.resume:
            results = kept_results(folder, job, workspace.prepare(job))
        if results is None:
            if folder.name == _BEST and report_file(folder):
                logger.warning(
                    "The test side was scored in this folder before. To search again after seeing "
                    "its values makes them optimistic."
                )
            void_job(folder)
            logger.info("Scoring the %s settings on the test side.", folder.name)
            results = workspace.measure(job)
    except (RecoevalError, MemoryError) as error:
        return Outcome(job.label, folder, failure=failure_of(error))
    scored = ungated(job, results, folder)
    return publish_job(scored, job.output)


def _if_measured(outcome: Outcome) -> Results | None:
    results = outcome.results
    return results if results is not None and results.report.is_measured else None


def _compared(old: Results, new: Results, measure: str, alpha: float) -> dict[str, Change]:
    before, after = (replace(Side.of(results), items=None) for results in (old, new))
    signs = {n: own.sign for n, own in new.report.definitions.items() if n in before.means}
    questions = replace(new.questions, slices={})
    return compare_sides(before, after, questions, signs, [measure], alpha).measures
