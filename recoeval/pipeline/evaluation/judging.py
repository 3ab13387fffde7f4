"""A job's judge: its provider, what is checked before it runs, and its check against people."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from recoeval.measures.contexts import ABOUT_CONTEXTS
from recoeval.measures.families.filled import filled_measures
from recoeval.measures.families.judged import rubric_measures
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions
from recoeval.measures.registry import find_measure
from recoeval.model.errors import InputError
from recoeval.model.job import Job
from recoeval.model.provider import Provider
from recoeval.model.records.report import Calibration, Definition
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import IDLE_JUDGE

if TYPE_CHECKING:
    from recoeval.pipeline.evaluation.calibration import Labelled

logger = logging.getLogger(__name__)

_OUTCOMES = "no better than chance", "checked against people"
_HOW_TO_CHECK = (
    "`recoeval export RUN --format labels` writes a sheet for them to label, and judge.labels=FILE "
    "reads it."
)


def measure_options(job: Job) -> MeasureOptions:
    described = job.judge.describe(job.provider) if job.judge.type != "none" else None
    of_case = job.case.judged_only, job.case.diversity_over
    return MeasureOptions(job.dialect, described, job.judge, job.provider, *of_case)


def judges_defaults(job: Job) -> list[str]:
    """Return the judge's further aspects, if the case's default measures ask for a judge."""
    if "measures" in job.chosen or "faithfulness" not in job.measures:
        return []
    return sorted(job.judge.aspects - set(job.measures))


def _is_idle(job: Job, measures: Iterable[Measure | Definition]) -> bool:
    is_chosen = "judge" in job.chosen or job.judge.type != job.case.default.judge
    return is_chosen and job.judge.type != "none" and not any(measure.judge for measure in measures)


def left_out(job: Job, measures: Sequence[Measure], offers: frozenset[str]) -> tuple[Measure, ...]:
    """Return what a chosen judge could grade, if no measure uses it.

    `measures=` on the command line may narrow an experiment that has a judge, and is left as it is.
    """
    keys = {text.partition("=")[0].lstrip("+") for text in job.label.overrides}
    if not _is_idle(job, measures) or ("measures" in keys and "judge" not in keys):
        return ()
    own = (find_measure(name, measure_options(job)) for name in sorted(job.judge.aspects))
    return tuple(measure for measure in own if measure.needs <= offers)


def added_by_judge(
    job: Job, options: MeasureOptions, measures: Sequence[Measure], offers: frozenset[str]
) -> list[Measure]:
    """Return what `judge.rubric` and `judge.fill` ask for, or else what costs no calls."""
    asked = [*rubric_measures(options), *filled_measures(options, measures)]
    if asked or job.judge.needs:
        return asked
    # The user's own list still says what is gated.
    return [replace(own, gated=False) for own in left_out(job, measures, offers)]


def check_rubric_names(options: MeasureOptions) -> None:
    for name in filter(_is_built_in, (rubric.name for rubric in rubric_measures(options))):
        cause = f"the rubric has the name of a built-in measure, {name}"
        raise InputError(cause, "judge.rubric", f"rename it, as in own_{name}")


def _is_built_in(name: str) -> bool:
    try:
        find_measure(name, MeasureOptions())
    except InputError:
        return name.startswith("filled_")
    return True


def with_judges_model(job: Job, provider: Provider) -> Provider:
    """Return the provider with the judge's own model. The user's own measures use it too."""
    own = job.judge.own_model()
    return provider.for_judge(own) if own else provider


def grading_provider(job: Job, provider: Provider) -> Provider:
    """Return the provider that grades: the given one, unless the judge runs a local model."""
    if (model := job.judge.local_model()) is None:
        return provider
    from recoeval.providers.local import entailment_provider

    return entailment_provider(model, "judge.model")


def check_judge(job: Job, measures: Sequence[Measure], unasked: Sequence[Measure]) -> None:
    """Raise, before a system has cost anything, for what would fail when it is judged."""
    if unasked:
        raise InputError(
            f"judge={job.judge.type} would grade nothing, since no measure uses it",
            "measures",
            f"add those that are worth its calls ({', '.join(own.name for own in unasked)}), "
            "or set judge=none",
        )
    is_judged = any(measure.judge for measure in measures)
    if is_judged and job.judge.needs:
        job.provider.preflight_judge(job.judge.own_model())
    if is_judged and job.judge.local_model() and job.provider.type != "dry":
        grading_provider(job, Provider()).entail([])
    if job.judge.labels is not None:
        from recoeval.io.runs.judgments import read_labels
        from recoeval.pipeline.evaluation.labels import label_columns

        names = [measure.name for measure in measures]
        labels = read_labels(job.judge.labels, names, (), job.judge.columns, "judge.columns")
        if labels.items is None:
            label_columns(labels, names, None, [m.name for m in measures if m.judge])


def checked_against_people(job: Job, results: Results) -> Results:
    """Add each judged measure's calibration to the results, or else a caveat that it has none."""
    report = results.report
    judged = [name for name in report.measure_names if report.definitions[name].judge]
    if _is_idle(job, report.definitions.values()):
        text = f"judge={job.judge.type} {IDLE_JUDGE}, since none of this job's measures uses it."
        logger.warning(text)
        return replace(results, report=replace(report, observations=(*report.observations, text)))
    if report.is_dry or not (judged or job.judge.labels):
        return results
    calibrations, notes = _calibrations(job, results) if job.judge.labels else ({}, [])
    return with_calibrations(results, calibrations, notes)


