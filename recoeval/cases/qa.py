"""The user's questions over the user's documents."""

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.settings import LocalPath


class Settings(CaseSettings):
    path: LocalPath
    corpus: LocalPath | None = None

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.assembly import read_case

        return read_case(self.path, self.corpus)

    def unnamed_columns(self, case: Case) -> set[str]:
        from recoeval.cases.text.questions import SLICED_BY

        return set(SLICED_BY)
