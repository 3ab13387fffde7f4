"""Texts in the batches in which they are sent. A dry run counts these same batches."""

from collections.abc import Iterator, Sequence

# A token is at least a byte. OpenAI takes 300,000 tokens in one request for embeddings.
_MOST_BYTES = 290_000


def batches(texts: Sequence[str], most_texts: int) -> Iterator[slice]:
    start = size = 0
    for at, text in enumerate(texts):
        length = len(text.encode())
        if at > start and (at - start == most_texts or size + length > _MOST_BYTES):
            yield slice(start, at)
            start, size = at, 0
        size += length
    if texts:
        yield slice(start, len(texts))
