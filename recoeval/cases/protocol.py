"""A controlled protocol: can a system pick one of a few fixed items for several people?"""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from recoeval.io.picks import folded
from recoeval.io.yaml_files import read_model
from recoeval.model.case import (
    Case,
    Constraint,
    Exclusion,
    GroupCap,
    Inclusion,
    Judgments,
    Queries,
    Range,
    Request,
    UserRule,
)
from recoeval.model.components import CaseSettings, ConstraintSettings
from recoeval.model.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.model.errors import InputError, suggest
from recoeval.model.ids import Ids
from recoeval.model.settings import FreeForm, LocalPath, Settings, Text, Texts

logger = logging.getLogger(__name__)

_GUIDE = "docs/protocols.md"
# So that a copy of a case option can be read as a protocol file.
_CONFIG_ONLY = ("defaults", "type")

_QUERY_ID = "pick"
_OWN_FIELDS = ("id", "title", "traits")

_SPECIFIC_CHARACTERS = 120
_ALWAYS_CHECKED = ("response-shape", "bounded-selection")


def _keyed(people: Any) -> Any:
    """Turn a list of people into a map by handle. A repeated name stays, for a check to find."""
    if not isinstance(people, list):
        return people
    keyed: dict[str, Any] = {}
    for position, person in enumerate(people):
        key = _handle(str(person.get("name") or "")) if isinstance(person, dict) else ""
        keyed[key if key and key not in keyed else str(position)] = person
    return keyed


def _false_is_off(rule: Any) -> Any:
    return None if rule is False else rule


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _tidied(phrases: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, phrases))))


def _any_case(word: Any) -> Any:
    return folded(word) if isinstance(word, str) else word


def _one_line(text: str) -> str:
    return " ".join(text.split())


# `warm, charming` means the same as `[warm, charming]`.
Phrases = Annotated[Texts, BeforeValidator(_split), AfterValidator(_tidied)]


class Person(Settings):
    name: Text | None = None
    reference: Text | None = None
    signals: Phrases | None = None
    tone: Phrases | None = None


class Candidate(Settings):
    """An item to pick.

    Its `role`, and the `signals` that the author sees in it for each person, are hidden from
    systems.
    """

    title: Annotated[Text, AfterValidator(_one_line)]
    id: Text | None = None
    description: Text = ""
    traits: Phrases = ()
    fields: FreeForm | None = None
    role: Annotated[Literal["bridge", "valid"], BeforeValidator(_any_case)] = "valid"
    signals: dict[str, Phrases] | None = None

    @property
    def key(self) -> str:
        return (self.id or self.title).strip()


class TextCheck(Settings):
    any_of: Phrases | None = None
    all_of: Phrases | None = None
    none_of: Phrases | None = None
    min_characters: PositiveInt | None = None
    max_characters: PositiveInt | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.rule():
            raise ValueError(f"a check needs one of {', '.join(type(self).model_fields)}")
        return self

    def rule(self) -> dict[str, Any]:
        return {key: value for key, value in self.model_dump(mode="json").items() if value}


class ProtocolDefinition(Settings):
    """A protocol as its author writes it. Any key may be left out, so one can overlay another."""

    version: int | Text | None = None
    """The protocol's own version, which the report shows."""
    prompt: Text | None = None
    """What the system is asked."""
    occasion: Text | None = None
    """The occasion for which the pick is made."""
    people: Annotated[dict[str, Person | None] | None, BeforeValidator(_keyed)] = None
    constraints: tuple[ConstraintSettings, ...] = ()
    candidates: tuple[Candidate, ...] | None = None
    checks: dict[str, Annotated[TextCheck | None, BeforeValidator(_false_is_off)]] | None = None
    questions: Texts | None = None
    """What a reviewer is asked."""
    human_measure: Text | None = None
    """The name of what only a person can judge."""

    def under(self, overlay: "ProtocolDefinition") -> "ProtocolDefinition":
        """Apply an overlay. People and checks merge by key, and any other value is replaced."""
        given = {key: getattr(overlay, key) for key in ProtocolDefinition.model_fields}
        people = dict(self.people or {})
        for key, person in (overlay.people or {}).items():
            if person is not None and (known := people.get(key)) is not None:
                person = known.model_copy(update=person.model_dump(exclude_none=True))
            people[key] = person
        given |= {"people": people, "checks": {**(self.checks or {}), **(overlay.checks or {})}}
        return self.model_copy(update={key: value for key, value in given.items() if value})

    @property
    def present(self) -> dict[str, Person]:
        """The people who were not removed, each with a name."""
        return {
            key: person.model_copy(update={"name": key if person.name is None else person.name})
            for key, person in (self.people or {}).items()
            if person is not None
        }


