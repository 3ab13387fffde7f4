"""The options of the judges that ask a model, and `judge=none`."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeFloat, PositiveInt

from recoeval.measures.contexts import (
    ABOUT_CONTEXTS,
    ABOUT_REFUSALS,
    MOST_CITED_SETS,
    is_answerable,
)
from recoeval.measures.judges.llm import VERSION, LlmJudge, Rubric, read_rubric
from recoeval.model.case import Case
from recoeval.model.components import Judge, JudgeSettings, ProviderSettings
from recoeval.model.errors import InputError, missing_extra
from recoeval.model.hashing import hash_path
from recoeval.model.provider import BaseUrl, ChatOptions, KeyVariable, Prices, Provider
from recoeval.model.settings import LocalPath, Text

_Paths = Annotated[
    tuple[LocalPath, ...],
    BeforeValidator(lambda v: () if v is None else v if isinstance(v, list | tuple) else [v]),
]

_VERSION = 1

_KEYS = (
    *("model", "base_url", "api_key_env", "prices"),
    *("embedding_model", "temperature", "max_tokens", "options"),
)


class NoneJudgeSettings(JudgeSettings):
    def build(self, provider: Provider) -> None:
        return None


class ServedJudgeSettings(JudgeSettings):
    """The keys of a judge that asks a served model. Each one that is unset is the provider's."""

    needs = frozenset({"chat"})

    model: Text | None = None
    """By default it is the provider's."""
    base_url: BaseUrl | None = None
    """By default it is the provider's."""
    api_key_env: KeyVariable | None = None
    """By default it is the provider's."""
    prices: Prices | None = None
    """By default it is the provider's."""
    embedding_model: Text | None = None
    """By default it is the provider's."""
    temperature: NonNegativeFloat | None = None
    """By default it is the provider's."""
    max_tokens: PositiveInt | None = None
    """By default it is the provider's."""
    options: ChatOptions | None = None
    """By default it is the provider's."""

    def own_model(self) -> Mapping[str, Any]:
        values = {name: getattr(self, name) for name in _KEYS}
        return {name: value for name, value in values.items() if value not in (None, {})}

    def title(self, provider: ProviderSettings) -> str:
        return f"{self.type} {self.model_identity(provider).get('model', '')}".strip()


class LlmJudgeSettings(ServedJudgeSettings):
    """A chat model as the judge, with recoeval's own prompts and the user's rubrics."""

    aspects = frozenset({"faithfulness", "correctness", "answer_relevancy", *ABOUT_CONTEXTS})

    rubric: _Paths = ()
    fill: bool = False
    fill_depth: PositiveInt = 10
    """How many places of each list `fill` grades."""

    def rubrics(self) -> list[Rubric]:
        return [read_rubric(path) for path in self.rubric]

    def build(self, provider: Provider) -> Judge:
        return LlmJudge(provider, self.rubrics())

    def planned_calls(self, case: Case, aspects: list[str]) -> dict[str, int]:
        longest = case.request.limit or len(case.item_ids)
        filled = [name for name in aspects if name.startswith("filled_")]
        each = len(set(aspects) - ABOUT_CONTEXTS - ABOUT_REFUSALS - {"citation_support", *filled})
        each += MOST_CITED_SETS * ("citation_support" in aspects)
        each += longest * bool(ABOUT_CONTEXTS & set(aspects))
        each += min(longest, self.fill_depth) * bool(filled)
        questions = sum(is_answerable(case, row) for row in range(len(case.queries)))
        calls = each * questions + len(case.queries) * bool(ABOUT_REFUSALS & set(aspects))
        return {"chat": calls} if calls else {}

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        """Describe what decides a grade. A token limit can only fail one, so it is left out."""
        model = self.model_identity(provider)
        deciding = {k: v for k, v in model.items() if k in ("model", "temperature", "options")}
        return {"type": self.type, "version": VERSION, **deciding}


class NliJudgeSettings(JudgeSettings):
    """Faithfulness from a local entailment model. It needs no key and costs nothing."""

    aspects = frozenset({"faithfulness"})

    model: Text

    def local_model(self) -> str:
        return self.model

    def build(self, provider: Provider) -> Judge:
        from recoeval.measures.judges.entailment import EntailmentJudge

        return EntailmentJudge(provider)

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        folder = self._folder()
        model = hash_path(folder) if folder else self.model
        return {"type": self.type, "version": _VERSION, "model": model}

    def title(self, provider: ProviderSettings) -> str:
        return f"{self.type} {Path(self.model).name}"

    def _folder(self) -> Path | None:
        path = Path(self.model).expanduser() if self.model.startswith("~/") else Path(self.model)
        return path if path.is_dir() else None


class RagasJudgeSettings(ServedJudgeSettings):
    """The Ragas library as the judge."""

    def build(self, provider: Provider) -> Judge:
        _ragas_version()
        from recoeval.measures.judges.ragas import RagasJudge

        return RagasJudge(provider)

    def planned_calls(self, case: Case, aspects: list[str]) -> dict[str, int]:
        each = {
            "faithfulness": {"chat": 2},
            "citation_support": {"chat": 2 * MOST_CITED_SETS},
            "answer_relevancy": {"chat": 1, "embeddings": 2},
            "context_precision": {"chat": case.request.limit or len(case.item_ids)},
        }
        calls = sum((Counter(each[aspect]) for aspect in aspects), Counter[str]())
        questions = sum(is_answerable(case, row) for row in range(len(case.queries)))
        return {service: count * questions for service, count in calls.items()}

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        # A dry run calls no judge, so it can be planned where Ragas is not installed.
        library = None if provider.type == "dry" else _ragas_version()
        return {**super().describe(provider), "version": _VERSION, "ragas": library}


def _ragas_version() -> str:
    """Import Ragas and return its version. Planning does so, to fail before money is spent."""
    os.environ["RAGAS_DO_NOT_TRACK"] = "true"
    try:
        import ragas.metrics.collections
    except ImportError as error:
        absent = missing_extra("judge=ragas", "ragas")
        if error.name == "ragas":
            raise absent from None
        raise InputError(f"Ragas does not import: {error}", fix=absent.fix) from None
    return str(ragas.__version__)
