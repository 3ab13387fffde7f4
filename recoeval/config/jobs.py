"""An invocation's recipes as validated jobs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from recoeval.config.composition import Recipe
from recoeval.config.interpolation import interpolated
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation, expand
from recoeval.config.validation import validate
from recoeval.core.errors import InputError, raise_all
from recoeval.core.job import Job, Label, OutputSettings
from recoeval.core.progress import stage
from recoeval.core.settings import as_plain

_ABOUT_THE_INVOCATION = tuple(f"output.{key}" for key in OutputSettings.operational)


@stage("checking the config")
def jobs_of(invocation: Invocation, *, call_resolvers: bool = True) -> list[Job]:
    """Validates every job, and reports all of their errors together."""
    recipes = invocation.recipes
    uses = Counter(str(override) for recipe in recipes for override in recipe.overrides)
    jobs, errors = [], []
    for source, recipe in enumerate(recipes):
        own = [o for o in recipe.overrides if o.key not in _ABOUT_THE_INVOCATION]
        try:
            job = job_of(recipe, call_resolvers=call_resolvers)
        except InputError as error:
            errors.append(error)
            continue
        overrides = tuple(str(o.without_secrets()) for o in own)
        swept = (o.without_secrets() for o in own if uses[str(o)] < len(recipes))
        varied = {o.key: as_plain(o.value) for o in swept}
        label = Label(source, overrides=overrides, varied=varied, redact=job.redact)
        jobs.append(replace(job, label=label))
    raise_all(errors)
    return jobs


def job_of(recipe: Recipe, *, call_resolvers: bool = True) -> Job:
    job = validate(recipe, call_resolvers=call_resolvers)
    seeds = range(job.seed + 1, job.seed + job.drift.seeds)
    if not interpolated(recipe.tree):
        return replace(job, reseeded=dict.fromkeys(seeds, job.system))
    others = (replace(recipe, tree=recipe.tree | {"seed": seed}) for seed in seeds)
    systems = (validate(other, call_resolvers=call_resolvers).system for other in others)
    return replace(job, reseeded=dict(zip(seeds, systems, strict=True)))


def one_job(overrides: Sequence[str], library: Library) -> Job:
    return jobs_of(expand(overrides, library))[0]
