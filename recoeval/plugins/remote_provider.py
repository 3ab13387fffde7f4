"""The job's provider as a child process sees it. Every call is made, and paid, by the parent."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from recoeval.core.provider import Provider
from recoeval.plugins.sessions import Callback, Session

T = TypeVar("T")
R = TypeVar("R")
# The call that `map` is part of has the time-out.
_NO_LIMIT = 1e8
_steps: dict[int, Callable[[int], None]] = {}
_numbers = itertools.count()


class ProviderServer:
    """It serves the latest job's provider, also to an object that a module kept from before."""

    def __init__(self, session: Session) -> None:
        self._session, self._provider = session, Provider()
        self._callback = Callback(self._answer)

    def serve(self, provider: Provider) -> Provider:
        self._provider = provider
        public = [name for name in dir(provider) if not name.startswith("_")]
        methods = frozenset(name for name in public if callable(getattr(type(provider), name, 0)))
        overlaps = type(provider).map is not Provider.map
        return RemoteProvider(self._callback, methods, overlaps)

    def _answer(self, name: str, arguments: Any, keywords: Any) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if arguments is None:
            return getattr(self._provider, name)
        if name == "map":
            return self._provider.map(partial(self._step, arguments[0]), range(arguments[1]))
        return getattr(self._provider, name)(*arguments, **keywords)

    def _step(self, number: int, at: int) -> None:
        self._session.call(partial(_step, number, at), _NO_LIMIT)


def _step(number: int, at: int) -> None:
    _steps[number](at)


class RemoteProvider(Provider):
    def __init__(self, ask: Callable[..., Any], methods: frozenset[str], overlaps: bool) -> None:
        self._ask, self._methods, self._overlaps = ask, methods, overlaps

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name == "map":
            return super().__getattribute__(name)
        if name in self._methods:
            return lambda *arguments, **keywords: self._ask(name, arguments, keywords)
        return self._ask(name, None, None)

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        """The parent's provider sets the pace, while the work and its results stay here."""
        if not self._overlaps:
            return [work(value) for value in inputs]
        values, number = list(inputs), next(_numbers)
        results: dict[int, R] = {}
        errors: dict[int, BaseException] = {}

        def step(at: int) -> None:
            try:
                results[at] = work(values[at])
            except BaseException as error:
                errors[at] = error
                raise

        _steps[number] = step
        try:
            self._ask("map", (number, len(values)), {})
        except Exception:
            if not errors:
                raise
        finally:
            del _steps[number]
        if errors:
            raise errors[min(errors)]
        return [results[at] for at in range(len(values))]
