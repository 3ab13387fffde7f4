"""Jobs under a launcher. Workers and their parent share nothing but the run folder.

A worker holds a job's lock while it runs it, and leaves a mark at the start and a record at the
end. A free lock with a mark and no record therefore means that the worker died.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from recoeval.core.errors import Exit
from recoeval.core.files import locked, write_atomic
from recoeval.core.job import Job
from recoeval.evaluation.case_store import CaseStore
from recoeval.evaluation.folder import read_job, read_verdict
from recoeval.formats.text.secrets import scrub
from recoeval.render.summary import JobOutcome
from recoeval.runner.execute import Workspace, execute_in_sweep
from recoeval.runner.plan import Slot

logger = logging.getLogger(__name__)

# Runs `work_through` on these slots, somewhere, and returns or raises when it has stopped.
Launch = Callable[[Sequence[Slot], Workspace], None]
_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class _Ticket:
    slot: Slot
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.scratch / "jobs" / str(self.slot.source)

    @property
    def mark(self) -> Path:
        return self.folder / "started"

    @property
    def record(self) -> Path:
        return self.folder / "finished"

    def finish(self, error: str | None, code: Exit) -> None:
        write_atomic(self.record, orjson.dumps([error, int(code)]))

    def outcome(self) -> JobOutcome:
        error, code = orjson.loads(self.record.read_bytes())
        if error is not None:
            return self.slot.outcome(self.workspace.folder, error=error, error_code=Exit(code))
        folder = self.workspace.folder / self.slot.folder_name
        results, verdict = read_job(folder), read_verdict(folder)
        return self.slot.outcome(self.workspace.folder, results=results, verdict=verdict)


def work_through(jobs: Iterable[tuple[Job, Slot]], workspace: Workspace) -> None:
    cases = CaseStore()
    for job, slot in jobs:
        ticket = _Ticket(slot, workspace)
        with locked(ticket.folder):
            if not ticket.record.exists() and write_atomic(ticket.mark, b"", replace=False):
                outcome = execute_in_sweep(job, slot, workspace, cases)
                ticket.finish(outcome.error, outcome.error_code)


def run_launched(
    slots: Sequence[Slot],
    workspace: Workspace,
    launch: Launch,
    finished: Callable[[Slot, JobOutcome], None],
) -> None:
    tickets = [_Ticket(slot, workspace) for slot in slots]
    for ticket in tickets:
        ticket.folder.mkdir(parents=True)
    waiting, stop = list(tickets), threading.Event()

    def collect() -> None:
        for ticket in [ticket for ticket in waiting if ticket.record.exists()]:
            finished(ticket.slot, ticket.outcome())
            waiting.remove(ticket)

    def watch() -> None:
        while not stop.wait(_POLL_SECONDS):
            collect()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        _launch_until_settled(tickets, launch)
    finally:
        stop.set()
        watcher.join()
        collect()


def _launch_until_settled(tickets: list[_Ticket], launch: Launch) -> None:
    while tickets:
        fault = "it gave no reason"
        try:
            launch([ticket.slot for ticket in tickets], tickets[0].workspace)
        except Exception as error:
            fault = scrub(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
        cut_short = [ticket for ticket in tickets if _was_cut_short(ticket)]
        if len(cut_short) == 1:
            cut_short[0].finish(f"Its worker died ({fault}).", Exit.INCOMPLETE)
        for ticket in cut_short if len(cut_short) > 1 else ():
            # A pool ends all of its workers when one dies. Alone, each job shows whether it did.
            logger.warning("A worker died; running %s again by itself.", ticket.slot.name)
            ticket.mark.unlink()
            _launch_until_settled([ticket], launch)
        remaining = [ticket for ticket in tickets if not ticket.record.exists()]
        if len(remaining) == len(tickets):
            for ticket in remaining:
                ticket.finish(f"The launcher did not start it ({fault}).", Exit.INCOMPLETE)
            return
        tickets = remaining


def _was_cut_short(ticket: _Ticket) -> bool:
    """Waits for a worker that is still at it: a launcher may give up at the first death."""
    with locked(ticket.folder):
        return ticket.mark.exists() and not ticket.record.exists()