def with_calibrations(
    results: Results, calibrations: Mapping[str, Calibration], notes: Sequence[str] = ()
) -> Results:
    """Put calibrations in the report, in place of earlier ones, and name the unchecked measures."""
    report = results.report
    judged = [name for name in report.measure_names if report.definitions[name].judge]
    known = report.calibration | dict(calibrations)
    checked = {
        name: _checked(report.definitions[name], known[name]) for name in judged if name in known
    }
    earlier = {text for own in report.calibration.values() for text in _sentences(own)}
    texts = [t for t in report.observations if t not in earlier and not t.endswith(_HOW_TO_CHECK)]
    added = [*(text for own in known.values() for text in _sentences(own)), *notes]
    if unchecked := [n for n in judged if n not in known and report.system.measures[n] is not None]:
        names = ", ".join(unchecked)
        added.append(f"The judge of {names} has not been checked against people. {_HOW_TO_CHECK}")
    report = replace(
        report,
        definitions=report.definitions | checked,
        calibration=known,
        observations=(*texts, *dict.fromkeys(added)),
    )
    return replace(results, report=report)


def _sentences(found: Calibration) -> list[str]:
    return [found.summary, estimate_sentence(found), *found.notes]


def _calibrations(job: Job, results: Results) -> tuple[dict[str, Calibration], list[str]]:
    from recoeval.io.runs.judgments import read_labels
    from recoeval.pipeline.evaluation.calibration import Cuts, calibration_of
    from recoeval.pipeline.evaluation.labels import FEWEST_LABELS, with_run

    assert job.judge.labels is not None
    cuts = Cuts(job.judge.relevant_from, setting="judge.relevant_from")
    calibrations: dict[str, Calibration] = {}
    notes = []
    try:
        names, asked = results.report.measure_names, results.questions.ids
        labels = read_labels(job.judge.labels, names, asked, job.judge.columns, "judge.columns")
        for labelled in with_run(labels, results):
            if len(labelled.rows) < FEWEST_LABELS:
                name = labelled.scores.measure
                notes += [
                    f"There are too few usable labels for {name} to check its judge.",
                    *labelled.notes,
                ]
                continue
            found = calibration_of(labelled, cuts)
            calibrations |= dict.fromkeys(measures_behind(labelled, results), found)
    except InputError as error:
        # The run has been paid for, so it is kept, with its judge unchecked.
        notes.append(f"judge.labels could not be used: {error.cause}; {error.fix}.")
    return calibrations, notes


def measures_behind(labelled: "Labelled", results: Results) -> list[str]:
    """Name the measures that these labels check. Labels of items check all that use item grades."""
    if labelled.scores.items is None:
        return [labelled.scores.measure]
    names = results.report.measure_names
    return [name for name in names if name in ABOUT_CONTEXTS or name.startswith("filled_")]


def estimate_sentence(found: Calibration) -> str:
    estimate, (low, high) = found.estimate, found.estimate.interval
    return (
        f"Corrected by people's labels, the mean of {found.measure} is {estimate.corrected:.4f} "
        f"(95% interval {low:.4f} to {high:.4f}), where the judge's is {estimate.judge:.4f}."
    )


def _checked(definition: Definition, found: Calibration) -> Definition:
    label = ", ".join([*lasting_caveats(definition), _OUTCOMES[found.better_than_chance]])
    return replace(definition, label=label, checked_against_people=True)


def lasting_caveats(definition: Definition) -> list[str]:
    """List the caveats, such as "proxy", that no check against people changes."""
    settled = ("", UNCHECKED, *_OUTCOMES)
    return [part for part in (definition.label or "").split(", ") if part not in settled]


def before_checks(definitions: Mapping[str, Definition]) -> dict[str, Definition]:
    """Return the definitions without the calibration's outcome, which only a finished run has."""
    return {
        name: replace(own, label=None, checked_against_people=None) if own.judge else own
        for name, own in definitions.items()
    }
