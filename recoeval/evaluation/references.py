"""The system under test against each reference system, on the same queries."""

from collections.abc import Mapping

from recoeval.core.progress import stage
from recoeval.evaluation.comparison import Side, compare_sides
from recoeval.evaluation.design import Design
from recoeval.evaluation.scoring import SystemResult
from recoeval.evaluation.unjudged import about_lead, moved_by_holes
from recoeval.records.comparison import Comparison
from recoeval.records.report import SYSTEM
from recoeval.records.results import Questions


@stage("comparing with the references")
def compare_with_references(
    scored: Mapping[str, SystemResult], design: Design, questions: Questions, alpha: float
) -> tuple[dict[str, Comparison], list[str]]:
    """Comparisons by name, with the reference as `before`, and observations about them."""
    ranking = [measure for measure in design.measures if measure.gated]
    signs = {measure.name: design.definitions[measure.name].sign for measure in ranking}
    headline = next((measure.name for measure in ranking if "judgments" in measure.needs), "")
    comparisons, observations = {}, []
    for name, reference in scored.items():
        if name == SYSTEM:
            continue
        comparison = compare_sides(
            _side(reference), _side(scored[SYSTEM]), questions, signs, list(signs), alpha
        )
        comparisons[name] = comparison
        observations += [
            f"Reference {name}: {text}"
            for text in reference.observations
            if text not in scored[SYSTEM].observations
        ]
        change = comparison.measures.get(headline)
        if change is None or change.queries is None:
            continue
        dialect = next(m.definition.get("dialect", "") for m in ranking if m.name == headline)
        measure = moved_by_holes(headline, design.definitions[headline], dialect)
        lists = {name: reference.responses.items, "this system": scored[SYSTEM].responses.items}
        observations += filter(None, [about_lead(measure, questions, lists, change.difference)])
        is_ahead = change.gain(signs[headline]) > 0
        if not is_ahead if change.p_better is None else change.p_better > alpha:
            observations.append(
                f"The system does not beat {name} on {headline}: {change.after:.4f} against "
                f"{change.before:.4f}{', a lead that noise could explain' if is_ahead else ''}."
            )
    return comparisons, observations


def _side(scored: SystemResult) -> Side:
    own = scored.responses
    # The report gives the first of several repeats, and so does its comparison.
    is_reseeded = scored.report.repeats is not None and scored.report.repeats.seeds
    return Side(
        scored.report.measures, own.values, own.items, own.replicates if is_reseeded else {}
    )
