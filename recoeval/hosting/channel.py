"""The messages between recoeval and its child process, and the provider as the child sees it.

Only plain data and recoeval's own types come back from the child. Every call to the provider is
made, and paid for, by the parent.
"""

import io
import itertools
import pickle
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeVar

from recoeval.hosting.sessions import Callback, Session
from recoeval.model.ids import Ids
from recoeval.model.provider import Provider

_HEADER = struct.Struct("<4sQ")
_MARK = b"rcvl"
_PLAIN = {
    "builtins": {"bool", "bytes", "dict", "float", "int", "list", "range", "str", "tuple"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    **{module: {"Path"} for module in ("pathlib", "pathlib._local")},
}

T = TypeVar("T")
R = TypeVar("R")
# A step of `map` has no time-out of its own, as the surrounding call has one.
_NO_LIMIT = 1e8
_steps: dict[int, Callable[[int], None]] = {}
_numbers = itertools.count()


def _is_known(module: str, name: str) -> bool:
    return name in _PLAIN.get(module, ()) or (module.startswith("recoeval.") and "." not in name)


class Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send ids as a plain list, without their look-up tables or the library that holds them."""
        return (Ids, (value.tolist(),)) if isinstance(value, Ids) else NotImplemented


class PlainWriter(Writer):
    """Turns an object of the user's into the plain data that it stands for, or refuses it."""

    def reducer_override(self, value: Any) -> Any:
        named = value if callable(value) and hasattr(value, "__qualname__") else type(value)
        module = getattr(named, "__module__", None) or ""
        if _is_known(module, named.__qualname__) or module == "numpy.dtypes":
            return super().reducer_override(value)
        if isinstance(value, PurePath):
            return Path, (str(Path(value).absolute()),)
        if isinstance(value, str):
            return str, (str.__str__(value),)
        if hasattr(value, "tolist"):
            value = value.tolist()
        kind: Any
        for kind in (bool, int, float, bytes, str):
            if isinstance(value, kind):
                return kind, (kind(value),)
        if isinstance(value, Mapping):
            return dict, (list(value.items()),)
        if isinstance(value, Iterable):
            return list, (list(value),)
        raise TypeError(f"a {type(value).__name__} is not plain data")


class PlainReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if _is_known(module, name):
            found = super().find_class(module, name)
            if module in _PLAIN or (isinstance(found, type) and found.__module__ == module):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def frame(stream: io.BytesIO) -> bytes:
    """Return what a writer has put into `stream`, with the header that marks a message."""
    body = stream.getbuffer()
    return _HEADER.pack(_MARK, len(body)) + body


class Frames:
    """Cuts the bytes that arrive into messages."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[io.BytesIO]:
        pending, start, found = self._pending, 0, []
        pending += data
        while len(pending) - start >= _HEADER.size:
            mark, size = _HEADER.unpack_from(pending, start)
            if mark != _MARK:
                raise pickle.UnpicklingError("stray bytes")
            if (stop := start + _HEADER.size + size) > len(pending):
                break
            found.append(io.BytesIO(pending[start + _HEADER.size : stop]))
            start = stop
        del pending[:start]
        return found


class ProviderServer:
    """Answers the child with the latest job's provider, even for an object kept from before."""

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
    """The provider in the child. It forwards each call to the parent's `ProviderServer`."""

    def __init__(self, ask: Callable[..., Any], methods: frozenset[str], overlaps: bool) -> None:
        self._ask, self._methods, self._overlaps = ask, methods, overlaps

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name == "map":
            return super().__getattribute__(name)
        if name in self._methods:
            return lambda *arguments, **keywords: self._ask(name, arguments, keywords)
        return self._ask(name, None, None)

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        """Run `work` in this process, at the pace that the parent's provider sets."""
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
