"""Inspects, builds and calls the user's Python system, in the process that hosts it."""

from __future__ import annotations

import hashlib
import inspect
import logging
import pickle
import random
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Event, Lock
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from recoeval.adapters.asking import Asking, FailureTexts
from recoeval.adapters.replies import MAX_ITEMS, MalformedError, Reply, shown
from recoeval.hosting.sessions import OwnThread
from recoeval.hosting.user_code import (
    check_call,
    declared,
    declared_needs,
    declared_version,
    import_target,
)
from recoeval.model.errors import InputError
from recoeval.model.plugin import Query

if TYPE_CHECKING:
    import asyncio


logger = logging.getLogger(__name__)
_METHODS = {"retriever": ("retrieve", "depth"), "strategy": ("select", "candidates")}

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_PATIENCE_SECONDS = 0.5
# One for each role: a strategy blocks its loop while the retriever fetches its candidates.
_loops: dict[str, tuple[asyncio.AbstractEventLoop, OwnThread]] = {}
_lock = Lock()


_plugins: dict[int, _Plugin] = {}


@dataclass(frozen=True)
class Target:
    """The user's function, class or object: its role, import path and parameters."""

    role: str
    path: str
    params: Mapping[str, Any]
    batch_size: int

    @property
    def setting(self) -> str:
        return f"{self.role}.target"

    @property
    def place(self) -> str:
        return f"{self.setting}={self.path}"

    def imported(self) -> Any:
        return import_target(self.path, self.setting)


@dataclass(frozen=True)
class Handle:
    """A reference to a plugin's instance, which never leaves its host. Its methods run there."""

    number: int

    def construct(self, target: Target) -> None:
        _plugins[self.number] = _Plugin(target)

    def check(self) -> tuple[bool, bool]:
        return _plugins[self.number].check()

    def prepare(self, *data: Any) -> None:
        """Call the plugin's `prepare`. `data` is what `JobContext` takes after the role."""
        _plugins[self.number].prepare(*data)

    def answer(self, asking: Asking, rows: Sequence[int]) -> tuple[Any, ...]:
        """Return `Answers` with the replies packed, or with one error message in their place."""
        plugin, began = _plugins[self.number], time.monotonic()
        try:
            replies, *timing = asking.replies(rows, plugin.ask, plugin.failures)
        except BaseException as error:
            return plugin.failures.text(error), 0.0, began, time.monotonic()
        return [r.packed() if isinstance(r, Reply) else r for r in replies], *timing

    def state(self, only_generators: bool) -> str:
        return _plugins[self.number].state(only_generators)

    def close(self) -> bool:
        """Close the plugin, and return whether it has drawn random numbers."""
        if (plugin := _plugins.pop(self.number, None)) is None:
            return False
        plugin.close()
        return plugin.has_drawn()


def needs_of(target: Target) -> frozenset[str]:
    """Return what the target needs from a case, and check its signature without calling it."""
    found, name = target.imported(), _METHODS[target.role][0]
    if not inspect.isclass(found):
        _method(found, target, target.params)
    elif any(method in dir(found) for method in (name, f"{name}_batch", "__call__")):
        check_call(found, (), target.params, target.place)
    else:
        cause = f"{found.__name__} has no method {name} or {name}_batch"
        raise InputError(cause, target.place, f"add one; a {target.role} needs it")
    return declared_needs(found, target.place)


def version_of(target: Target) -> str | None:
    return declared_version(target.imported())


def number_types(target: Target) -> dict[str, str]:
    """Return each parameter's type: int or float if so annotated, or else that of its default."""
    found = target.imported()
    name = _METHODS[target.role][0]
    try:
        called = found if inspect.isclass(found) else getattr(found, name, found)
        parameters = inspect.signature(called).parameters
    except (TypeError, ValueError):
        return {}
    types = {}
    for key, parameter in parameters.items():
        named = set(re.findall(r"\w+", str(parameter.annotation)))
        declared_as = next((kind for kind in ("float", "int") if kind in named), None)
        types[key] = declared_as or f"default {type(parameter.default).__name__}"
    return types


def has_batch_form(target: Target) -> bool:
    return hasattr(target.imported(), f"{_METHODS[target.role][0]}_batch")


def _method(
    owner: Any, target: Target, params: Mapping[str, Any]
) -> tuple[Callable[..., Any], bool]:
    """Return the method to call, and whether it is the batch form."""
    name, second = _METHODS[target.role]
    single, batch = getattr(owner, name, None), getattr(owner, f"{name}_batch", None)
    if batch is not None and (single is None or target.batch_size > 1):
        check_call(batch, ("queries", second), params, target.place)
        return partial(batch, **params), True
    single = owner if single is None else single
    check_call(single, ("query", second), params, target.place)
    return partial(single, **params), False


