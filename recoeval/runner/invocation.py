"""One invocation from its validated jobs to its summary."""

import logging
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from recoeval.core.errors import Exit, InputError
from recoeval.core.files import locked
from recoeval.drift.store import unclaimed
from recoeval.evaluation.case_store import CaseStore
from recoeval.evaluation.standings import Entrant, leaderboards, over_seeds
from recoeval.render.sentences import state
from recoeval.render.summary import ITEMS_IN_MEMORY, JobOutcome, Summary
from recoeval.runner.execute import Workspace, execute, execute_in_sweep
from recoeval.runner.plan import Plan, Proposal, Slot, plan
from recoeval.runner.provenance import provenance, repository_state
from recoeval.runner.run_folder import begin, make_run_folder, with_reviews, write_summary
from recoeval.runner.shards import Launch, run_launched

logger = logging.getLogger(__name__)


def run_invocation(
    proposals: Sequence[Proposal],
    *,
    is_sweep: bool,
    whole_experiments: Collection[str] = (),
    launch: Launch | None = None,
) -> Summary:
    output = proposals[0].job.output
    if output.resume and output.dir is None:
        raise InputError(
            "there is no run to resume", "output.resume", "name it with output.dir=RUN"
        )
    cases = CaseStore()
    planned = plan(proposals, cases, is_sweep=is_sweep)
    workspace = Workspace(make_run_folder(output.dir), repository_state())
    # A second run into the same folder waits here, so that their files never mix.
    with locked(workspace.folder):
        begin(workspace.folder, is_sweep=is_sweep)
        shutil.rmtree(workspace.scratch, ignore_errors=True)
        try:
            if is_sweep:
                outcomes = _run_sweep(planned, workspace, cases, launch)
            else:
                outcomes = [execute(planned.jobs[0], planned.slots[0], workspace, cases)]
        finally:
            shutil.rmtree(workspace.scratch, ignore_errors=True)
        summary = _summarise(planned, outcomes, workspace, is_sweep, whole_experiments)
        summary = with_reviews(summary)
        write_summary(summary)
    return summary


def _run_sweep(
    planned: Plan, workspace: Workspace, cases: CaseStore, launch: Launch | None
) -> list[JobOutcome]:
    done: dict[int, JobOutcome] = {}
    room = ITEMS_IN_MEMORY

    def finished(slot: Slot, outcome: JobOutcome) -> None:
        nonlocal room
        room -= outcome.stored_items
        done[slot.source] = outcome if room >= 0 else outcome.without_lists()
        logger.info("[%d/%d] %s: %s", len(done), len(planned.order), slot.name, state(outcome))

    try:
        if launch is not None:
            run_launched([planned.slots[i] for i in planned.order], workspace, launch, finished)
        else:
            for job, slot in ((planned.jobs[i], planned.slots[i]) for i in planned.order):
                finished(slot, execute_in_sweep(job, slot, workspace, cases))
    except KeyboardInterrupt:
        logger.warning("Interrupted. %s", _how_to_resume(workspace.folder))
    stopped = {
        "error": f"Interrupted. {_how_to_resume(workspace.folder)}",
        "error_code": Exit.INCOMPLETE,
    }
    return [
        planned.skipped_outcome(index, workspace.folder)
        if index in planned.skipped
        else done.get(slot.source) or slot.outcome(workspace.folder, **stopped)
        for index, slot in enumerate(planned.slots)
    ]


def _how_to_resume(folder: Path) -> str:
    return f"To go on, repeat the command with output.dir={folder} output.resume=true"


def _summarise(
    planned: Plan,
    outcomes: list[JobOutcome],
    workspace: Workspace,
    is_sweep: bool,
    whole_experiments: Collection[str],
) -> Summary:
    reasons = _unclaimed_baselines(planned, whole_experiments)
    code = Exit.FAILED if reasons else Exit.DONE
    if not planned.order:
        reasons, code = ["Every job was skipped, so nothing was checked.", *reasons], Exit.BAD_INPUT
    summary = Summary(workspace.folder, outcomes, is_sweep, reasons, code)
    if not is_sweep and outcomes[0].results is not None:
        return replace(summary, provenance=outcomes[0].results.provenance)
    entrants = [
        Entrant(slot.name, slot.family, results.report, results.responses.values, results.questions)
        for slot, outcome in zip(planned.slots, outcomes, strict=True)
        if (results := outcome.results) is not None
    ]
    return replace(
        summary,
        leaderboards=leaderboards(entrants, planned.jobs[0].drift.alpha),
        over_seeds=over_seeds(entrants),
        duplicates=planned.duplicates,
        provenance=provenance(workspace.repository),
    )


def _unclaimed_baselines(planned: Plan, whole_experiments: Collection[str]) -> list[str]:
    gated = {
        (job.drift.dir, job.experiment)
        for job in planned.jobs
        if job.drift.type == "gate" and job.experiment and job.experiment in whole_experiments
    }
    claimed = [slot.claim.name for slot in planned.slots]
    return [
        f"No job of experiment {experiment} claims the baseline {path} any more, so it was not "
        "checked. Bring the job back, or delete that file."
        for folder, experiment in sorted(gated)
        for path in unclaimed(folder, experiment, claimed)
    ]
