"""The command line: picks the verb, and turns every ending into an exit code."""

import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from recoeval.cli.progress import safe, showing_progress
from recoeval.commands.interrupts import interrupts
from recoeval.hosting.hosts import hosted
from recoeval.io.files import remove_abandoned
from recoeval.io.own_files import guarding_inputs
from recoeval.model.errors import DEBUG_VARIABLE, Exit, InputError, RecoevalError, suggest
from recoeval.model.interrupts import if_abandoned, run_cleanups
from recoeval.model.secrets import hide

_VERBS = {
    "accept": "accept",
    "blame": "blame",
    "tune": "tune",
    "diff": "diff",
    "list": "listing",
    "init": "init",
    "extras": "extras",
    "questions": "questions",
    "review": "review",
    "export": "export",
    "history": "history",
    "calibrate": "calibrate",
}


def entry_point() -> NoReturn:
    """Set up the process, run `main` and exit. `main` alone can be called from a program."""
    # Native code and child processes write to descriptor 1; only the result may reach the real one.
    sys.stdout = open(os.dup(1), "w", encoding="utf-8", errors="replace")  # noqa: PTH123, SIM115
    os.dup2(2, 1)
    # Large runs make millions of acyclic lists, which the default thresholds would scan often.
    gc.set_threshold(200_000, 50, 100)
    sys.excepthook = _show_traceback
    try:
        interrupts.watch()
        code = main(sys.argv[1:])
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        code = _interrupted()
    if interrupts.has_arrived:
        # It may have cut some cleaning up short, or a library may have swallowed it.
        run_cleanups()
        code = Exit.INCOMPLETE
    gc.freeze()
    sys.exit(code)


def main(arguments: Sequence[str]) -> int:
    verb = next((word for word in arguments[:1] if word in _VERBS), None)
    try:
        with (
            if_abandoned(_interrupted),
            _reporting(),
            showing_progress(f"running `{verb}`" if verb else "running"),
            guarding_inputs(),
            hosted(),
        ):
            remove_abandoned()
            return _dispatch(arguments)
    except SystemExit as stop:  # argparse, after --help or --version
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _interrupted()
    except RecoevalError as error:
        return _fail(str(error), error.exit_code)
    except OSError as error:
        place = str(error.filename or "")
        fix = "check the path, its permissions and the free space"
        return _fail(str(InputError(error.strerror or str(error), place, fix)), Exit.BAD_INPUT)
    except MemoryError:
        return _fail("out of memory\n  fix: try case.max_queries=N", Exit.INCOMPLETE)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        hint = f"this is a fault in recoeval; {DEBUG_VARIABLE}=1 shows where"
        return _fail(f"{type(error).__name__}: {error}\n  {hint}", Exit.INCOMPLETE)


def _dispatch(arguments: Sequence[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in _VERBS:
        return int(importlib.import_module(f"recoeval.commands.{_VERBS[first]}").run(arguments[1:]))
    if first.isalpha():
        raise InputError(f"unknown command {first!r}", "the command line", suggest(first, _VERBS))
    from recoeval.commands.run import run

    return int(run(arguments))


def _interrupted() -> int:
    return _fail("interrupted", Exit.INCOMPLETE)


def _fail(message: str, code: Exit) -> int:
    with suppress(OSError):
        print(f"error: {safe(message)}", file=sys.stderr)
    return int(code)


class _Messages(logging.Handler):
    """Prints each distinct log message once, on standard error."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = "warning: " * (record.levelno >= logging.WARNING) + safe(record.getMessage())
        # Each job of a sweep would repeat a warning about the file that they share.
        if text not in self._said:
            self._said.add(text)
            with suppress(OSError):
                print(text, file=sys.stderr)


@contextmanager
def _reporting() -> Iterator[None]:
    logger, handler = logging.getLogger("recoeval"), _Messages()
    level, propagates = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates


def _show_traceback(_: object, error: BaseException, __: object) -> None:
    import traceback

    sys.stderr.write(hide("".join(traceback.format_exception(error))))
