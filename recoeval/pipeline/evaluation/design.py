"""Checks that a job's parts fit its case, and decides what it measures and gates."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from recoeval.measures.contexts import rows_to_score
from recoeval.measures.families.item_groups import EVERY_GROUP, groups_named
from recoeval.measures.measure import Measure, MeasureOptions
from recoeval.measures.registry import find_measure, required_measures
from recoeval.model.case import Case
from recoeval.model.components import FROM_PROVIDER, unmet
from recoeval.model.errors import InputError, MisfitError, suggest
from recoeval.model.job import COSTS, DriftSettings, Job, RequireSettings, System
from recoeval.model.records.report import Definition
from recoeval.pipeline.evaluation.judging import (
    added_by_judge,
    check_rubric_names,
    judges_defaults,
    left_out,
    measure_options,
)
from recoeval.pipeline.evaluation.proxying import (
    declares_calls,
    in_its_host,
    is_proxied,
    proxy_misfits,
)


@dataclass(frozen=True)
class Design:
    """What a job will measure and compare, and whether it needs a provider for that.

    `if_reported` has the further measures that only the system's run can show to apply, and
    `unasked` those of a chosen judge that has none to grade.
    """

    measures: tuple[Measure, ...]
    references: Mapping[str, System]
    definitions: dict[str, Definition]
    is_dry: bool
    opens_provider: bool
    only_judge_calls: bool = False
    if_reported: Mapping[str, tuple[Measure, Definition]] = field(default_factory=dict)
    unasked: tuple[Measure, ...] = ()

    def with_reported(self, names: Container[str]) -> "Design":
        """Add the measures of `if_reported` that have these names."""
        added = [own for name, own in self.if_reported.items() if name in names]
        return replace(
            self,
            measures=(*self.measures, *(measure for measure, _ in added)),
            definitions=self.definitions | {measure.name: own for measure, own in added},
            if_reported={},
        )


def uses_provider(system: System) -> bool:
    parts = system.parts.values()
    return any(part.needed() & FROM_PROVIDER.keys() or part.uses_provider() for part in parts)


@in_its_host
def depends_on_provider(job: Job) -> bool:
    """Whether the provider is a part of the system, and so of its fingerprint and its name."""
    return declares_calls(job) or uses_provider(job.system)


def with_todays_approval(old: Job, today: Job) -> Job:
    """Give an old revision's own client today's provider, unless its config chose one."""
    is_served = today.provider.type in ("live", "replay")
    if is_served and old.provider.type == "offline" and not depends_on_provider(old):
        provider = today.provider.model_copy(update={"repeats": old.provider.repeats})
        return replace(old, provider=provider, provider_name=today.provider_name)
    return old


def check_provider(job: Job, opens_provider: bool) -> None:
    """Check the provider's settings.

    The user's own client brings its model and its address, so its calls need fewer of them.
    """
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
    named = {name.strip().lower() for name in _held(job)}
    named |= {name.strip().lower() for name in job.measures if "measures" in job.chosen}
    later = {
        measure.name: (measure, definitions.pop(measure.name))
        for measure in measures
        if measure.if_reported and measure.name not in named
    }
    measures = tuple(measure for measure in measures if measure.name not in later)
    unasked = left_out(job, measures, offers)
    return Design(
        measures, references, definitions, is_dry, calls_models, only_judge, later, unasked
    )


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
    """Choose the job's measures, and add to `misfits` those that were asked for but do not fit.

    The case's default measures adapt to the data and the limit instead.
    """
    check_rubric_names(options)
    limit, is_chosen = case.request.limit, "measures" in job.chosen
    measures: dict[str, Measure] = {}
    defaults = *case.first_measures, *job.measures, *judges_defaults(job), *case.last_measures
    for name in _spelt_out(job.measures, case) if is_chosen else defaults:
        measure = find_measure(name, options, fits=lambda own: own.needs <= offers)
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
    for measure in added_by_judge(job, options, list(measures.values()), offers):
        misfits += _lacks(f"measure {measure.name}", measure.needs, offers)
        _add(measures, measure)
    required = [measure for measure in required_measures(options) if measure.needs <= offers]
    for measure in required:
        if not measure.if_reported:
            _add(measures, measure)
    if not measures and not misfits:
        misfits.append("no measure applies, so nothing would be measured: name some in `measures`")
    # The user's own measure of the same name takes precedence.
    measures |= {measure.name: measure for measure in required if measure.name not in measures}
    return tuple(measures.values()) if is_chosen else _with_few_gated(measures, job, case)


def _with_few_gated(measures: Mapping[str, Measure], job: Job, case: Case) -> tuple[Measure, ...]:
    """Ungate the near copies among a RAG job's defaults, except those with their own tolerance."""
    if not any("written_text" in measure.needs for measure in measures.values()):
        return tuple(measures.values())
    named = (n for n in job.drift.tolerances if ":" not in n and _is_a_measure(n, job.dialect))
    kept = {find_measure(name, MeasureOptions(job.dialect)).name for name in named}
    copies = _near_copies(measures, case) - kept
    return tuple(replace(m, gated=False) if name in copies else m for name, m in measures.items())


