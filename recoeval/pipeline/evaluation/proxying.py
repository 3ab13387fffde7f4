"""Routes the model calls of the user's own code through the proxy, to the job's provider.

A job without code of the user's loads nothing of the proxy.
"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from recoeval.measures.registry import is_import_path
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.hashing import Digest
from recoeval.model.job import Job, System
from recoeval.model.provider import MODELS, Provider
from recoeval.model.records.report import FingerprintParts

P = ParamSpec("P")
R = TypeVar("R")
_UNCOUNTED = (
    "Any calls that your code makes with its own client are not among the planned calls, since "
    "a dry run runs no system. provider.max_calls caps them in a live run."
)


def is_proxied(job: Job) -> bool:
    """Whether the job runs code of the user's, and has not turned the proxy off."""
    return job.provider.proxy is not False and (
        any(map(_is_own, (job.system, *job.references.values())))
        or job.case.type == "python"
        or any(map(is_import_path, job.measures))
    )


def declares_calls(job: Job) -> bool:
    """Whether `provider.proxy=true` makes the provider a part of the system."""
    return bool(job.provider.proxy) and _is_own(job.system)


def proxy_misfits(job: Job) -> list[str]:
    has_service = any(part.type == "http" for part in job.system.parts.values())
    if job.provider.proxy and has_service and not _is_own(job.system):
        return ["provider.proxy serves Python code and commands, and cannot reach an HTTP service"]
    return []


def _is_own(system: System) -> bool:
    return any(part.type in ("python", "command") for part in system.parts.values())


@contextmanager
def host_of(job: Job) -> Iterator[None]:
    """Point the user's model clients at the proxy, around all that may import or call their code.

    A call outside `proxy_to` fails the block, since code that hid the refusal would go on without
    its index.
    """
    if not is_proxied(job):
        yield
        return
    from recoeval.providers.proxy.host import proxied

    with proxied(job) as endpoint:
        try:
            yield
        except RecoevalError:
            if not endpoint.was_called_too_early:
                raise
        if endpoint.was_called_too_early:
            endpoint.was_called_too_early = False
            fix = "make the client there if you like, but call it in a class's __init__ or prepare"
            if job.provider.type not in ("live", "replay"):
                fix += f", and approve it with `{_approval(job, 100)}`"
            raise InputError(
                "your code called a model while it was imported or loaded a case, before any job "
                "ran, so the call was not sent",
                fix=f"{fix}; provider.proxy=false gives up the cap",
            )


def in_its_host(work: Callable[Concatenate[Job, P], R]) -> Callable[Concatenate[Job, P], R]:
    """Decorate a function of a job, so that it runs within `host_of(job)`."""

    @wraps(work)
    def hosted(job: Job, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with host_of(job):
            return work(job, *arguments, **keywords)

    return hosted


@contextmanager
def proxy_to(provider: Provider, job: Job, queries: int) -> Iterator[list[str]]:
    """Relay the model calls of the job's code to the provider.

    After the block, the yielded list has notes for the report.
    """
    notes: list[str] = []
    if not is_proxied(job):
        yield notes
        return
    from recoeval.providers.proxy.host import relayed_to

    with relayed_to(provider, job, _approval(job, queries)) as relay:
        yield notes
    notes += relay.observations()


def _approval(job: Job, queries: int) -> str:
    """The job's command as a live run, with a cap of one call for each query that it asks."""
    runs = job.provider.repeats * job.drift.seeds * (2 if job.drift.against else 1)
    # Only `dry` takes the keys of `live`.
    stale = ("provider=", "provider.max_calls=") if job.provider.type == "dry" else ("provider",)
    kept = [
        word
        for word in job.label.overrides
        if not word.lstrip("+").startswith(stale)
        or word.startswith(("provider.repeats=", "provider.proxy="))
    ]
    approving = "provider=live", f"provider.max_calls={queries * runs}"
    return f"python -m recoeval {shlex.join([*kept, *approving])}"


def with_called_models(parts: FingerprintParts, job: Job, provider: Provider) -> FingerprintParts:
    """Add to the system's fingerprint the models that the user's code called as it ran."""
    if not provider.called_models or not _is_own(job.system):
        return parts
    models = Digest(MODELS).data(sorted(provider.called_models)).hex()
    return replace(parts, system={**parts.system, MODELS: models})


def notes_of_a_dry_run(job: Job) -> list[str]:
    return [_UNCOUNTED] if is_proxied(job) and _is_own(job.system) else []
