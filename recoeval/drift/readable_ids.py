"""A baseline's lists made readable again, on the machine that has the data and the key."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from recoeval.core.corpus import Corpus
from recoeval.drift.baseline import opened_head
from recoeval.drift.redaction import redactor_of
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results


def with_baseline_titles(results: Results, baseline: Baseline, corpus: Corpus | None) -> Results:
    """Adds the items that only the baseline lists. Hashed ones get a title even if it is empty."""
    old, new = opened_head(baseline.head, results).fingerprints, results.report.fingerprints
    redactor = redactor_of(baseline.head, results)
    if old.inputs != new.inputs or old.results == new.results:
        return results
    if corpus is None or (redactor is None and (baseline.head.redaction or corpus.titles is None)):
        return results
    wanted, ids = set(baseline.items.flat), corpus.ids.tolist()
    stored = ids if redactor is None else map(redactor, ids)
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
    if (redactor := redactor_of(baseline.head, results)) is None:
        return None
    own = results.responses

    @cache
    def from_lists() -> dict[str, str]:
        rows = (own.items, own.found, own.missed, own.relevant)
        known = set().union(*(ids.flat for ids in rows if ids is not None))
        return {redactor(identifier): identifier for identifier in known}

    titled = {redactor(identifier): identifier for identifier in results.titles}
    return lambda hashed: titled.get(hashed) or from_lists().get(hashed) or f"{hashed} (hashed)"
