"""The options `case=qa`, `golden_qa`, `beir` and `traces`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from recoeval.model.case import Case, Request
from recoeval.model.components import CaseSettings
from recoeval.model.settings import LocalPath, Text, Texts
from recoeval.model.settings import Settings as Keys

# Any edit to the data needs a new version.
VERSION = 1
_DATA = Path(__file__).with_name("golden")
_ORIGIN = (
    "The documents, questions and answers are fictional and model-written; they show that a "
    "pipeline works, not how it does on real data."
)


# The user's questions over the user's documents.


class QaCaseSettings(CaseSettings):
    path: LocalPath
    corpus: LocalPath | None = None

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        return read_case(self.path, self.corpus)

    def unnamed_columns(self, case: Case) -> set[str]:
        from recoeval.cases.text.questions import SLICED_BY

        return set(SLICED_BY)


# A frozen set of questions about a fictional island. A language model wrote all of it.


class GoldenQaCaseSettings(CaseSettings):
    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        case = read_case(_DATA / "questions.jsonl", _DATA / "corpus.jsonl")
        return replace(case, version=VERSION, observations=(_ORIGIN, *case.observations))


# A folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/<subset>.tsv.


class BeirCaseSettings(CaseSettings):
    path: LocalPath
    subset: Text
    keep_self_matches: bool = False

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.beir import read_beir

        return read_beir(self.path, self.subset, self.keep_self_matches)

    def request(self, data: Case) -> Request:
        return replace(super().request(data), keeps_self_matches=self.keep_self_matches)

    def default_name(self) -> str | None:
        """Each subset has baselines of its own."""
        name = self.path.resolve().name if self.path.name in ("", "..") else self.path.name
        return name if self.subset == "test" else f"{name}-{self.subset}"


# What a running system was asked, retrieved and answered.


class Columns(Keys):
    id: Text | None = None
    question: Text | None = None
    contexts: Text | None = None
    answer: Text | None = None
    reference: Text | None = None
    latency: Text | None = None
    cost: Text | None = None


class TracesCaseSettings(CaseSettings):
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
        """Each day's file has another name, and all of them share one baseline."""
        return None
