"""Every eligible item. It says so instead of listing them."""

from typing import ClassVar

from pydantic import field_validator

from recoeval.core.arrays import Ragged
from recoeval.core.case import Queries
from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.core.run import Run


class Everything:
    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return Run(Ragged.empty(len(queries)), all_eligible=True)


class Settings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"corpus"})
    ranks: ClassVar[bool] = False

    @field_validator("depth")
    @classmethod
    def _has_no_depth(cls, depth: int | None) -> None:
        if depth is not None:
            raise ValueError("retriever=full offers every eligible item, so it has no depth")

    def build(self, context: Context) -> Retriever:
        return Everything()
