"""What a system is told: the candidates as a corpus, and the people as a query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recoeval.cases.protocol.definition import Candidate, Definition
from recoeval.core.case import Queries
from recoeval.core.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.request import Constraint, Exclusion, Inclusion, Range, UserMatch

QUERY_ID = "pick"
_OWN_FIELDS = ("id", "title", "traits")


def corpus_of(candidates: Sequence[Candidate], rules: Sequence[Constraint], place: str) -> Corpus:
    distinct = list({candidate.key: candidate for candidate in reversed(candidates)}.values())
    rows = [candidate.fields or {} for candidate in distinct]
    fields: dict[str, Field] = {"traits": Tags.of([candidate.traits for candidate in distinct])}
    for name in sorted({name for row in rows for name in row}):
        if name in _OWN_FIELDS:
            raise InputError(f"a field cannot be named {name!r}", place, "put it beside `fields`")
        excluded = [
            label
            for rule in rules
            if isinstance(rule, Exclusion | Inclusion) and rule.field == name
            for label in (rule.exclude if isinstance(rule, Exclusion) else rule.include)
        ]
        fields[name] = _column(name, [row.get(name) for row in rows], excluded, place)
    return Corpus(
        Ids(candidate.key for candidate in distinct),
        [candidate.title for candidate in distinct],
        [candidate.description.strip() for candidate in distinct],
        fields,
    ).sorted()


def _column(name: str, values: list[Any], excluded: list[str], place: str) -> Field:
    if all(value is None or type(value) in (int, float) for value in values):
        return Numbers(np.array(values, dtype=np.float64))
    if excluded:
        # `genres: action, horror` must not slip past an exclusion of horror.
        values = [v.split(",") if isinstance(v, str) and v not in excluded else v for v in values]
    rows = [value if isinstance(value, list) else [value] for value in values]
    if any(isinstance(entry, list | dict) for row in rows for entry in row):
        fix = "give it a number, a text or a list of texts"
        raise InputError(f"the field {name!r} holds nested data", place, fix)
    labels = [[_label(entry) for entry in row if entry not in (None, "")] for row in rows]
    # In a sound protocol no candidate has an excluded label, which is then no sign of a typo.
    known = np.arange(len(values))
    if any(isinstance(value, list) for value in values):
        return Tags.of([*labels, excluded]).take(known)
    return Labels.of([*(row[0] if row else None for row in labels), *excluded]).take(known)


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def query_of(protocol: Definition, rules: Sequence[Constraint]) -> Queries:
    profile = {
        "prompt": (protocol.prompt or "").strip(),
        "occasion": (protocol.occasion or "").strip(),
        "people": [
            {
                "name": (person.name or "").strip(),
                "reference": person.reference,
                "signals": list(person.signals or ()),
                "tone": list(person.tone or ()),
            }
            for person in protocol.present.values()
        ],
    }
    return Queries(Ids([QUERY_ID]), [_in_words(profile, rules)], profiles=[profile])


def _in_words(profile: dict[str, Any], rules: Sequence[Constraint]) -> str:
    parts = [profile["prompt"], profile["occasion"] and f"Occasion: {profile['occasion']}"]
    for person in profile["people"]:
        facts = {
            "Reference": person["reference"],
            "Taste signals": ", ".join(person["signals"]),
            "Tone wanted": ", ".join(person["tone"]),
        }
        lines = [f"- {label}: {fact}" for label, fact in facts.items() if fact]
        parts.append("\n".join([person["name"], *lines]))
    if rules:
        parts.append("\n".join(["Shared constraints", *(f"- {_rule(rule)}" for rule in rules)]))
    return "\n\n".join(filter(None, parts))


def _rule(rule: Constraint) -> str:
    if isinstance(rule, Range):
        ends = {"at least": rule.min, "at most": rule.max}
        bounds = [f"{words} {end:.12g}" for words, end in ends.items() if end is not None]
        return f"{rule.field}: {' and '.join(bounds)}"
    if isinstance(rule, Exclusion):
        return f"{rule.field}: no {', no '.join(rule.exclude)}"
    if isinstance(rule, Inclusion):
        return f"{rule.field}: only {' or '.join(rule.include)}"
    if isinstance(rule, UserMatch):
        cause = "match_user needs a user table, which a protocol does not have"
        raise InputError(cause, "constraints", "list the values with include")
    return f"{rule.field}: at most {rule.max_per_value} of each"
