"""What a reviewer is asked about each response."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StringConstraints, model_validator

from recoeval.core.settings import Settings, Text
from recoeval.formats.text.yaml_models import read_model
from recoeval.records.report import Report

SCALE = (1, 2, 3, 4, 5)
_BUNDLED = Path(__file__).with_name("questionnaires")
_BY_HUMAN_MEASURE = {"listening_preference": "playlist"}
_Words = Annotated[Text, StringConstraints(min_length=1)]


class Question(Settings):
    """A scale from `low` to `high`; without those, yes or no."""

    ask: _Words
    low: _Words | None = None
    high: _Words | None = None

    @model_validator(mode="after")
    def _has_both_ends(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("a scale needs both low and high")
        return self


class Mark(Settings):
    """Put on an item, or on the step from one item to the next."""

    label: _Words
    on: Literal["item", "step"] = "item"


def _from_text(question: Any) -> Any:
    return {"ask": question} if isinstance(question, str) else question


class Questionnaire(Settings):
    questions: tuple[Annotated[Question, BeforeValidator(_from_text)], ...] = ()
    marks: tuple[Mark, ...] = ()
    preference: _Words | None = None


def questionnaire_for(report: Report, path: Path | None) -> Questionnaire:
    """The user's file, or a protocol's own questions, or a bundled set."""
    bundled = _BUNDLED / f"{_BY_HUMAN_MEASURE.get(next(iter(report.human)), 'general')}.yaml"
    asked = report.case.review_questions
    if path is None and report.is_protocol:
        chosen = Questionnaire.model_validate({"questions": list(filter(None, asked))})
    else:
        chosen = read_model(path or bundled, Questionnaire, "docs/review.md")
    # Outside a protocol, a case's one question asks which of two responses is better.
    preference = asked[0] if asked and not report.is_protocol else "Which is better?"
    return chosen.model_copy(update={"preference": chosen.preference or preference})