class _Plugin:
    """One job's instance of the user's system."""

    def __init__(self, target: Target) -> None:
        self._target, self._found = target, target.imported()
        self._generators = _GlobalGenerators()
        self._params, self._owner = deepcopy(dict(target.params)), self._found
        if inspect.isclass(self._found):
            self._owner, self._params = self._found(**self._params), {}
        self._context: Any = None
        self._pending: set[Future[Any]] = set()
        self.failures = FailureTexts()

    def check(self) -> tuple[bool, bool]:
        """Check its signatures. Return whether it takes batches, and whether it has `prepare`."""
        self._call, self._is_batch = _method(self._owner, self._target, self._params)
        if (prepare := getattr(self._owner, "prepare", None)) is not None:
            check_call(prepare, ("context",), {}, self._target.place)
        else:
            self._warn_of_instance_attributes()
        return self._is_batch, prepare is not None

    def prepare(self, *data: Any) -> None:
        from recoeval.adapters.plugin_context import JobContext

        self._context = JobContext(self._target.role, *data)
        self._awaited(self._owner.prepare(self._context))
        self._warn_of_instance_attributes()

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        ids = [query.id for query in queries]
        if self._context is not None:
            self._context.begin_call(ids[0])
        if self._is_batch:
            return _one_each(self._awaited(self._call(queries, given)), ids)
        own = given if self._target.role == "retriever" else given[0]
        return [self._awaited(self._call(queries[0], own))]

    def state(self, only_generators: bool) -> str:
        """Hash the global generators, and the variables of the instance, its class and its module.

        What cannot be pickled goes unseen. `context.rng` starts anew for each call.
        """
        module = sys.modules.get(getattr(self._found, "__module__", ""))
        holders, digest = (self._owner, type(self._owner), module), hashlib.sha1()
        variables = (pair for own in holders for pair in getattr(own, "__dict__", {}).items())
        values = [value for name, value in variables if not name.startswith("__")]
        own_rng = getattr(self._context, "_rng", None)
        digest.update(pickle.dumps(_states()))
        for value in values:
            is_skipped = value is None or value is own_rng or value is self._context
            if not is_skipped and (isinstance(value, _GENERATORS) or not only_generators):
                with suppress(Exception):
                    pickle.Pickler(SimpleNamespace(write=digest.update), 5).dump(value)
        return digest.hexdigest()

    def has_drawn(self) -> bool:
        was_given = self._context is not None and self._context.gave_a_generator
        return was_given or self._generators.have_moved()

    def close(self) -> None:
        for future in list(self._pending):
            _cancel(future, self._target.role)
        if self._context is not None:
            self._context.close()

    def _awaited(self, value: Any) -> Any:
        if type(value) is list or not (inspect.isawaitable(value) or inspect.isasyncgen(value)):
            return value

        self._pending.add(future := _start_on_loop(value, self._target.role))
        try:
            value = future.result()
        finally:
            self._pending.discard(future)
        if isinstance(value, SystemExit | KeyboardInterrupt):
            raise value
        return value

    def _warn_of_instance_attributes(self) -> None:
        for name in ("version", "needs") if self._owner is not self._found else ():
            if declared(self._owner, name) != declared(self._found, name):
                place = self._target.place
                logger.warning("%s: `%s` counts only as a plain class attribute.", place, name)


def _one_each(replies: Any, ids: list[str]) -> list[Any]:
    """Return a batch's replies, one for each query and in their order."""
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


def _start_on_loop(pending: Any, role: str) -> Future[Any]:
    """Run an awaitable or an async generator on the role's event loop.

    The loop outlives a job, as a module's own async clients do.
    """
    import asyncio

    with _lock:
        if role not in _loops:
            _loops[role] = asyncio.new_event_loop(), OwnThread()
            _loops[role][1].submit(_loops[role][0].run_forever)
        return asyncio.run_coroutine_threadsafe(_outcome(pending), _loops[role][0])


def _cancel(future: Future[Any], role: str) -> None:
    """Cancel a coroutine. One that blocks cannot be cancelled, so its loop is abandoned too."""
    future.cancel()
    with _lock:
        if role in _loops:
            is_running = Event()
            _loops[role][0].call_soon_threadsafe(is_running.set)
            if not is_running.wait(_PATIENCE_SECONDS):
                _loops.pop(role)[1].retire()


async def _outcome(pending: Any) -> Any:
    try:
        if not inspect.isasyncgen(pending):
            return await pending
        entries = []
        async for entry in pending:
            entries.append(entry)
            if len(entries) > MAX_ITEMS:
                break
        return entries
    except (SystemExit, KeyboardInterrupt) as error:
        # asyncio lets these two end the loop.
        return error


class _GlobalGenerators:
    """Detects draws from the global random generators of Python, NumPy and PyTorch."""

    def __init__(self) -> None:
        self._before = _states()

    def have_moved(self) -> bool:
        before, now = self._before, _states()
        if "torch" in now and "torch" not in before:
            with suppress(Exception):
                torch = sys.modules["torch"]
                unused = torch.Generator().manual_seed(torch.initial_seed())
                before = before | {"torch": unused.get_state().tolist()}
        return any(now.get(name) != state for name, state in before.items())


def _states() -> dict[str, Any]:
    states = {"random": random.getstate(), "numpy": _plain(np.random.get_state(legacy=False))}
    if (torch := sys.modules.get("torch")) is not None:
        # The module may be half imported, or a stand-in of a test.
        with suppress(Exception):
            states["torch"] = torch.get_rng_state().tolist()
    return states


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(part) for name, part in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
