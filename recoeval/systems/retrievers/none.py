"""No retriever, for a strategy that is a whole system."""

from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.core.errors import InputError


class Settings(RetrieverSettings):
    def build(self, context: Context) -> Retriever:
        raise InputError(
            "the strategy reads its candidates, but the job has no retriever",
            "retriever=none",
            "choose one, such as retriever=file retriever.path=RUN",
        )
