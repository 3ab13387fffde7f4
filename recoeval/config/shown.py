"""A job's config as `--cfg job` prints it."""

from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from recoeval.config.trees import Tree
from recoeval.core.job import Job


def shown_config(job: Job) -> Tree:
    """The stored config, and the keys that it leaves out while they have their default."""
    sections = {
        "case": job.case,
        "retriever": job.system.retriever,
        "strategy": job.system.strategy,
        "provider": job.provider,
        "judge": job.judge,
        "drift": job.drift,
        "output": job.output,
    }
    shown = {name: _complete(job.config[name], part) for name, part in sections.items()}
    del shown["case"]["default"]
    for key in job.output.operational:
        shown["output"].pop(key, None)
    return {**job.config, **shown}


def _complete(stored: Any, settings: Any) -> Any:
    if isinstance(stored, list) and isinstance(settings, list | tuple):
        return [_complete(*pair) for pair in zip(stored, settings, strict=True)]
    if not (isinstance(stored, dict) and isinstance(settings, BaseModel)):
        return stored
    added = {
        name: to_jsonable_python(getattr(settings, name))
        for name in type(settings).model_fields
        if name not in stored
    }
    return {
        key: _complete(value, getattr(settings, key, None))
        for key, value in (stored | added).items()
    }
