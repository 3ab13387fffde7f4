"""The Ragas library as a judge."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from recoeval.core.case import Case
from recoeval.core.components import Judge, ProviderSettings
from recoeval.core.errors import InputError, missing_extra
from recoeval.core.provider import Provider
from recoeval.measures.contexts import is_answerable
from recoeval.measures.grading.own_model import ServedJudgeSettings

_VERSION = 1


def _ragas_version() -> str:
    """Imported when a job is planned, so that a broken install is found before money is spent."""
    import os

    os.environ["RAGAS_DO_NOT_TRACK"] = "true"
    try:
        import ragas.metrics.collections
    except ImportError as error:
        absent = missing_extra("judge=ragas", "ragas")
        if error.name == "ragas":
            raise absent from None
        raise InputError(f"Ragas does not import: {error}", fix=absent.fix) from None
    return str(ragas.__version__)


class Settings(ServedJudgeSettings):
    def build(self, provider: Provider) -> Judge:
        _ragas_version()
        from recoeval.measures.ragas_judge import RagasJudge

        return RagasJudge(provider)

    def planned_calls(self, case: Case, aspects: list[str]) -> dict[str, int]:
        each = {
            "faithfulness": {"chat": 2},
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
