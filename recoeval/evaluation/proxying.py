"""`provider.proxy` as the pipeline sees it. A job without it loads nothing of the proxy."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from recoeval.core.job import Job
from recoeval.core.provider import Provider

P = ParamSpec("P")
R = TypeVar("R")
_UNCOUNTED = (
    "The calls that your code makes through provider.proxy are not among the planned calls, since "
    "a dry run runs no system. provider.max_calls caps them in a live run."
)


def is_proxied(job: Job) -> bool:
    """Whether the system under test has a process that the proxy can serve."""
    parts = job.system.parts.values()
    return job.provider.proxy and any(part.type in ("python", "command") for part in parts)


def proxy_misfits(job: Job) -> list[str]:
    has_service = any(part.type == "http" for part in job.system.parts.values())
    if job.provider.proxy and has_service and not is_proxied(job):
        return ["provider.proxy serves Python code and commands, and cannot reach an HTTP service"]
    return []


def host_of(job: Job) -> AbstractContextManager[None]:
    """Must surround all that may import or call the job's own code."""
    if not is_proxied(job):
        return nullcontext()
    from recoeval.providers.proxy.host import proxied

    return proxied(job)


def in_its_host(work: Callable[Concatenate[Job, P], R]) -> Callable[Concatenate[Job, P], R]:
    """`host_of` around a function of a job."""

    @wraps(work)
    def hosted(job: Job, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with host_of(job):
            return work(job, *arguments, **keywords)

    return hosted


def refuse_calls_at_import(job: Job) -> None:
    if is_proxied(job):
        from recoeval.providers.proxy.host import refuse_early_calls

        refuse_early_calls()


@contextmanager
def proxy_to(provider: Provider, job: Job) -> Iterator[list[str]]:
    """The list has the observations for the report once the block is over."""
    notes: list[str] = []
    if not is_proxied(job):
        yield notes
        return
    from recoeval.providers.proxy.host import proxied, relayed_to

    with proxied(job), relayed_to(provider) as relay:
        yield notes
    notes += relay.observations()


def notes_of_a_dry_run(job: Job) -> list[str]:
    return [_UNCOUNTED] if is_proxied(job) else []
