"""A chat model as the judge, with recoeval's own prompts and the user's rubrics."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveInt

from recoeval.core.case import Case
from recoeval.core.components import Judge, ProviderSettings
from recoeval.core.provider import Provider
from recoeval.core.settings import LocalPath
from recoeval.measures.contexts import ABOUT_CONTEXTS, is_answerable
from recoeval.measures.grading.own_model import ServedJudgeSettings
from recoeval.measures.grading.prompts import VERSION
from recoeval.measures.grading.rubrics import Rubric, read_rubric

_Paths = Annotated[
    tuple[LocalPath, ...],
    BeforeValidator(lambda v: () if v is None else v if isinstance(v, list | tuple) else [v]),
]


class Settings(ServedJudgeSettings):
    aspects = frozenset({"faithfulness", "correctness", "answer_relevancy", *ABOUT_CONTEXTS})

    rubric: _Paths = ()
    fill: bool = False
    fill_depth: PositiveInt = 10

    def rubrics(self) -> list[Rubric]:
        return [read_rubric(path) for path in self.rubric]

    def build(self, provider: Provider) -> Judge:
        from recoeval.measures.grading.llm_judge import LlmJudge

        return LlmJudge(provider, self.rubrics())

    def planned_calls(self, case: Case, aspects: list[str]) -> dict[str, int]:
        longest = case.request.limit or len(case.item_ids)
        filled = [name for name in aspects if name.startswith("filled_")]
        each = len(set(aspects) - ABOUT_CONTEXTS - set(filled))
        each += longest * bool(ABOUT_CONTEXTS & set(aspects))
        each += min(longest, self.fill_depth) * bool(filled)
        questions = sum(is_answerable(case, row) for row in range(len(case.queries)))
        return {"chat": each * questions} if each else {}

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        """A token limit can fail a grade but not change it, so it is left out."""
        model = self.model_identity(provider)
        deciding = {k: v for k, v in model.items() if k in ("model", "temperature", "options")}
        return {"type": self.type, "version": VERSION, **deciding}
