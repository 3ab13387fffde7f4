"""What is written when a job or a whole run ends without results."""

from contextlib import suppress
from pathlib import Path

import orjson

from recoeval.core.canonical import pretty_json
from recoeval.core.errors import Exit, InputError, RecoevalError
from recoeval.core.files import locked, write_atomic
from recoeval.core.job import Label
from recoeval.formats.text.secrets import scrub
from recoeval.records.job_folder import ARCHIVE, CONFIG, check_replaceable, write_verdict
from recoeval.records.outcome import Failure, Outcome, Summary
from recoeval.records.provenance import Provenance
from recoeval.records.sweep import COMPACT_SWEEP, SWEEP
from recoeval.records.verdict import RUN_FAILED, BaselinePlace, Note, Verdict
from recoeval.runner.provenance import repository_state, stamped
from recoeval.runner.publishing import publish_summary
from recoeval.runner.run_folder import JUNIT, TUNING, remove_summaries

_KEYS_OF_A_RESULT = {"fingerprint_parts", "leaderboards", "untuned_settings"}


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, RecoevalError):
        return Failure(scrub(str(error)), error.exit_code)
    if isinstance(error, KeyboardInterrupt):
        return Failure("Interrupted.", Exit.INCOMPLETE)
    if isinstance(error, MemoryError):
        text = "Out of memory. Choose smaller settings, or try case.max_queries=N."
        return Failure(text, Exit.INCOMPLETE)
    code = Exit.BAD_INPUT if isinstance(error, OSError) else Exit.INCOMPLETE
    return Failure(scrub(f"{type(error).__name__}: {error}"), code)


def holds_a_run(folder: Path) -> bool:
    """A folder of the user's own may have a junit.xml or a config.yaml too."""
    try:
        check_replaceable(folder)
        is_ours = (folder / JUNIT).exists() and b'name="recoeval"' in (folder / JUNIT).read_bytes()
    except (OSError, InputError):
        return False
    signs = CONFIG, ARCHIVE, SWEEP, COMPACT_SWEEP, TUNING
    return is_ours or any((folder / name).exists() for name in signs)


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
        remove_summaries(folder)
        write_verdict(folder, verdict)
        made = stamped(Provenance(), repository_state())
        publish_summary(Summary(folder, [job], provenance=made))


def void_printed_copy(file: Path, failure: Failure) -> None:
    """`output.file`, where it holds an earlier run's report, sweep or search."""
    with suppress(OSError, InputError, orjson.JSONDecodeError):
        earlier = orjson.loads(file.read_bytes())
        if isinstance(earlier, dict) and earlier.keys() & _KEYS_OF_A_RESULT:
            voided = {
                "status": "failed",
                "exit_code": int(failure.exit_code),
                "error": failure.text,
            }
            write_atomic(file, pretty_json(voided))
