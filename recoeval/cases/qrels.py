"""A case of relevance judgments alone, such as TREC qrels. It has no corpus."""

from dataclasses import replace
from typing import Any

from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.components import CaseSettings
from recoeval.core.settings import LocalPath


def case_from(source: Any, relevant_from: float = 1.0) -> Case:
    """`source` is a path, a dict, a list of records or a data frame."""
    from recoeval.formats.runs.judgments import read_judgments

    judged = read_judgments(source)
    return Case(
        Queries(judged.queries), judgments=Judgments(judged.grades, judged.items, relevant_from)
    )


class Settings(CaseSettings):
    path: LocalPath
    relevant_from: float
    queries: LocalPath | None = None

    def load(self, seed: int) -> Case:
        from recoeval.formats.runs.topics import read_topics

        case = case_from(self.path, self.relevant_from)
        if self.queries is None:
            return case
        texts, observations = read_topics(self.queries, case.queries.ids)
        return replace(case, queries=Queries(case.queries.ids, texts), observations=observations)
