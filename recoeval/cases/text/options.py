"""The options `case=qa`, `golden_qa`, `beir` and `traces`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from recoeval.cases.qrels import JudgmentColumns
from recoeval.model.case import Case, Request
from recoeval.model.components import CaseSettings, GradedCaseSettings
from recoeval.model.settings import LocalPath, Settings, Text, Texts

# Any edit to the data needs a new version.
VERSION = 1
_DATA = Path(__file__).with_name("golden")
_ORIGIN = (
    "The documents, questions and answers are fictional and model-written; they show that a "
    "pipeline works, not how it does on real data."
)


def _relevant_from(least: float, case: Case) -> Case:
    return replace(case, judgments=replace(case.judgments, relevant_from=least))


class CorpusColumns(Settings):
    corpus_id: Text | None = None
    corpus_title: Text | None = None
    corpus_text: Text | None = None


class QaColumns(CorpusColumns):
    id: Text | None = None
    question: Text | None = None
    history: Text | None = None
    relevant: Text | None = None
    source: Text | None = None
    quotes: Text | None = None
    answers: Text | None = None
    expected_output: Text | None = None
    unanswerable: Text | None = None
    answerable: Text | None = None
    reference_contexts: Text | None = None
    reference_context_ids: Text | None = None
    expected_tools: Text | None = None


class BeirColumns(JudgmentColumns, CorpusColumns):
    pass


class QaCaseSettings(GradedCaseSettings):
    """`case=qa`: the user's questions over the user's documents."""

    path: LocalPath
    corpus: LocalPath | None = None
    columns: QaColumns = QaColumns()
    grades: dict[Text, float | None] | None = None
    fields: Texts = ()

    def passing(self, fields: Iterable[str]) -> Self:
        columns = ((rule.match_user, rule.min_user, rule.max_user) for rule in self.constraints)
        ruled = (name for own in columns for name in own if name)
        named = tuple(dict.fromkeys([*self.fields, *ruled, *fields]))
        return self if named == self.fields else self.model_copy(update={"fields": named})

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        case = read_case(
            self.path, self.corpus, self.columns.model_dump(), self.grades, self.fields
        )
        return _relevant_from(self.relevant_from, case)

    def unnamed_columns(self, case: Case) -> set[str]:
        from recoeval.cases.text.questions import SLICED_BY

        return super().unnamed_columns(case) | set(SLICED_BY)


class GoldenQaCaseSettings(CaseSettings):
    """`case=golden_qa`: frozen questions about a fictional island, all model-written."""

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        case = read_case(_DATA / "questions.jsonl", _DATA / "corpus.jsonl")
        return replace(case, version=VERSION, observations=(_ORIGIN, *case.observations))


class BeirCaseSettings(GradedCaseSettings):
    """`case=beir`: a folder with corpus.jsonl, queries.jsonl and qrels/<subset>.tsv."""

    path: LocalPath
    subset: Text
    keep_self_matches: bool = False
    columns: BeirColumns = BeirColumns()
    grades: dict[Text, float | None] | None = None

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.beir import read_beir

        case = read_beir(
            self.path, self.subset, self.keep_self_matches, self.columns.model_dump(), self.grades
        )
        return _relevant_from(self.relevant_from, case)

    def request(self, data: Case) -> Request:
        return replace(
            super().request(data), keeps_self_matches=self.keep_self_matches, cuts_long_texts=True
        )

    def default_name(self) -> str | None:
        """Name the case by its folder and subset, so that each subset has its own baselines."""
        name = self.path.resolve().name if self.path.name in ("", "..") else self.path.name
        return name if self.subset == "test" else f"{name}-{self.subset}"


class Columns(Settings):
    id: Text | None = None
    question: Text | None = None
    contexts: Text | None = None
    answer: Text | None = None
    reference: Text | None = None
    latency: Text | None = None
    cost: Text | None = None
    reference_contexts: Text | None = None
    retrieved_context_ids: Text | None = None
    reference_context_ids: Text | None = None
    unanswerable: Text | None = None
    abstained: Text | None = None
    history: Text | None = None
    tool_calls: Text | None = None
    expected_tools: Text | None = None
    tokens: Text | None = None
    feedback: Text | None = None


class TracesCaseSettings(CaseSettings):
    """`case=traces`: what a running system was asked, retrieved and answered."""

    path: LocalPath
    columns: Columns
    slice_by: Texts | None
    latency_unit: Literal["ms", "s"] | None

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.traces import read_traces

        columns = self.columns.model_dump(exclude_none=True)
        return read_traces(self.path, columns, self.slice_by, self.latency_unit)

    def unnamed_columns(self, case: Case) -> set[str]:
        return set(case.query_columns) if self.slice_by is None else set()

    def default_name(self) -> str | None:
        """Take no name from the file, so that each day's file shares one baseline."""
        return None
