"""What each measure, column and status means, for a page to say in place."""

import re
from collections.abc import Iterable, Sequence

from recoeval.measures.registry import counting_measures, measure_meanings
from recoeval.render.blocks import numbers, signed

OWN_MEASURE = "a measure or a rubric of your own"
_MEASURE = re.compile(r"(filled_)?([a-z_\d]+)(?:@(\d+)(w?))?(?: by .*| \(.*\))?")
_TERMS = {
    "baseline": "the earlier results that this run is compared with",
    "reference": "another system that ran on the same queries, as a yardstick",
    "slice": "a group of queries that share a property",
    "n": "the number of queries",
    "change": "this run's value minus the baseline's",
    "gap": "this system's value minus the first one's",
    "interval": "the range of true values that fit these queries",
    "p": "how often noise alone would give such a difference, corrected for the number of tests",
    "win/tie/loss": "the queries that got better, stayed the same and got worse",
    "detectable drop": "the smallest drop that these queries would show four times in five",
    "sd": "the standard deviation among the runs",
    "fold": "one period of a backtest",
    "trial": "one run of the search, with one choice of settings",
    "untuned": "the value with the settings from before the search",
    "p50 latency, ms": "the median time for one query, in milliseconds",
    "regressed": "worse by more than the tolerance, or worse beyond noise",
    "improved": "better by more than the tolerance, or better beyond noise",
    "ok": "moved, but by too little to count as regressed or improved",
    "unchanged": "equal to the baseline",
    "changed": "not exactly the baseline's results, which drift.exact asks for",
    "inconclusive": "the queries do not rule out a drop beyond drift.max_drop",
    "incomparable": "the data or the measure differs from the baseline's",
    "new": "the baseline lacks this measure",
    "not-measured": "this run has no value for it",
    "not-checked": "measured, and not compared with a baseline",
    "no-baseline": "there is no accepted baseline to compare with",
    "baseline-created": "there was no baseline, so this run became the local one",
    "incomplete": "the system or its provider failed on some queries",
    "invariants-violated": "a list broke a hard rule",
    "limit-broken": "a fixed limit under `require` is not met",
    "not eligible": "the item is not in the corpus, was already seen, or breaks a constraint",
    "not retrieved": "the item was not among the retriever's candidates",
    "dropped by a constraint": "a cap or the minimum score kept the item out",
    "ranked too low": "the item was a candidate that did not make the list",
    "wrong abstention": "the system declined a question that has an answer",
    "wrongly answered": "the system answered a question that has no answer",
    "no answer": "the system neither answered nor declined",
    "wrong answer": "the judge rejected the answer, or it shares no word with a reference answer",
    "possibly wrong answer": "the answer differs from every reference answer, perhaps in wording",
}


def measure_meaning(label: str) -> str | None:
    """`label` is a measure's name, with or without its judge and its caveats."""
    if (match := _MEASURE.fullmatch(label)) is None or match[2] not in measure_meanings():
        return None
    is_filled, stem, cutoff, in_words = match.groups()
    top = f"the first {cutoff} {'words' if in_words else 'results'}" if cutoff else "the list"
    filled = ", with a model's grades for unjudged documents" if is_filled else ""
    return measure_meanings()[stem].format(top=top) + filled


def term_meaning(term: str) -> str | None:
    return _TERMS.get("interval" if term.endswith("% interval") else term) or measure_meaning(term)


def meanings(terms: Iterable[str]) -> dict[str, str]:
    return {term: text for term in dict.fromkeys(terms) if (text := term_meaning(term))}


def is_count(measure: str, values: Sequence[float | None]) -> bool:
    known = [abs(value) for value in values if value is not None]
    is_whole = all(value % 1 == 0 for value in known)
    return is_whole and (measure in counting_measures() or max(known, default=0) > 1)


def values_of(measure: str, values: Sequence[float | None]) -> list[str]:
    """As `numbers`, which cannot know that a 0 or a 1 is a count."""
    if not is_count(measure, values):
        return numbers(values)
    return ["n/a" if value is None else f"{value:,.0f}" for value in values]


def change_of(measure: str, before: float | None, after: float | None, by: float | None) -> str:
    return f"{by:+,.0f}" if by and is_count(measure, [before, after]) else signed(by)
