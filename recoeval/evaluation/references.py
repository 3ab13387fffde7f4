"""The system under test against each reference system, on the same queries."""

from collections.abc import Mapping

from recoeval.evaluation.comparison import Side, compare_sides, signs_of
from recoeval.evaluation.design import Design
from recoeval.evaluation.report import definitions
from recoeval.evaluation.results import SYSTEM, Json, Questions
from recoeval.evaluation.scoring import SystemResult


def compare_with_references(
    scored: Mapping[str, SystemResult], design: Design, questions: Questions, alpha: float
) -> tuple[dict[str, Json], list[str]]:
    """Comparisons by name, with the reference as `before`, and observations about them."""
    ranking = [measure for measure in design.measures if measure.gated]
    names = [measure.name for measure in ranking]
    signs = {name: sign for name, sign in signs_of(definitions(design)).items() if name in names}
    headline = next((measure.name for measure in ranking if "judgments" in measure.needs), None)
    comparisons, observations = {}, []
    for name, reference in scored.items():
        if name == SYSTEM:
            continue
        comparison = compare_sides(
            _side(reference), _side(scored[SYSTEM]), questions, signs, names, alpha
        )
        comparisons[name] = comparison
        observations += [
            f"Reference {name}: {text}"
            for text in reference.observations
            if text not in scored[SYSTEM].observations
        ]
        entry = comparison["measures"].get(headline, {})
        if entry.get("p_better", 0) > alpha:
            is_ahead = entry["difference"] * signs[str(headline)] > 0
            observations.append(
                f"The system does not beat {name} on {headline}: {entry['after']:.4f} against "
                f"{entry['before']:.4f}{', a lead that noise could explain' if is_ahead else ''}."
            )
    return comparisons, observations


def _side(scored: SystemResult) -> Side:
    return Side(scored.block["measures"], scored.responses.values, scored.responses.items)
