"""A folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/<subset>.tsv."""

from dataclasses import replace

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.request import Request
from recoeval.core.settings import LocalPath, Text


class Settings(CaseSettings):
    path: LocalPath
    subset: Text
    keep_self_matches: bool = False

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.beir_folder import read_beir

        return read_beir(self.path, self.subset, self.keep_self_matches)

    def request(self, data: Case) -> Request:
        return replace(super().request(data), keeps_self_matches=self.keep_self_matches)

    def default_name(self) -> str | None:
        """Each subset has baselines of its own."""
        name = self.path.resolve().name if self.path.name in ("", "..") else self.path.name
        return name if self.subset == "test" else f"{name}-{self.subset}"
