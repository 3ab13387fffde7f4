"""A Python function, class or object as the user's system."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from recoeval.core.context import Context
from recoeval.core.errors import IncompleteError, InputError
from recoeval.core.plugin import Query
from recoeval.plugins.own_code import OwnThread, check_call, crash_text, declared
from recoeval.systems.adapters.dispatch import Dispatcher
from recoeval.systems.adapters.failures import MalformedError
from recoeval.systems.adapters.own_system import OwnSystem
from recoeval.systems.adapters.plugin_context import JobContext
from recoeval.systems.adapters.replies import shown
from recoeval.systems.adapters.settings import PythonSettings

logger = logging.getLogger(__name__)
METHODS = {"retriever": ("retrieve", "depth"), "strategy": ("select", "candidates")}


@dataclass(frozen=True)
class _Plugin:
    """Exactly one of `single` and `batch` is set."""

    role: str
    context: JobContext
    single: Callable[..., Any] | None
    batch: Callable[..., Any] | None


class _Awaiter:
    def __init__(self, role: str) -> None:
        self._role = role
        self._pending: Future[Any] | None = None

    def result(self, value: Any) -> Any:
        if not inspect.isawaitable(value) and not inspect.isasyncgen(value):
            return value
        from recoeval.systems.adapters import awaiting

        self._pending = awaiting.start(value, self._role)
        value = self._pending.result()
        if isinstance(value, SystemExit | KeyboardInterrupt):
            raise value
        return value

    def cancel(self) -> None:
        if self._pending is not None and not self._pending.done():
            from recoeval.systems.adapters import awaiting

            awaiting.cancel(self._pending, self._role)


class _PythonLine:
    def __init__(self, plugin: _Plugin) -> None:
        self._plugin, self._awaiter = plugin, _Awaiter(plugin.role)

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        plugin, ids = self._plugin, [query.id for query in queries]
        plugin.context.begin_call(ids[0])
        if plugin.batch is not None:
            return _one_each(self._awaiter.result(plugin.batch(queries, given)), ids)
        assert plugin.single is not None
        own = given if plugin.role == "retriever" else given[0]
        return [self._awaiter.result(plugin.single(queries[0], own))]

    def close(self, *, is_hung: bool) -> None:
        self._awaiter.cancel()


def _one_each(replies: Any, ids: list[str]) -> list[Any]:
    if isinstance(replies, Mapping):
        by_id = {str(key): reply for key, reply in replies.items()}
        if missing := [query for query in ids if query not in by_id]:
            raise MalformedError(f"the batch has no reply for {shown(missing)}")
        return [by_id[query] for query in ids]
    if isinstance(replies, str | bytes | set) or not isinstance(replies, Iterable):
        raise MalformedError(f"{shown(replies)} in place of a list with a reply for each query")
    listed = list(islice(replies, len(ids) + 1))
    if len(listed) != len(ids):
        count = "more" if len(listed) > len(ids) else len(listed)
        raise MalformedError(f"a batch of {len(ids)} got {count} replies")
    return listed


def check_target(target: Any, settings: PythonSettings) -> None:
    """What can be told before anything of the user's is called."""
    name, _ = METHODS[settings.role]
    if not inspect.isclass(target):
        _methods(target, settings, settings.params)
        return
    if not any(method in dir(target) for method in (name, f"{name}_batch", "__call__")):
        cause = f"{target.__name__} has no method {name} or {name}_batch"
        raise InputError(cause, settings.place, f"add one; a {settings.role} needs it")
    check_call(target, (), settings.params, settings.place)


def _methods(owner: Any, settings: PythonSettings, params: Mapping[str, Any]) -> tuple[Any, Any]:
    name, second = METHODS[settings.role]
    single, batch = getattr(owner, name, None), getattr(owner, f"{name}_batch", None)
    if batch is not None and (single is None or settings.batch_size > 1):
        check_call(batch, ("queries", second), params, settings.place)
        return None, partial(batch, **params)
    single = owner if single is None else single
    check_call(single, ("query", second), params, settings.place)
    return partial(single, **params), None


def connect(target: Any, settings: PythonSettings, context: Context) -> OwnSystem:
    """The constructor, `prepare` and the first lane of calls share one thread."""
    own_context, awaiter = JobContext(context, settings.role), _Awaiter(settings.role)
    params, is_class = deepcopy(settings.params), inspect.isclass(target)
    thread = OwnThread.borrow()

    def step(what: str, work: Callable[[], Any]) -> Any:
        done = thread.call(work, settings.start_timeout, f"the {settings.role}'s {what}")
        if (error := done.exception()) is not None:
            raise IncompleteError(f"the {settings.role}'s {what} failed: {crash_text(error)}")
        return done.result()

    try:
        owner = step("constructor", partial(target, **params)) if is_class else target
        methods = _methods(owner, settings, {} if is_class else params)
        if (prepare := getattr(owner, "prepare", None)) is not None:
            check_call(prepare, ("context",), {}, settings.place)
            step("prepare", lambda: awaiter.result(prepare(own_context)))
    except BaseException:
        awaiter.cancel()
        thread.release()
        raise
    for name in ("version", "needs"):
        if is_class and declared(owner, name) != declared(target, name):
            logger.warning("%s: `%s` counts only as a plain class attribute.", settings.place, name)
    plugin = _Plugin(settings.role, own_context, *methods)
    hint = f"; raise {settings.role}.timeout" + " or lower batch_size" * (plugin.batch is not None)
    dispatcher = Dispatcher(
        partial(_PythonLine, plugin), settings.concurrency, settings.timeout, hint, thread
    )
    return OwnSystem(context, dispatcher, 1 if plugin.batch is None else settings.batch_size)
