"""A case of relevance judgments alone, such as TREC qrels. It has no corpus."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recoeval.model.case import Case, Judgments, Queries, SimilarIds
from recoeval.model.components import GradedCaseSettings
from recoeval.model.settings import LocalPath, Settings, Text


class JudgmentColumns(Settings):
    query: Text | None = None
    item: Text | None = None
    grade: Text | None = None
    queries_id: Text | None = None
    queries_text: Text | None = None


class QrelsCaseSettings(GradedCaseSettings):
    path: LocalPath
    queries: LocalPath | None = None
    columns: JudgmentColumns = JudgmentColumns()
    grades: dict[Text, float | None] | None = None

    def load(self, seed: int) -> Case:
        from recoeval.io.runs.queries import read_topics

        case = case_from(
            self.path, self.relevant_from, self.columns.model_dump(), self.grades, self.similar_ids
        )
        if self.queries is None:
            return case
        texts, columns, observations = read_topics(
            self.queries, case.queries.ids, self.columns.model_dump()
        )
        return replace(
            case,
            queries=Queries(case.queries.ids, texts),
            query_columns=columns,
            observations=[*case.observations, *observations],
        )


def case_from(
    source: Any,
    relevant_from: float = 1.0,
    columns: Mapping[str, str | None] | None = None,
    grades: Mapping[str, float | None] | None = None,
    similar: SimilarIds = None,
) -> Case:
    """Build the case from a path, a dict, a list of records or a data frame."""
    from recoeval.io.runs.judgments import read_judgments

    judged = read_judgments(source, columns, words=grades, similar=similar)
    judgments = Judgments(judged.grades, judged.items, relevant_from, other_ids=judged.other_ids)
    return Case(
        Queries(judged.queries),
        judgments=judgments,
        observations=judged.observations,
        has_graded_words=judged.has_words,
    )
