"""A protocol's response checks. They can block a response; they cannot show that it is good."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoeval.core.corpus import Corpus
from recoeval.core.picks import item_named, read_pick
from recoeval.core.run import Run
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.measures.whole_words import mentions

NAMES = REQUIRED = ("checks_passed",)


@dataclass(frozen=True)
class _Response:
    """`pick` is the id of a candidate, or None where none was picked."""

    pick: str | None
    description: str
    has_shape: bool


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
    checks: dict[str, bool] = {}
    for row, rubric in enumerate(rubrics):
        response = _read(corpus, run, row)
        held = {
            "response-shape": response.has_shape,
            "bounded-selection": response.pick is not None,
            **{name: _holds(rule, response) for name, rule in rubric["checks"].items()},
        }
        checks |= {name: holds and checks.get(name, True) for name, holds in held.items()}
        if row not in run.errors:
            shares[row] = sum(held.values()) / len(held)
    return Values(shares, checks=checks)


def _read(corpus: Corpus, run: Run, row: int) -> _Response:
    """Text that is `{"title", "description"}`, or a list headed by the pick, with prose."""
    text = (run.texts[row] if run.texts else None) or ""
    listed = run.lists.row(row)[:1].tolist()
    pick = read_pick(text)
    if pick is None:
        item = listed[0] if listed and listed[0] < len(corpus) else None
        description, has_shape = text.strip(), bool(listed and text.strip())
    else:
        item, description = item_named(corpus, pick.title), pick.description
        # A list that starts with another item leaves open which one was picked.
        agrees = not listed or listed[0] == item or (item is None and listed[0] >= len(corpus))
        has_shape = bool(pick.title and description) and agrees
    return _Response(None if item is None else corpus.ids[item], description, has_shape)


def _holds(rule: Mapping[str, Any], response: _Response) -> bool:
    if "pick_among" in rule:
        return response.pick in rule["pick_among"]
    text = " ".join(response.description.split())
    return (
        rule.get("min_characters", 1) <= len(text) <= rule.get("max_characters", len(text))
        and all(mentions(text, phrase) for phrase in rule.get("all_of", ()))
        and not any(mentions(text, phrase) for phrase in rule.get("none_of", ()))
        and ("any_of" not in rule or any(mentions(text, phrase) for phrase in rule["any_of"]))
    )