class ProtocolCaseSettings(CaseSettings, ProtocolDefinition):
    # The constraints are part of the protocol, and one of its own checks reads them.
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys - {"constraints"}
    verbatim: ClassVar[frozenset[str]] = frozenset(
        {"prompt", "occasion", "people", "candidates", "checks", "questions"}
    )

    path: LocalPath | None = None

    def load(self, seed: int) -> Case:
        place = str(self.path or "case")
        protocol = self._protocol(place)
        rules = tuple(rule for entry in protocol.constraints for rule in entry.constraints())
        corpus = _corpus_of(protocol.candidates or (), rules, place)
        faults = _protocol_faults(protocol, corpus, rules)
        rubric = _response_rubric(protocol, place)
        if taken := faults.keys() & rubric["checks"].keys():
            cause = f"{min(taken)} is the name of a check of the protocol itself"
            raise InputError(cause, place, "give your check another name")
        for name, found in faults.items():
            if found:
                logger.warning("The protocol fails its check %s: %s.", name, "; ".join(found))
        return Case(
            _query_of(protocol, rules),
            corpus,
            judgments=Judgments(rubrics=[rubric]),
            request=Request(len(corpus), rules),
            version=protocol.version,
            observations=list(_caveats(protocol)),
            checks={name: not found for name, found in faults.items()},
            human_measure=protocol.human_measure or "fairness",
            review_questions=protocol.questions or (),
        )

    def request(self, data: Case) -> Request:
        return replace(data.request, limit=self.limit or data.request.limit)

    def _protocol(self, place: str) -> ProtocolDefinition:
        protocol: ProtocolDefinition = self
        if self.path is not None:
            protocol = read_model(self.path, ProtocolDefinition, _GUIDE, _CONFIG_ONLY).under(self)
        for key, given in {"people": protocol.present, "candidates": protocol.candidates}.items():
            if not given:
                fix = f"list them, or name a protocol's file in case.path; see {_GUIDE}"
                raise InputError(f"the protocol has no {key}", place, fix)
        return protocol


def _handle(name: str) -> str:
    """Write a name as it stands in a key or in a check's name: `Mary Jo` is `mary-jo`."""
    return re.sub(r"[\s.]+", "-", folded(name)).strip("-")


def _corpus_of(candidates: Sequence[Candidate], rules: Sequence[Constraint], place: str) -> Corpus:
    """Return the candidates as a corpus, without what is hidden from systems."""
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


def _query_of(protocol: ProtocolDefinition, rules: Sequence[Constraint]) -> Queries:
    """Return the one query, which describes the people in words and as a profile."""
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
    return Queries(Ids([_QUERY_ID]), [_in_words(profile, rules)], profiles=[profile])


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
    if isinstance(rule, UserRule):
        cause = "a rule about users needs a user table, which a protocol does not have"
        raise InputError(cause, "constraints", "use include, min or max")
    return f"{rule.field}: at most {rule.max_per_value} of each"


def _protocol_faults(
    protocol: ProtocolDefinition, corpus: Corpus, rules: Sequence[Constraint]
) -> dict[str, list[str]]:
    """Return what breaks each of the four checks of the protocol itself."""
    return {
        "valid-people": list(_invalid_people(protocol)),
        "unique-candidates": list(_repeated(protocol.candidates or ())),
        "candidates-within-constraints": list(_outside(corpus, rules)),
        "bridges-for-everyone": list(_weak_bridges(protocol)),
    }


def _invalid_people(protocol: ProtocolDefinition) -> Iterator[str]:
    seen = set()
    for key, person in protocol.present.items():
        name = _handle(person.name or "")
        if not name:
            yield f"person {key} has no name"
        elif name in seen:
            yield f"two people are named {person.name}"
        if not person.signals:
            yield f"{person.name or key} has no taste signals"
        seen.add(name)


