"""What every command shares: parsing its arguments, printing its result and ending on Ctrl-C."""

import _thread
import argparse
import atexit
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from recoeval.model.errors import Exit, InputError
from recoeval.model.hashing import pretty_json
from recoeval.model.progress import is_waited_for, run_steps, waited_for
from recoeval.model.records.outcome import Summary
from recoeval.model.records.record import Json
from recoeval.report.blocks import Block, Paragraph, printable
from recoeval.report.sentences import accept_command, headline, is_acceptable, problems
from recoeval.report.summary import footer, markdown, page

_HYDRA_FLAGS = {
    ("--config-name", "-cn"): "save the config as experiments/NAME.yaml, and run experiment=NAME",
    ("--config-path", "-cp"): "use --config-dir DIR; ./conf and ./experiments need no flag",
    ("--info", "-i"): "`--cfg job` prints a job's config, and `recoeval list` shows the options",
    ("--package", "-p"): "`--cfg job` prints the whole config",
    ("--hydra-help",): "see `recoeval --help`",
    ("--run", "-r"): "leave it out: without -m, one job is run",
    ("--shell-completion", "-sc"): "`recoeval list` shows the options",
    ("--experimental-rerun",): "copy the run's config.yaml to experiments/NAME.yaml, and run it",
}

_NAMED_JOBS = 20

_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.05
# For the steps, in case one needs a lock that the abandoned thread holds.
_ENDING_SECONDS = 20.0


# argparse, with its errors as ours.


def refuse_hydra_flags(arguments: Sequence[str]) -> None:
    """Before argparse, which would read `-cn` as `-c n`."""
    for flag in (argument.partition("=")[0] for argument in arguments):
        for spellings, fix in _HYDRA_FLAGS.items():
            if flag in spellings:
                raise InputError(f"recoeval does not take Hydra's {flag}", "the command line", fix)


class Parser(argparse.ArgumentParser):
    def __init__(self, verb: str, description: str | None, usage: str | None = None) -> None:
        super().__init__(
            prog=f"recoeval {verb}".strip(),
            usage=usage,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(message, "the command line", f"see `{self.prog} --help`")

    def parse_with_format(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Adds `--format`, which may also be spelt `output.format=` as it is for a job."""
        self.add_argument("--format", choices=["table", "markdown", "json"])
        return self.parse_intermixed_args(
            [re.sub(r"^output\.format=", "--format=", word) for word in arguments]
        )

    def add_config_dirs(self) -> None:
        self.add_argument(
            "--config-dir",
            "-cd",
            action="append",
            default=[],
            type=Path,
            metavar="DIR",
            help="another folder of config groups, searched first",
        )


# Standard output carries JSON for a program and a table for a person, and nothing else.


def chosen_format(asked: str | None) -> str:
    return asked or ("table" if sys.stdout.isatty() else "json")


def print_page(blocks: Sequence[Block], printed: Json, form: str) -> None:
    # A reader that stops early, such as `head`, must not change the exit code.
    with suppress(BrokenPipeError):
        if form == "json":
            sys.stdout.write(pretty_json(printed).decode())
        elif form == "markdown":
            sys.stdout.write(markdown(blocks))
        else:
            from recoeval.report.terminal import show

            show(blocks, sys.stdout)
        sys.stdout.flush()


def print_summary(summary: Summary, printed: Json, asked: str | None) -> None:
    place = f"Files: {summary.folder}"
    if chosen_format(asked) == "table":
        blocks = [*page(summary, public=False), *footer(summary), Paragraph(place)]
        print_page(blocks, printed, "table")
        return
    print_page([], printed, "json")
    reasons = (note.text for note in summary.reasons)
    for line in [headline(summary), *reasons, *_failures(summary), place]:
        print(printable(line, 2000), file=sys.stderr)


def _failures(summary: Summary) -> list[str]:
    failing = [job for job in summary.jobs if problems(job)]
    lines = [
        text if summary.single else f"{job.name}: {text}"
        for job in failing[:_NAMED_JOBS]
        for text in problems(job)
    ]
    acceptable = [job.verdict for job in failing if job.verdict and is_acceptable(job)]
    if acceptable and not any(verdict.baseline.shared for verdict in acceptable):
        lines.append(f"To accept these results: {accept_command(acceptable[0], summary.folder)}")
    return lines


# Ctrl-C ends the command promptly, also while its main thread is inside a long native call.
#
# The first signal raises KeyboardInterrupt as usual. A thread hears of it at once, and if the
# command has not ended a moment later, it runs the steps in `model.progress` and ends the process.
# That thread needs the interpreter's lock, so long native calls must release it.


class Interrupts:
    """Process-wide, and so for the entry point alone."""

    def __init__(self) -> None:
        self.has_arrived = self._is_abandoned = self._is_deferred = False
        self._signals: list[int] = []

    def watch(self) -> None:
        self._signals = [signal.SIGTERM]
        # Under `nohup` and in a shell's background job one is ignored, and stays so.
        for name in ("SIGINT", "SIGHUP"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                self._signals.append(getattr(signal, name))
        if os.name != "posix":
            self.stop_watching()
            return
        self._arrivals, wake_up = os.pipe()
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        for number in self._signals:
            signal.signal(number, self._handle)
        # A launcher may fork its workers, whose signals are their own.
        os.register_at_fork(after_in_child=self.stop_watching)
        threading.Thread(target=self._wait, name="recoeval-interrupts", daemon=True).start()

    def stop_watching(self) -> None:
        """From here on a signal only raises KeyboardInterrupt, as for a server that it stops."""
        if self._signals:
            signal.set_wakeup_fd(-1)
        while self._signals:
            signal.signal(self._signals.pop(), signal.default_int_handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For a short block that must not be left half done. The interrupt is raised after it."""
        self._is_deferred = True
        try:
            with waited_for():
                yield
        finally:
            self._is_deferred = False
        if self.has_arrived:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        while self._is_abandoned:
            # The main thread must not work on beside the steps that stand in for it.
            time.sleep(_ENDING_SECONDS)
        # A further KeyboardInterrupt would cut the cleaning up short.
        is_first, self.has_arrived = not self.has_arrived, True
        if is_first and not self._is_deferred:
            raise KeyboardInterrupt

    def _wait(self) -> None:
        while (number := os.read(self._arrivals, 1)[0]) not in self._signals:
            pass
        os.set_blocking(self._arrivals, False)
        deadline, is_patient = time.monotonic() + _GRACE_SECONDS, True
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            with suppress(BlockingIOError):
                is_patient &= os.read(self._arrivals, 1)[0] not in self._signals
            if is_patient and is_waited_for():
                deadline = time.monotonic() + _GRACE_SECONDS
        self._abandon(signal.Signals(number))

    def _abandon(self, number: signal.Signals) -> NoReturn:
        try:
            self._is_abandoned = True
            _thread.interrupt_main(number)
            steps = threading.Thread(target=_clean_up, daemon=True)
            steps.start()
            steps.join(_ENDING_SECONDS)
        finally:
            os._exit(Exit.INCOMPLETE)


def _clean_up() -> None:
    run_steps()
    # Each TemporaryDirectory has an exit handler that removes it.
    atexit._run_exitfuncs()


interrupts = Interrupts()
