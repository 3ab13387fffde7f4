"""What is written when a job or a whole run ends without results."""

from contextlib import suppress
from pathlib import Path

from recoeval.core.errors import Exit, InputError, RecoevalError
from recoeval.core.files import locked
from recoeval.core.job import Label
from recoeval.core.secrets import hide
from recoeval.records.job_folder import write_verdict
from recoeval.records.outcome import Failure, Outcome, Summary
from recoeval.records.provenance import Provenance
from recoeval.records.run_files import SUMMARY_FILES, remove_files
from recoeval.records.verdict import RUN_FAILED, BaselinePlace, Note, Verdict
from recoeval.runner.provenance import repository_state, stamped
from recoeval.runner.publishing import publish_where_free


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, RecoevalError):
        return Failure(hide(str(error)), error.exit_code)
    if isinstance(error, KeyboardInterrupt):
        return Failure("Interrupted.", Exit.INCOMPLETE)
    if isinstance(error, MemoryError):
        text = "Out of memory. Choose smaller settings, or try case.max_queries=N."
        return Failure(text, Exit.INCOMPLETE)
    code = Exit.BAD_INPUT if isinstance(error, OSError) else Exit.INCOMPLETE
    return Failure(hide(f"{type(error).__name__}: {error}"), code)


def publish_failure(folder: Path, failure: Failure, *, redact: bool) -> None:
    """An earlier run's summaries must not pass for this one's. Its jobs stay, to be resumed."""
    text = "This run failed before it had a verdict, so nothing was checked."
    verdict = Verdict(
        status="not-checked",
        reasons=(Note(RUN_FAILED, text),),
        mode="gate",
        fails_gate=True,
        baseline=BaselinePlace("", None, False),
        exit_code=failure.exit_code,
    )
    job = Outcome(Label(name="this run", redact=redact), folder, failure=failure)
    # The error that ended the run is the one to report, also where the disk is full.
    with suppress(OSError, InputError), locked(folder):
        remove_files(folder, SUMMARY_FILES)
        with suppress(InputError):
            write_verdict(folder, verdict)
        made = stamped(Provenance(), repository_state())
        publish_where_free(Summary(folder, [job], provenance=made))
