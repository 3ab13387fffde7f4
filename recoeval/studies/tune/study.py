"""`recoeval tune` from its overrides to its written result."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from recoeval.config.library import Library
from recoeval.config.output_places import output_places
from recoeval.config.search_space import SearchSpace, search_space
from recoeval.core import ending
from recoeval.core.canonical import pretty_json
from recoeval.core.errors import Exit, IncompleteError, InputError
from recoeval.core.job import Job, OutputSettings
from recoeval.core.progress import stage
from recoeval.evaluation.design import design
from recoeval.records.job_folder import clear_job, void_job
from recoeval.records.run_files import JOB_FILES, PAGE, TUNING, check_files, write_file
from recoeval.records.tuning import EXPERIMENT, Tuning
from recoeval.records.verdict import Note
from recoeval.render.blocks import counted
from recoeval.render.web.tuning import tuning_page
from recoeval.runner.case_store import CaseStore
from recoeval.runner.run_folder import (
    check_outputs,
    check_places,
    make_run_folder,
    mark_finished,
    mark_unfinished,
    running_in,
    write_printed_copy,
)
from recoeval.runner.workspace import Workspace
from recoeval.studies.grid import failures_published
from recoeval.studies.tune import experiment
from recoeval.studies.tune.findings import notes_on_the_search, searched_keys
from recoeval.studies.tune.samplers import Sampler, sampler_for
from recoeval.studies.tune.scoring import BEST, UNTUNED, score_test_side
from recoeval.studies.tune.search import Tried, measure_untuned, search, winner
from recoeval.studies.tune.setup import Setup, checked_job, set_up
from recoeval.studies.tune.trials import TrialRunner

if TYPE_CHECKING:
    from recoeval.studies.launching import Workers

logger = logging.getLogger(__name__)


class Tuned(NamedTuple):
    """`command` runs the winner."""

    tuning: Tuning
    folder: Path
    command: str | None
    output: OutputSettings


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
        experiment.check_places(output.dir, settings)
        for name in (BEST, UNTUNED):
            if output.dir is not None:
                check_files(output.dir / name, JOB_FILES)
        folder = make_run_folder(output.dir)
    with (
        failures_published(overrides, config_dirs, folder),
        running_in(folder, output.file) as scratch,
    ):
        workspace = Workspace(scratch, cases=cases)
        _refuse_a_dry_run(setup.job, workspace, sampler.trials)
        void_job(folder)
        earlier = experiment.take_earlier(folder)
        workers = _workers(setup.space, library, workspace, folder)
        how_to_resume = f"repeat the command with output.dir={folder} output.resume=true"
        say_how_to_resume = partial(logger.warning, "To go on, %s", how_to_resume)
        take_back = ending.register(say_how_to_resume)
        try:
            runner = TrialRunner(setup, workspace, folder, workers)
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
        write_file(folder, PAGE, tuning_page(tuning, command, is_private=setup.job.redact))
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


def _workers(
    space: SearchSpace, library: Library, workspace: Workspace, folder: Path
) -> "Workers | None":
    if space.launcher == "basic":
        return None
    from recoeval.config.launchers import Launcher
    from recoeval.studies.launching import Workers

    launcher = Launcher(space.launcher, space.launcher_settings, library.config_dirs)
    return Workers(launcher, workspace, folder)


@stage("testing the best settings")
def _concluded(
    setup: Setup,
    sampler: Sampler,
    seed: int,
    untuned: Tried | None,
    trials: list[Tried],
    workspace: Workspace,
    folder: Path,
) -> tuple[Tuning, Job | None]:
    space, yardstick, best = setup.space, setup.yardstick, winner(trials)
    tuning = Tuning(
        case=setup.job.case_name.removesuffix("-validation"),
        measure=yardstick.measure,
        direction=yardstick.definition.direction,
        search=sampler.kind,
        seed=seed,
        alpha=setup.job.drift.alpha,
        holdout=setup.job.case.holdout,
        queries={"validation": yardstick.queries},
        best=best.candidate if best else None,
        best_trial=best.number if best else None,
        test=None,
        untuned=None,
        untuned_settings=untuned.candidate if untuned else None,
        comparison={},
        trials=tuple(trial.record for trial in trials),
        searched=searched_keys(space, trials, yardstick.measure),
        reasons=(),
        notes=setup.notes,
        exit_code=Exit.DONE,
    )
    if best is None:
        for name in (BEST, UNTUNED):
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
        checked_job(space.recipe(own.point, "test"), workspace.cases) for own in (best, untuned)
    ]
    scored = score_test_side(jobs[0], jobs[1], yardstick.measure, workspace, folder)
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
    setup: Setup,
    folder: Path,
    config_dirs: Sequence[Path],
    earlier: bytes | None,
) -> tuple[Tuning, str]:
    assert tuning.best is not None
    about = (
        f"The best of {counted(len(tuning.trials), 'trial')} by {tuning.measure} on the validation "
        f"side: {' '.join(tuning.best.overrides)}"
    )
    content, notes = experiment.write_experiment(best, about, folder, tuple(config_dirs))
    name, searched_first, settings = EXPERIMENT, [folder, *config_dirs], setup.space.settings
    if settings.save is not None:
        if saved := experiment.save(content, settings, earlier):
            name, searched_first = saved.stem, list(config_dirs)
        else:
            text = f"An experiment named {settings.save} appeared meanwhile, and was left as it is."
            notes.append(Note("not-saved", text))
    flags = (word for own in searched_first for word in ("--config-dir", str(own)))
    command = shlex.join(["python", "-m", "recoeval", *flags, f"experiment={name}"])
    return replace(tuning, notes=(*tuning.notes, *notes)), command