def _repeated(candidates: Sequence[Candidate]) -> Iterator[str]:
    seen: set[str] = set()
    for candidate in candidates:
        names = {folded(candidate.title), folded(candidate.key)}
        if "" in names:
            yield "a candidate has no title"
        elif names & seen:
            yield f"{candidate.title} appears twice, by its title or its id"
        seen |= names


def _outside(corpus: Corpus, rules: Sequence[Constraint]) -> Iterator[str]:
    for rule in rules:
        if rule.field in corpus.field_names:
            for item, name in enumerate(corpus.ids):
                if _breaks(rule, corpus.column(rule.field).value_of(item)):
                    yield f"{name} breaks the constraint on {rule.field}"


def _breaks(rule: Constraint, value: Any) -> bool:
    if isinstance(rule, Range):
        if not isinstance(value, int | float):
            return True
        too_low = rule.min is not None and value < rule.min
        return too_low or (rule.max is not None and value > rule.max)
    if isinstance(rule, Exclusion):
        labels = value if isinstance(value, list) else [] if value is None else [str(value)]
        return not set(map(folded, labels)).isdisjoint(map(folded, rule.exclude))
    if isinstance(rule, Inclusion):
        return not _breaks(Exclusion(rule.field, rule.include), value)
    return isinstance(rule, GroupCap) and rule.max_per_value == 0


def _bridges(protocol: ProtocolDefinition) -> list[Candidate]:
    return [candidate for candidate in protocol.candidates or () if candidate.role == "bridge"]


def _bridge_signals(
    protocol: ProtocolDefinition,
) -> Iterator[tuple[Candidate, str, tuple[str, ...]]]:
    """Yield each bridge with each person's key, and its signals for that person."""
    for bridge in _bridges(protocol):
        listed = {_handle(key): signals for key, signals in (bridge.signals or {}).items()}
        for key, person in protocol.present.items():
            yield (
                bridge,
                key,
                listed.get(_handle(key)) or listed.get(_handle(person.name or ""), ()),
            )


def _weak_bridges(protocol: ProtocolDefinition) -> Iterator[str]:
    if not _bridges(protocol):
        yield "no candidate has `role: bridge`"
    for bridge, key, signals in _bridge_signals(protocol):
        if not signals:
            yield f"the bridge {bridge.title} lists no signals for {key}"


def _caveats(protocol: ProtocolDefinition) -> Iterator[str]:
    people, bridges = protocol.present, _bridges(protocol)
    outdated = set()
    for bridge, key, signals in _bridge_signals(protocol):
        wanted = (*(people[key].signals or ()), *(people[key].tone or ()))
        if signals and set(map(folded, signals)).isdisjoint(map(folded, wanted)):
            outdated.add(bridge.key)
    if outdated:
        yield (
            f"In {len(outdated)} of {len(bridges)} bridges, none of the signals listed for one "
            "person is in that person's profile, so the roles may not hold for these people."
        )
    if len(bridges) == len(protocol.candidates or ()):
        yield "Every candidate is a bridge, so any valid pick passes bridge-selection."


def _response_rubric(protocol: ProtocolDefinition, place: str) -> dict[str, Any]:
    """Return the rules that a response is checked by, beyond its shape and its bounds."""
    people = [((p.name or "").strip(), p.signals or ()) for p in protocol.present.values()]
    checks: dict[str, Any] = {
        "bridge-selection": {"pick_among": sorted(bridge.key for bridge in _bridges(protocol))},
        "participant-names": {"all_of": [name for name, _ in people]},
        **{f"{_handle(name)}-representation": {"any_of": list(words)} for name, words in people},
        "specific-explanation": {"min_characters": _SPECIFIC_CHARACTERS},
    }
    for name, check in (protocol.checks or {}).items():
        if name in _ALWAYS_CHECKED or (name == "bridge-selection" and check is not None):
            raise InputError(
                f"the check {name} cannot be changed", place, "remove it from `checks`"
            )
        if check is not None:
            checks[name] = check.rule()
        elif checks.pop(name, None) is None:
            raise InputError(
                f"there is no check {name} to switch off", place, suggest(name, checks)
            )
    return {"checks": checks}
