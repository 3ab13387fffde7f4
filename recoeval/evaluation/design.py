"""Whether a job's parts fit its case, and which measures and references it will then have."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from recoeval.core.capabilities import FROM_PROVIDER, unmet
from recoeval.core.case import Case
from recoeval.core.errors import InputError, MisfitError
from recoeval.core.job import Job, System
from recoeval.evaluation.gated import required_names, under_gate
from recoeval.evaluation.judging import (
    added_by_judge,
    check_rubric_names,
    judges_defaults,
    measure_options,
)
from recoeval.evaluation.proxying import (
    declares_calls,
    in_its_host,
    is_proxied,
    proxy_misfits,
)
from recoeval.measures.families.item_groups import groups_named
from recoeval.measures.measure import Measure, MeasureOptions
from recoeval.measures.registry import find_measure, required_measures
from recoeval.records.report import Definition


@dataclass(frozen=True)
class Design:
    measures: tuple[Measure, ...]
    references: Mapping[str, System]
    definitions: dict[str, Definition]
    is_dry: bool
    opens_provider: bool
    only_judge_calls: bool = False


def uses_provider(system: System) -> bool:
    parts = system.parts.values()
    return any(part.needed() & FROM_PROVIDER.keys() or part.uses_provider() for part in parts)


@in_its_host
def depends_on_provider(job: Job) -> bool:
    """Whether the provider is a part of the system, and so of its fingerprint and its name."""
    return declares_calls(job) or uses_provider(job.system)


def with_todays_approval(old: Job, today: Job) -> Job:
    """An old revision's own client is served as today's is, unless its config chose a provider."""
    is_served = today.provider.type in ("live", "replay")
    if is_served and old.provider.type == "offline" and not depends_on_provider(old):
        provider = today.provider.model_copy(update={"repeats": old.provider.repeats})
        return replace(old, provider=provider, provider_name=today.provider_name)
    return old


def check_provider(job: Job, opens_provider: bool) -> None:
    """The user's own client brings its model and its address, so its calls need fewer settings."""
    if is_proxied(job) and not opens_provider:
        job.provider.preflight_proxy()
    elif opens_provider or job.provider.type == "live":
        job.provider.preflight()


@in_its_host
def design(job: Job, case: Case) -> Design:
    offers = case.offers | job.provider.offers()
    misfits = [*system_misfits(job.system, offers), *proxy_misfits(job)]
    references = {}
    for name, system in job.references.items():
        lacking = [f"reference {name}: {misfit}" for misfit in system_misfits(system, offers)]
        if not lacking:
            references[name] = system
        elif "references" in job.chosen:
            misfits += lacking
    misfits += _lacks(f"judge={job.judge.type}", job.judge.needs, offers)
    has_judge = job.judge.type != "none"
    options = measure_options(job)
    offers |= {"judge"} if has_judge else set()
    offers |= {"written_text"} if job.system.strategy.writes_text else set()
    offers |= {"candidates"} if "retriever" in job.system.parts else set()
    measures = _measures(job, case, options, offers, misfits)
    if misfits:
        raise MisfitError(
            "; ".join(misfits),
            f"case={job.case_name}",
            "choose parts that fit together; `recoeval list` shows which do",
        )
    judged = any("judge" in measure.needs for measure in measures)
    calls_models = any(map(uses_provider, (job.system, *references.values())))
    asks_provider = any(measure.calls for measure in measures)
    only_judge = not calls_models and (judged or asks_provider) and bool(job.judge.needs)
    calls_models |= only_judge or asks_provider
    is_meant = calls_models or declares_calls(job) or "provider" in job.chosen
    is_dry = job.provider.type == "dry" and is_meant
    definitions = _definitions(job, measures)
    return Design(measures, references, definitions, is_dry, calls_models, only_judge)


def _lacks(subject: str, needs: Iterable[str], offers: frozenset[str]) -> list[str]:
    missing = unmet(needs, offers)
    return [f"{subject} needs {' and '.join(missing)}"] if missing else []


def system_misfits(system: System, offers: frozenset[str]) -> Iterator[str]:
    names = {"retriever": system.retriever_name, "strategy": system.strategy_name}
    for group, part in system.parts.items():
        yield from _lacks(f"{group}={names[group]}", part.needed(), offers)
    if system.strategy.reads_candidates == "always" and system.retriever.type == "none":
        yield f"strategy={system.strategy_name} needs a retriever"
    if system.strategy.needs_ranked_candidates and not system.retriever.ranks:
        yield (
            f"strategy={system.strategy_name} needs a ranked list, and "
            f"retriever={system.retriever_name} offers an unranked set"
        )


def _measures(
    job: Job, case: Case, options: MeasureOptions, offers: frozenset[str], misfits: list[str]
) -> tuple[Measure, ...]:
    """What the user asked for must fit. The case's defaults adapt to the data and the limit."""
    check_rubric_names(options)
    limit, is_chosen = case.request.limit, "measures" in job.chosen
    measures: dict[str, Measure] = {}
    defaults = *case.first_measures, *job.measures, *judges_defaults(job), *case.last_measures
    for name in _spelt_out(job.measures, case) if is_chosen else defaults:
        measure = find_measure(name, options)
        lacking = _lacks(f"measure {measure.name}", measure.needs, offers)
        if limit is not None and (measure.cutoff or 0) > limit:
            if is_chosen:
                lacking.append(
                    f"measure {measure.name} looks beyond case.limit={limit}: raise the limit "
                    "or lower the cutoff"
                )
            measure = find_measure(f"{measure.name.partition('@')[0]}@{limit}", options)
        if not lacking:
            _add(measures, measure)
        elif is_chosen:
            misfits += lacking
    for name in groups_named(_held(job), case):
        measure = find_measure(name, options)
        misfits += _lacks(f"measure {measure.name}", measure.needs, offers)
        if limit is not None and (measure.cutoff or 0) > limit:
            misfits.append(f"measure {measure.name} looks beyond case.limit={limit}")
        _add(measures, measure)
    for measure in added_by_judge(options, list(measures.values())):
        misfits += _lacks(f"measure {measure.name}", measure.needs, offers)
        _add(measures, measure)
    for measure in required_measures(options):
        if measure.needs <= offers:
            _add(measures, measure)
    if not measures and not misfits:
        misfits.append("no measure applies, so nothing would be measured: name some in `measures`")
    return tuple(measures.values())


def _spelt_out(names: Iterable[str], case: Case) -> Iterator[str]:
    for name in names:
        yield from groups_named([name], case) or [name]


def _held(job: Job) -> list[str]:
    """What the gate and the fixed limits name. A group of items is measured once it is named."""
    drift, require = job.drift, job.require
    named = *(drift.measures or ()), *drift.also, drift.primary, *drift.tolerances
    return list(filter(None, (*named, *require.min, *require.max)))


def _add(measures: dict[str, Measure], measure: Measure) -> None:
    if measures.setdefault(measure.name, measure).definition != measure.definition:
        cause = f"two different measures are named {measure.name}"
        raise InputError(cause, "measures", "give your own function another name")


def _definitions(job: Job, measures: tuple[Measure, ...]) -> dict[str, Definition]:
    measured = {
        measure.name: Definition(
            order,
            measure.direction,
            False,
            measure.gated,
            None,
            measure.label,
            judge=measure.judge,
            checked_against_people=False if measure.judge else None,
        )
        for order, measure in enumerate(measures)
    }
    required_names(job.require, measured, job.dialect)
    return under_gate(measured, job.drift, job.dialect)
