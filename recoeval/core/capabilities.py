"""Cases, providers and systems offer capabilities; components and measures need them."""

from collections.abc import Iterable

from recoeval.core.case import COLUMNS

FROM_CASE = {
    "corpus": "a corpus of items",
    "text": "documents and queries with text",
    "vectors": "item vectors",
    "item_features": "item vectors, labels or tags",
    "item_similarity": "item vectors, labels, tags or interactions",
    "artists": "an artist column",
    "interactions": "training interactions",
    **dict(column.offers for column in COLUMNS.values() if column.offers),
    "passages": "documents with text, or traces",
    "traces": "recorded traces (case=traces)",
    "playlist": "a playlist request",
    "limit": "a list length (case.limit)",
}
FROM_PROVIDER = {
    "embeddings": "a provider of embeddings",
    "reranking": "a provider that reranks",
    "answering": "a provider that answers questions",
    "chat": "a provider with a chat model",
    "transcription": "a provider that transcribes",
}
FROM_JOB = {
    "candidates": "a retriever",
    "written_text": "a strategy that writes text",
    "judge": "a judge (such as judge=proxy)",
    "llm_judge": "a judge that grades it (such as judge=llm)",
}
CAPABILITIES = FROM_CASE | FROM_PROVIDER | FROM_JOB


def unmet(needs: Iterable[str], offers: Iterable[str]) -> list[str]:
    """What is needed and not offered, in words."""
    return [CAPABILITIES.get(need, repr(need)) for need in sorted(set(needs) - set(offers))]
