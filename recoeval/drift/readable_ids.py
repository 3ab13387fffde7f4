"""A baseline's lists made readable again, on the machine that has the data and the key."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from recoeval.core.corpus import Corpus
from recoeval.drift.redaction import Redactor
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results


def _can_read(baseline: Baseline) -> bool:
    return baseline.head.redaction in (None, Redactor().key_id)


def with_baseline_titles(results: Results, baseline: Baseline, corpus: Corpus | None) -> Results:
    """Adds the items that only the baseline lists. Hashed ones get a title even if it is empty."""
    old, new = baseline.head.fingerprints, results.report.fingerprints
    is_hashed = baseline.head.redaction is not None
    if old.inputs != new.inputs or old.results == new.results:
        return results
    if corpus is None or not _can_read(baseline) or (corpus.titles is None and not is_hashed):
        return results
    wanted, ids = set(baseline.items.flat), corpus.ids.tolist()
    stored = map(Redactor(), ids) if is_hashed else ids
    titles = {}
    for code, identifier in enumerate(stored):
        if identifier in wanted:
            titles[ids[code]] = "" if corpus.titles is None else corpus.titles[code]
            if len(titles) == len(wanted):
                break
    return replace(results, titles={**titles, **results.titles})


def readable_ids(baseline: Baseline, results: Results) -> Callable[[str], str] | None:
    """From a stored id to the real one. None where another key hashed them."""
    if baseline.head.redaction is None:
        return str
    if not _can_read(baseline):
        return None
    own, redactor = results.responses, Redactor()

    @cache
    def from_lists() -> dict[str, str]:
        rows = (own.items, own.found, own.missed, own.relevant)
        known = set().union(*(ids.flat for ids in rows if ids is not None))
        return {redactor(identifier): identifier for identifier in known}

    titled = {redactor(identifier): identifier for identifier in results.titles}
    return lambda hashed: titled.get(hashed) or from_lists().get(hashed) or f"{hashed} (hashed)"
