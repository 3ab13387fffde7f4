"""Turns an invocation's job configs into validated jobs, and prints a job's config."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from recoeval.config.composition import JobConfig
from recoeval.config.interpolation import interpolated
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation, expand
from recoeval.config.trees import Tree
from recoeval.config.validation import validate
from recoeval.model.errors import InputError, raise_all
from recoeval.model.job import Job, Label, OutputSettings
from recoeval.model.progress import stage
from recoeval.model.settings import as_plain

_ABOUT_THE_INVOCATION = ("shards", *(f"output.{key}" for key in OutputSettings.operational))


@stage("checking the config")
def jobs_of(invocation: Invocation, *, call_resolvers: bool = True) -> list[Job]:
    """Validates every job, and reports all of their errors together."""
    job_configs = invocation.job_configs
    uses = Counter(str(override) for job_config in job_configs for override in job_config.overrides)
    jobs, errors = [], []
    for source, job_config in enumerate(job_configs):
        own = [o for o in job_config.overrides if o.key not in _ABOUT_THE_INVOCATION]
        try:
            job = job_of(job_config, call_resolvers=call_resolvers)
        except InputError as error:
            errors.append(error)
            continue
        overrides = tuple(str(o.without_secrets()) for o in own)
        swept = (o.without_secrets() for o in own if uses[str(o)] < len(job_configs))
        varied = {o.key: as_plain(o.value) for o in swept}
        label = Label(source, overrides=overrides, varied=varied, redact=job.redact)
        jobs.append(replace(job, label=label))
    raise_all(errors)
    return jobs


def job_of(job_config: JobConfig, *, call_resolvers: bool = True) -> Job:
    """Validate one job, and its system under each further seed of `drift.seeds`."""
    job = validate(job_config, call_resolvers=call_resolvers)
    seeds = range(job.seed + 1, job.seed + job.drift.seeds)
    if not interpolated(job_config.tree):
        return replace(job, reseeded=dict.fromkeys(seeds, job.system))
    others = (replace(job_config, tree=job_config.tree | {"seed": seed}) for seed in seeds)
    systems = (validate(other, call_resolvers=call_resolvers).system for other in others)
    return replace(job, reseeded=dict(zip(seeds, systems, strict=True)))


def one_job(overrides: Sequence[str], library: Library) -> Job:
    return jobs_of(expand(overrides, library))[0]


def shown_config(job: Job) -> Tree:
    """Return what `--cfg job` prints: the stored config, plus the defaults that it leaves out."""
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
