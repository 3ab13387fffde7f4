"""Pydantic's findings as messages with a cause, a place and a fix."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from recoeval.core.errors import InputError, suggest
from recoeval.core.secrets import hide
from recoeval.formats.text.yaml_files import KeyPath


def explain(
    error: ValidationError,
    model: type[BaseModel],
    prefix: KeyPath,
    origin: Callable[[KeyPath], str],
    other_keys: list[str],
) -> Iterator[InputError]:
    """`other_keys` are the job's dotted keys, for a key that was put in the wrong place."""
    seen = set()
    for finding in error.errors():
        # A union adds the name of each member that it tried.
        inner = tuple(str(part) for part in finding["loc"] if "[" not in str(part))
        path = (*prefix, *inner)
        if path in seen:
            continue
        seen.add(path)
        key = ".".join(path)
        if finding["type"] == "extra_forbidden":
            fix = _nearest(path, fields_at(model, inner[:-1]), other_keys)
            yield InputError(f"unknown key {key}", origin(path), fix)
        elif finding["type"] == "missing":
            yield InputError(f"{key} is required", origin(path), f"add {key}=...")
        else:
            message = finding["msg"].removeprefix("Value error, ").replace("tuple", "list")
            given = finding["input"]
            shown = "" if isinstance(given, dict) else f" is {_short(given)}"
            yield InputError(
                f"{key}{shown}: {message[:1].lower()}{message[1:]}",
                origin(path),
                f"correct {key}; `--cfg job` shows a valid job's keys and values",
            )


def _short(value: Any) -> str:
    text = hide(repr(value))
    return text if len(text) <= 80 else f"{text[:77]}..."


def _nearest(path: KeyPath, siblings: list[str], other_keys: list[str]) -> str:
    prefix = "".join(f"{part}." for part in path[:-1])
    elsewhere = [key for key in other_keys if key.rpartition(".")[2] == path[-1]]
    if elsewhere:
        return f"did you mean {' or '.join(elsewhere)}?"
    return suggest(path[-1], [name for name in siblings if name not in ("type", "default")], prefix)


def fields_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    for key in path:
        if key in model.model_fields:
            inner = _model_in(model.model_fields[key].annotation)
            if inner is None:
                return []
            model = inner
    return list(model.model_fields)


def is_integer_key(model: type[BaseModel], path: KeyPath) -> bool:
    """Whether the key takes whole numbers alone. Free-form data has no such type."""
    annotation: Any = model
    for key in (key for key in path if not key.isdecimal()):
        inner = _model_in(annotation)
        if inner is None or key not in inner.model_fields:
            return False
        annotation = inner.model_fields[key].annotation
    return _holds(annotation, int) and not _holds(annotation, float)


def _holds(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_holds(inner, kind) for inner in get_args(annotation))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
