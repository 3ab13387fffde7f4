"""Messages between recoeval and its child. Only plain data and recoeval's own types come back."""

import io
import pickle
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from recoeval.core.ids import Ids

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


def _is_known(module: str, name: str) -> bool:
    return name in _PLAIN.get(module, ()) or (module.startswith("recoeval.") and "." not in name)


class Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Ids travel without their look-up tables, and without the library that holds them."""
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
    """What a writer has put into `stream`, ready to be sent."""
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
