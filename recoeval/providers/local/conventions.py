"""How an embedding model is meant to be used, read from its sentence-transformers files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoeval.model.arrays import Vectors
from recoeval.model.provider import Role
from recoeval.providers.local.model_files import ModelFiles

POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean_tokens": lambda states: states.mean(0),
    "cls_token": lambda states: states[0],
    "lasttoken": lambda states: states[-1],
    "max_tokens": lambda states: states.max(0),
}
SIMILARITIES = ("cosine", "dot", "euclidean")
_SHORT_NAMES = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens"}
_PROMPT_NAMES: dict[Role, tuple[str, ...]] = {
    "query": ("query",),
    "passage": ("document", "passage", "corpus"),
}
_LENGTH_KEYS: dict[Role, str] = {"query": "query_length", "passage": "document_length"}
# Early releases named the file of the network's settings after its family.
_FAMILIES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")


@dataclass(frozen=True)
class Conventions:
    """An embedding model's pooling, prefixes, similarity and lengths.

    `pooling` is None where no file states it, and `unknown_steps` are the modules that cannot run
    here. A vector is cut to `dimensions` after the model's own step `normalizes` it. `lengths` has
    the token limit of each role that has its own.
    """

    pooling: str | None
    unknown_steps: tuple[str, ...]
    pools_prefix: bool
    prefixes: Mapping[Role, str]
    similarity: str
    normalizes: bool
    dimensions: int | None
    lengths: Mapping[Role, int]


def read_conventions(files: ModelFiles) -> Conventions:
    steps = {step["type"].rpartition(".")[2]: step for step in files.json("modules.json")}
    stated = files.json(f"{steps.get('Pooling', {}).get('path') or '1_Pooling'}/config.json")
    modes = [
        key.removeprefix("pooling_mode_")
        for key, is_on in stated.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    if mode := stated.get("pooling_mode"):
        names = [mode] if isinstance(mode, str) else mode
        modes = [_SHORT_NAMES.get(name, name) for name in names]
    unknown = set(steps) - {"Transformer", "Pooling", "Normalize"}
    unknown |= set(modes) if len(modes) > 1 else set(modes) - set(POOLINGS)

    use = files.json("config_sentence_transformers.json")
    prompts = use.get("prompts") or {}
    default = prompts.get(use.get("default_prompt_name")) or ""
    prefixes = {
        role: str(next(filter(None, map(prompts.get, names)), default))
        for role, names in _PROMPT_NAMES.items()
    }
    similarity = use.get("similarity_fn_name") or "cosine"
    similarity = "dot" if similarity == "dot_product" else similarity
    normalizes, dimensions = "Normalize" in steps, use.get("truncate_dim")
    if dimensions is not None and (type(dimensions) is not int or dimensions < 1):
        cause = f"its truncate_dim is {dimensions!r}"
        fix = "make it a positive whole number in config_sentence_transformers.json"
        raise files.name.unusable(cause, fix)
    if normalizes and dimensions is None and similarity in SIMILARITIES:
        similarity = "cosine"  # Between unit vectors, all three give one order.
    pools_prefix = stated.get("include_prompt", True)
    pooling = modes[0] if modes else None
    network = network_settings(files)
    return Conventions(
        pooling=pooling,
        unknown_steps=tuple(sorted(unknown)),
        pools_prefix=pools_prefix,
        prefixes=prefixes,
        similarity=similarity,
        normalizes=normalizes,
        dimensions=dimensions,
        lengths={role: int(network[key]) for role, key in _LENGTH_KEYS.items() if network.get(key)},
    )


def network_settings(files: ModelFiles) -> dict[str, Any]:
    stated = (files.json(f"sentence_{family}_config.json") for family in _FAMILIES)
    return next(filter(None, stated), {})


def for_dot_product(vectors: Vectors, role: Role, similarity: str) -> Vectors:
    """Transform vectors so that the dot product of a query and a passage is their similarity."""
    if similarity == "cosine":
        return unit_rows(vectors)
    if similarity == "dot":
        return vectors
    # Minus the squared distance is 2 q.p - |q|^2 - |p|^2.
    squares = np.square(vectors).sum(1, keepdims=True)
    ones = np.ones_like(squares)
    return np.hstack(
        [2 * vectors, -squares, -ones] if role == "query" else [vectors, ones, squares]
    )


def unit_rows(vectors: Vectors) -> Vectors:
    return np.array([row / (np.linalg.norm(row) or 1.0) for row in vectors], np.float32)
