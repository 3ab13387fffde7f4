"""A case that is ready to be run, with its hashes and what systems have fitted on its data."""

from dataclasses import dataclass, field
from functools import cached_property

from recoeval.core.arrays import Ints
from recoeval.core.case import Case
from recoeval.core.context import Memo
from recoeval.evaluation import fingerprints


@dataclass(eq=False)
class LoadedData:
    """What jobs share that differ only in their request."""

    data: Case
    memo: Memo = field(default_factory=Memo)

    @cached_property
    def data_parts(self) -> dict[str, str]:
        return {
            "corpus": fingerprints.corpus_hash(self.data.corpus),
            "split": fingerprints.split_hash(self.data.interactions),
        }


@dataclass(frozen=True, eq=False)
class PreparedCase:
    case: Case
    loaded: LoadedData
    clusters: Ints | None = None

    @property
    def memo(self) -> Memo:
        return self.loaded.memo

    @cached_property
    def digests(self) -> list[str]:
        return fingerprints.query_digests(self.case)

    @cached_property
    def input_parts(self) -> dict[str, str]:
        return self.loaded.data_parts | {
            "queries": fingerprints.columns_hash(self.case, "queries"),
            "request": fingerprints.request_hash(self.case.request),
            "judgments": fingerprints.columns_hash(self.case, "judgments"),
            **(fingerprints.SELF_MATCHES_KEPT if self.case.request.keeps_self_matches else {}),
        }


def prepared_from(case: Case) -> PreparedCase:
    """For a case that was built in memory, with its queries in tie order."""
    return PreparedCase(case, LoadedData(case))
