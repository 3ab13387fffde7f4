"""A YAML data file as validated settings, with the line of each mistake."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from recoeval.core.errors import InputError, raise_all, suggest
from recoeval.formats.text.yaml_files import Document, KeyPath, read_yaml

Model = TypeVar("Model", bound=BaseModel)


def read_model(path: Path, model: type[Model], guide: str, ignored: Collection[str] = ()) -> Model:
    """`guide` names the page that describes the file, and `ignored` top-level keys to pass over."""
    document, _ = read_yaml(path, str(path))
    if not isinstance(document.data, dict):
        raise InputError("the file must be a YAML map of keys", str(path), f"see {guide}")
    try:
        return model.model_validate({k: v for k, v in document.data.items() if k not in ignored})
    except ValidationError as error:
        raise_all([_explain(found, model, document, path, guide) for found in error.errors()])
        raise


def _explain(
    finding: Any, model: type[BaseModel], document: Document, path: Path, guide: str
) -> InputError:
    keys = tuple(map(str, finding["loc"]))
    dotted = ".".join(keys)
    place = _place(path, document, keys)
    if finding["type"] == "extra_forbidden":
        return InputError(f"unknown key {dotted}", place, suggest(keys[-1], _all_keys(model)))
    if finding["type"] == "missing":
        return InputError(f"{dotted} is required", place, f"add it; see {guide}")
    message = finding["msg"].removeprefix("Value error, ").replace("tuple", "list")
    cause = ": ".join(filter(None, [dotted, message[:1].lower() + message[1:]]))
    return InputError(cause, place, f"correct it; see {guide}")


def _place(path: Path, document: Document, keys: KeyPath) -> str:
    """The first line of the innermost part of the key that stands in the file."""
    for depth in range(len(keys), 0, -1):
        lines = [line for known, line in document.lines.items() if known[:depth] == keys[:depth]]
        if lines:
            return f"{path}, line {min(lines)}"
    return str(path)


def _all_keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return {key for part in parts for key in part.get("properties", ())}
