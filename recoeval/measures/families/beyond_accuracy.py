"""Measures of what a system shows, whether or not it was right. None is gated by default.

The catalogue is the items with a training row, and an item's popularity its number of training
users. Ids outside the corpus are passed over, so that made-up ones cannot pass for novel.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from recoeval.io.tables.schema import name_key
from recoeval.measures.families.item_groups import described_by, least_in_head
from recoeval.measures.measure import Direction, Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats, Ints, Ragged
from recoeval.model.corpus import feature_names, unit_features

_Formula = Callable[[Scoring, Ragged], Values]
_BLOCK_ENTRIES = 1 << 15


def find(name: str, options: MeasureOptions) -> Measure | None:
    match = re.fullmatch(r"([a-z]+)(?:@([1-9]\d{0,6}))?", re.sub(r"[_\- ]", "", name.lower()))
    if match is None or (stem := _CANONICAL.get(match[1])) is None:
        return None
    cutoff = int(match[2]) if match[2] else None
    formula, direction, need = _FORMULAS[stem]
    definition: dict[str, object] = {"version": 1}
    if stem == "intra_list_diversity" and (over := options.diversity_over):
        formula, need = partial(_intra_list_diversity, over=over), "corpus"
        definition["over"] = sorted(set(map(name_key, over)))
    return Measure(
        stem if cutoff is None else f"{stem}@{cutoff}",
        partial(_compute, formula, cutoff),
        definition,
        frozenset({need}),
        direction,
        gated=False,
        cutoff=cutoff,
    )


def _compute(formula: _Formula, cutoff: int | None, scoring: Scoring) -> Values:
    """Apply the formula to the known items up to the cutoff, or else up to the limit."""
    lists = scoring.run.lists.head(cutoff or scoring.case.request.limit)
    is_known = lists.codes < len(scoring.case.item_ids)
    return formula(scoring, lists if is_known.all() else lists.where(is_known))


def _popularity(scoring: Scoring) -> Ints:
    case = scoring.case
    assert case.interactions is not None
    return case.interactions.popularity(len(case.item_ids))


def _exposure(scoring: Scoring, lists: Ragged) -> Ints:
    popularity = scoring.once(_popularity)
    return np.bincount(lists.codes, minlength=len(popularity))[popularity > 0]


def _list_means(lists: Ragged, by_item: Floats, if_empty: float = 0.0) -> Values:
    sums = np.bincount(lists.owners(), by_item[lists.codes], len(lists))
    return Values(np.where(lists.lengths > 0, sums / np.maximum(lists.lengths, 1), if_empty))


def _coverage(scoring: Scoring, lists: Ragged) -> Values:
    """The share of the catalogue that is in some list."""
    return Values(overall=float((_exposure(scoring, lists) > 0).mean()))


def _gini(scoring: Scoring, lists: Ragged) -> Values:
    """sum((2i - n - 1) x_i) / (n sum(x)), over the n items' times listed in ascending order."""
    shown = np.sort(_exposure(scoring, lists)).astype(np.float64)
    weights = 2 * np.arange(len(shown)) + 1 - len(shown)
    total = len(shown) * shown.sum()
    return Values(overall=float((weights * shown).sum() / total) if total else None)


def _novelty(scoring: Scoring, lists: Ragged) -> Values:
    """The mean of -log2(popularity / training users) (Zhou et al., 2010). A new item has 1."""
    assert scoring.case.interactions is not None
    users = scoring.case.interactions.user_count
    return _list_means(lists, np.log2(users / np.maximum(scoring.once(_popularity), 1)))


def _mean_popularity(scoring: Scoring, lists: Ragged) -> Values:
    """The mean popularity of a list. An empty one is not measured, since 0 would be the best."""
    return _list_means(lists, scoring.once(_popularity).astype(np.float64), np.nan)


def _long_tail_share(scoring: Scoring, lists: Ragged) -> Values:
    """The share of a list that is less popular than every item of the catalogue's top fifth."""
    popularity = scoring.once(_popularity)
    return _list_means(lists, (popularity < least_in_head(popularity)).astype(np.float64))


def _intra_list_diversity(scoring: Scoring, lists: Ragged, over: tuple[str, ...] = ()) -> Values:
    """1 - cosine, averaged over a list's pairs of described items (Ziegler et al., 2005)."""
    from scipy.sparse import csr_array

    corpus = described_by(scoring.case.corpus, over) if over else scoring.case.corpus
    assert corpus is not None
    is_listed = np.bincount(lists.codes, minlength=1) > 0
    features = unit_features(corpus, np.flatnonzero(is_listed))
    rows = (np.cumsum(is_listed) - 1)[lists.codes]
    members = csr_array(
        (np.ones(len(rows)), rows, lists.offsets), shape=(len(lists), features.shape[0])
    )
    described = members @ ((features * features).sum(axis=1) > 0).astype(np.float64)
    # The squared length of a sum of unit rows is their number plus the cosines of all pairs.
    step = max(1, _BLOCK_ENTRIES * len(lists) // max(1, len(rows)))
    sums = (members[start : start + step] @ features for start in range(0, len(lists), step))
    cosines = np.concatenate([(block * block).sum(axis=1) for block in sums]) - described
    diversity = 1 - cosines / np.maximum(described * (described - 1), 1)
    return Values(
        np.where(described > 1, diversity, np.where(lists.lengths > 1, np.nan, 0.0)),
        details={"diversity_over": feature_names(corpus) if corpus.vectors is None else ["vector"]},
    )


_FORMULAS: dict[str, tuple[_Formula, Direction, str]] = {
    "coverage": (_coverage, "higher", "interactions"),
    "gini": (_gini, "lower", "interactions"),
    "novelty": (_novelty, "higher", "interactions"),
    "mean_popularity": (_mean_popularity, "lower", "interactions"),
    "long_tail_share": (_long_tail_share, "higher", "interactions"),
    "intra_list_diversity": (_intra_list_diversity, "higher", "item_features"),
}
_SPELLINGS = {
    "coverage": ("catalog_coverage", "catalogue_coverage", "item_coverage"),
    "gini": ("gini_index",),
    "mean_popularity": ("average_popularity", "avg_rec_popularity", "arp", "popularity"),
    "long_tail_share": ("long_tail",),
    "intra_list_diversity": ("ild", "diversity"),
}
_CANONICAL = {
    spelling.replace("_", ""): name
    for name in _FORMULAS
    for spelling in (name, *_SPELLINGS.get(name, ()))
}
NAMES = tuple(form for name in _FORMULAS for form in (name, f"{name}@k"))
MEANINGS = {
    "coverage": "the share of the catalogue that is in some list",
    "gini": "how unevenly the catalogue's items are listed, where 0 is even",
    "novelty": "how rare the listed items are among the training users, in bits",
    "mean_popularity": "the mean number of training users of a listed item",
    "long_tail_share": "the share of a list from outside the catalogue's most popular fifth",
    "intra_list_diversity": "how unlike each other the items of a list are",
}
