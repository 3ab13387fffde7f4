"""Event loops for async plugins. They outlive a job, as a module's own async clients do."""

import asyncio
import inspect
from concurrent.futures import Future
from threading import Event, Lock
from typing import Any

from recoeval.plugins.threads import OwnThread
from recoeval.systems.adapters.replies import MAX_ITEMS

_PATIENCE_SECONDS = 0.5
# One for each role: a strategy blocks its loop while the retriever fetches its candidates.
_loops: dict[str, tuple[asyncio.AbstractEventLoop, OwnThread]] = {}
_lock = Lock()


def start(pending: Any, role: str) -> Future[Any]:
    """The future's result is what `pending` gives, or the exception that it raises."""
    with _lock:
        if role not in _loops:
            _loops[role] = asyncio.new_event_loop(), OwnThread()
            _loops[role][1].submit(_loops[role][0].run_forever)
        return asyncio.run_coroutine_threadsafe(_outcome(pending), _loops[role][0])


def cancel(future: Future[Any], role: str) -> None:
    """A coroutine that blocks cannot be cancelled, so its loop is left behind with it."""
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
