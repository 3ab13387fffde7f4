"""Settings that the text retrievers share."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from recoeval.core.components import RetrieverSettings


class ChunkedSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text"})

    chunk_size: PositiveInt | None = None
    chunk_overlap: NonNegativeInt
    chunks_per_document: PositiveInt = 1

    @model_validator(mode="after")
    def _chunks_advance(self) -> Self:
        if self.chunk_size is not None and self.chunk_overlap >= self.chunk_size:
            raise ValueError("chunk_overlap must be less than chunk_size")
        return self


class LexicalSettings(ChunkedSettings):
    k1: NonNegativeFloat
    b: Annotated[float, Field(ge=0, le=1)]