def _near_copies(measures: Mapping[str, Measure], case: Case) -> set[str]:
    """Name the default measures of a RAG job whose losses another of its measures shows too.

    Gating them as well would weaken each test, since all tests share one error rate.
    """
    names = set(measures)
    copies = {"exact_match"} if "token_f1" in names else set()
    if "abstention" in names:
        copies.add("answer_rate")
    references = case.judgments.answers or [()] * len(case.queries)
    if "token_f1" in names and all(references[row] for row in rows_to_score("token_f1", case)):
        copies.add("answer_relevancy")
    if ndcg := next((m for name, m in measures.items() if name.startswith("ndcg@")), None):
        copies |= {
            name
            for name, measure in measures.items()
            if name.partition("@")[0] in ("recall", "precision", "mrr", "map")
            and (measure.cutoff or 0) <= (ndcg.cutoff or 0)
        }
        copies |= {"context_precision"} if "passage_relevance" in names else set()
    if leading := {name for name in case.first_measures if name.startswith("quote_recall")}:
        copies |= {name for name in names - leading if name.startswith("quote_recall")}
    return copies & names


def _spelt_out(names: Iterable[str], case: Case) -> Iterator[str]:
    for name in names:
        yield from groups_named([name], case) or [name]


def _held(job: Job) -> list[str]:
    """List the measures that the gate and the fixed limits name.

    A group of items is measured once it is named there.
    """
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
            default_tolerance=measure.tolerance,
        )
        for order, measure in enumerate(measures)
    }
    required_names(job.require, measured, job.dialect)
    return under_gate(measured, job.drift, job.dialect)


def canonical_name(name: str, measured: Mapping[str, Definition], dialect: str, key: str) -> str:
    """Return the job's name for a measure that the setting `key` gives in any spelling."""
    if name in measured:
        return name
    own = name.replace(":", ".").rpartition(".")[2]
    stems, options = {known.partition("@")[0] for known in measured}, MeasureOptions(dialect)
    found = (
        own
        if ":" in name
        else find_measure(name, options, key, lambda m: m.name.partition("@")[0] in stems).name
    )
    if found not in measured:
        fix = f"add it to `measures`; {suggest(found, measured)}"
        raise InputError(f"{found} is not among this job's measures", key, fix)
    return found


def _canonical_names(
    name: str, measured: Mapping[str, Definition], dialect: str, key: str
) -> list[str]:
    """As `canonical_name`, where a name such as `recall/supplier/*` stands for several."""
    if not name.endswith(EVERY_GROUP):
        return [canonical_name(name, measured, dialect, key)]
    start = name[:-1].casefold()
    if not (found := [own for own in measured if own.casefold().startswith(start)]):
        raise InputError(f"{name} matches none of this job's measures", key, "name other groups")
    return found


def under_gate(
    measured: Mapping[str, Definition], drift: DriftSettings, dialect: str
) -> dict[str, Definition]:
    """Return the definitions with what `drift` sets: gated and primary measures, and tolerances."""

    def names(key: str, given: list[str]) -> dict[str, str]:
        """Map each canonical name to the given one. A group's own name overrules `/*`."""
        found = {}
        for name in sorted(given, key=lambda name: not name.endswith(EVERY_GROUP)):
            try:
                for own in _canonical_names(name, measured, dialect, f"drift.{key}"):
                    found[own] = name
            except InputError:
                # An experiment's gate may name a measure that a run without a gate leaves out.
                if drift.type != "none" or not _is_a_measure(name, dialect):
                    raise
        return found

    gated = {name for name, definition in measured.items() if definition.ranks_systems}
    if drift.measures is not None:
        gated = set(names("measures", list(drift.measures)))
    primary = set(names("primary", [drift.primary] if drift.primary else []))
    gated |= primary | set(names("also", list(drift.also)))
    spelt = names("tolerances", list(drift.tolerances))
    own = {name: drift.tolerances[given] for name, given in spelt.items()}
    return {
        name: replace(
            definition,
            gated=name in gated,
            tolerance=own.get(name, definition.default_tolerance or drift.tolerance)
            if name in gated
            else None,
            own_tolerance=name in own,
            primary=name in primary,
        )
        for name, definition in measured.items()
    }


def _is_a_measure(name: str, dialect: str) -> bool:
    try:
        return ":" in name or bool(find_measure(name, MeasureOptions(dialect)))
    except InputError:
        return False


def required_names(
    require: RequireSettings, measured: Mapping[str, Definition], dialect: str
) -> dict[str, list[str]]:
    """The canonical names of the values that each fixed limit is for."""
    return {
        name: [name]
        if name in COSTS
        else _canonical_names(name, measured, dialect, f"require.{key}")
        for key, limits in (("min", require.min), ("max", require.max))
        for name in limits
    }
