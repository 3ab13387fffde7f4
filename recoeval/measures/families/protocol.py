"""A protocol's response checks. They can block a response; they cannot show that it is good."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoeval.io.picks import folded, item_named, read_pick
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.case import Run
from recoeval.model.corpus import Corpus

NAMES = REQUIRED = ("checks_passed",)
MEANINGS = {
    "checks_passed": "how the response did on the protocol's automated checks",
}

# Scripts that put no space after a word, so that any of their letters may start or end one.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


@dataclass(frozen=True)
class _Response:
    """A parsed response. `pick` is the id of a candidate, or None where none was picked."""

    pick: str | None
    description: str
    shape_fault: str


def find(name: str, options: MeasureOptions) -> Measure | None:
    if name.lower() not in NAMES:
        return None
    needs = frozenset({"protocol", "corpus"})
    return Measure(NAMES[0], _checks_passed, {"version": 1}, needs, label="not a quality score")


def _checks_passed(scoring: Scoring) -> Values:
    """The share of the response checks that hold."""
    corpus, rubrics, run = scoring.case.corpus, scoring.case.judgments.rubrics, scoring.run
    assert corpus is not None and rubrics is not None
    shares = np.full(len(rubrics), np.nan)
    reasons: dict[str, str] = {}
    for row, rubric in enumerate(rubrics):
        response = _parse_response(corpus, run, row)
        faults = {
            "response-shape": response.shape_fault,
            "bounded-selection": "" if response.pick is not None else "no candidate was picked",
            **{name: "; ".join(_faults(rule, response)) for name, rule in rubric["checks"].items()},
        }
        reasons |= {name: reasons.get(name) or fault for name, fault in faults.items()}
        if row not in run.errors:
            shares[row] = sum(not fault for fault in faults.values()) / len(faults)
    failed = {name: reason for name, reason in reasons.items() if reason}
    return Values(
        shares,
        checks={name: name not in failed for name in reasons},
        details={"check_failures": failed} if failed else {},
    )


def _parse_response(corpus: Corpus, run: Run, row: int) -> _Response:
    """Parse text that is `{"title", "description"}`, or prose with a list headed by the pick."""
    text = (run.texts[row] if run.texts else None) or ""
    listed = run.lists.row(row)[:1].tolist()
    pick = read_pick(text)
    if pick is None:
        item = listed[0] if listed and listed[0] < len(corpus) else None
        description = text.strip()
        parts = {"pick": bool(listed), "description": bool(description)}
        agrees = True
    else:
        item, description = item_named(corpus, pick.title), pick.description
        parts = {'"title"': bool(pick.title), '"description"': bool(description)}
        # A list that starts with another item leaves open which one was picked.
        agrees = not listed or listed[0] == item or (item is None and listed[0] >= len(corpus))
    fault = "" if agrees else "the list starts with another item than the title"
    if missing := " and no ".join(part for part, is_there in parts.items() if not is_there):
        fault = f'the reply has no {missing}; expected {{"title": "...", "description": "..."}}'
    return _Response(None if item is None else corpus.ids[item], description, fault)


def _faults(rule: Mapping[str, Any], response: _Response) -> Iterator[str]:
    """Yield each way in which the response breaks the rule."""
    if "pick_among" in rule:
        if response.pick not in rule["pick_among"]:
            yield "the pick is not a bridge"
        return
    text = " ".join(response.description.split())
    if not text and rule.get("min_characters", 1):
        yield "there is no description"
    elif len(text) < (least := rule.get("min_characters", 1)):
        yield f"needs at least {least:,} characters, has {len(text):,}"
    if len(text) > (most := rule.get("max_characters", len(text))):
        yield f"allows at most {most:,} characters, has {len(text):,}"
    if absent := [phrase for phrase in rule.get("all_of", ()) if not mentions(text, phrase)]:
        yield f"does not mention {_quoted(absent)}"
    if banned := [phrase for phrase in rule.get("none_of", ()) if mentions(text, phrase)]:
        yield f"must not mention {_quoted(banned)}"
    if "any_of" in rule and not any(mentions(text, phrase) for phrase in rule["any_of"]):
        yield f"needs one of {_quoted(rule['any_of'])}"


def _quoted(phrases: Iterable[str]) -> str:
    return ", ".join(f'"{phrase}"' for phrase in phrases)


def mentions(text: str, phrase: str) -> bool:
    """Whether a text holds a word or a phrase as a whole: "same" does not name Sam."""
    text, phrase = f" {folded(text)} ", folded(phrase)
    starts = (found.start() for found in re.finditer(f"(?={re.escape(phrase)})", text))
    return bool(phrase) and any(
        not _one_word(text[start - 1], phrase[0])
        and not _one_word(phrase[-1], text[start + len(phrase)])
        for start in starts
    )


def _one_word(*letters: str) -> bool:
    return all(
        unicodedata.category(letter)[0] in "LMN"
        and not unicodedata.name(letter, "").startswith(_UNSPACED)
        for letter in letters
    )
