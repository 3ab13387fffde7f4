"""Items as rows of unit length, whose products are the cosines that diversity rests on."""

from typing import Any

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.corpus import Corpus, Labels, Tags

_MOSTLY_DISTINCT = 0.9


def feature_names(corpus: Corpus) -> list[str]:
    """Labels and tags, less labels that tell nothing apart or join nothing: a currency, a URL."""
    described = {n: c for n, c in sorted(corpus.fields.items()) if isinstance(c, Labels | Tags)}
    shared = [
        name
        for name, column in described.items()
        if isinstance(column, Tags)
        or 1 < len(column.names) <= _MOSTLY_DISTINCT * np.count_nonzero(column.codes >= 0)
    ]
    return shared or list(described)


def unit_features(corpus: Corpus, items: Ints) -> Any:
    """A dense array from the vectors if there are any, or else a sparse one from labels and tags.

    An item that nothing describes has a row of zeros.
    """
    if corpus.vectors is not None:
        vectors = corpus.vectors[items].astype(np.float64)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / np.where(norms > 0, norms, 1)
    from scipy.sparse import csr_array, hstack

    parts = []
    for name in feature_names(corpus):
        column = corpus.fields[name].take(items)
        assert isinstance(column, Labels | Tags)
        if isinstance(column, Tags):
            rows = column.rows
        else:
            rows = Ragged(np.arange(len(items) + 1), column.codes).where(column.codes >= 0)
        entries = np.ones(len(rows.codes)), rows.codes, rows.offsets
        parts.append(csr_array(entries, shape=(len(items), max(1, len(column.names)))))
    return with_unit_rows(hstack(parts, format="csr"))


def with_unit_rows(marks: Any) -> Any:
    """A sparse matrix of ones, scaled in place."""
    counts = np.diff(marks.indptr)
    marks.data /= np.sqrt(np.repeat(counts, counts))
    return marks
