"""A Python function, class or object as the user's system, as recoeval's process sees it."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from recoeval.adapters.hosted_system import Handle, Target
from recoeval.adapters.own_system import OwnSystem
from recoeval.hosting.hosts import host_for
from recoeval.hosting.scheduler import Limits, Scheduler
from recoeval.hosting.sessions import Callback, HostedError, HostedTimeoutError, Session
from recoeval.io.files import temporary_folder
from recoeval.model.context import Context
from recoeval.model.corpus import DeferredInteractions, Interactions
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.progress import stage

T = TypeVar("T")
# Importing and training take longer than answering, but they too can hang.
_START_FACTOR = 20
_numbers = itertools.count()


def examine(question: Callable[[Target], T], target: Target, timeout: float) -> T:
    """Call `question` on the target in the process that hosts it, and return the answer."""
    where = target.path, target.setting, _START_FACTOR * timeout
    return host_for(*where).session().examine(partial(question, target), *where)


def connect(
    target: Target, timeout: float, concurrency: int, context: Context, *, dedupe: bool = False
) -> OwnSystem:
    instance = _Instance(target, timeout, context)
    scheduler = Scheduler(instance.open_session, "system")
    hint = f"; raise {target.role}.timeout" + " or lower batch_size" * instance.takes_batches
    limits = Limits(timeout, concurrency, hint)
    size = target.batch_size if instance.takes_batches else 1
    # The handle is the same in every session, so the work survives a restart.
    answer = instance.handle.answer
    return OwnSystem(
        context, target.role, scheduler, limits, answer, size, dedupe=dedupe, state=instance.state
    )


def portable(log: Interactions | None, load: Callable[[str], Any]) -> Interactions | None:
    """The training side for another process: without `scan`, and with `load` for unread fields."""
    if isinstance(log, DeferredInteractions):
        return log.loaded_by(load)
    return log and replace(log, scan=None)


def write_events(log: Interactions | None, folder: Path) -> Path:
    """Copy the training events to a file, so that no query of the user's can reach a test row."""
    if log is None or log.scan is None:
        fix = "use a case with a log, such as case=interactions"
        raise InputError("this case has no training events", "context.scan()", fix)
    with stage("writing the training events"):
        log.scan().sink_parquet(path := folder / "events.parquet", compression="lz4")
    return path


class _Instance:
    """A job's instance of the plugin, which is built anew in each session."""

    def __init__(self, target: Target, timeout: float, context: Context) -> None:
        self._target, self._context, self._start_timeout = target, context, _START_FACTOR * timeout
        self.handle = Handle(next(_numbers))
        self._session: Session | None = None
        self._temporary = ExitStack()
        self.takes_batches = False
        self._host = host_for(target.path, target.setting, self._start_timeout)
        context.on_close(self._close)

    def open_session(self) -> Session:
        session = self._host.session()
        self._close()
        self._session, target, handle = session, self._target, self.handle
        session.load(target.path, target.setting, self._start_timeout)
        self._step(session, "constructor", partial(handle.construct, target))
        self.takes_batches, has_prepare = session.examine(
            handle.check, target.path, target.setting, self._start_timeout
        )
        if has_prepare:
            job = self._context
            # Without the job's memo and clean-ups, which are recoeval's own.
            self._fields = Callback(partial(getattr, job.interactions))
            log = portable(job.interactions, self._fields)
            data = job.corpus, log, job.seed, session.share(job.provider)
            # Made here, so that it is removed even if the process that fills it is killed.
            folder = self._temporary.enter_context(temporary_folder())
            self._events = Callback(cache(partial(write_events, job.interactions, folder)))
            self._step(session, "prepare", partial(handle.prepare, *data, folder, self._events))
        return session

    def state(self, only_generators: bool) -> str:
        assert self._session is not None
        with suppress(HostedError):
            work = partial(self.handle.state, only_generators)
            return self._session.call(work, self._start_timeout, own_errors=False)
        return "unknown"

    def _step(self, session: Session, name: str, work: Callable[[], None]) -> None:
        try:
            with stage(f"your {self._target.role}'s {name}"):
                session.call(work, self._start_timeout, own_errors=False)
        except HostedError as error:
            fix = "raise its timeout" if isinstance(error, HostedTimeoutError) else ""
            cause = error.about(f"the {self._target.role}'s {name}")
            raise IncompleteError(cause, fix=fix) from None

    def _close(self) -> None:
        session, self._session = self._session, None
        has_drawn = False
        if session is not None and session.is_alive:
            with suppress(HostedError):
                has_drawn = session.call(self.handle.close, self._start_timeout, own_errors=False)
        # An instance in this very process outlasts its session.
        has_drawn |= self.handle.close()
        self._context.activity.draws_random_numbers |= has_drawn
        self._temporary.close()
