"""A frozen set of questions about a fictional island. A language model wrote all of it."""

from dataclasses import replace
from pathlib import Path

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings

# Any edit to the data needs a new version.
VERSION = 1
_DATA = Path(__file__).parent / "text" / "golden"
_ORIGIN = (
    "The documents, questions and answers are fictional and model-written; they show that a "
    "pipeline works, not how it does on real data."
)


class Settings(CaseSettings):
    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        case = read_case(_DATA / "questions.jsonl", _DATA / "corpus.jsonl")
        return replace(case, version=VERSION, observations=(_ORIGIN, *case.observations))
