"""A protocol as its author writes it. Any key may be left out, so that one can overlay another."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from recoeval.core.components import ConstraintSettings
from recoeval.core.settings import FreeForm, Settings, Text, Texts
from recoeval.formats.documents.picks import folded


def handle(name: str) -> str:
    """A name as it stands in a key or in a check's name: `Mary Jo` is `mary-jo`."""
    return re.sub(r"[\s.]+", "-", folded(name)).strip("-")


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _tidied(phrases: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, phrases))))


def _keyed(people: Any) -> Any:
    """A list becomes a map by handle. A repeated name stays, for the protocol's check to find."""
    if not isinstance(people, list):
        return people
    keyed: dict[str, Any] = {}
    for position, person in enumerate(people):
        key = handle(str(person.get("name") or "")) if isinstance(person, dict) else ""
        keyed[key if key and key not in keyed else str(position)] = person
    return keyed


def _any_case(word: Any) -> Any:
    return folded(word) if isinstance(word, str) else word


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _false_is_off(rule: Any) -> Any:
    return None if rule is False else rule


# `warm, charming` means the same as `[warm, charming]`.
Phrases = Annotated[Texts, BeforeValidator(_split), AfterValidator(_tidied)]


class Person(Settings):
    name: Text | None = None
    reference: Text | None = None
    signals: Phrases | None = None
    tone: Phrases | None = None


class Candidate(Settings):
    """`role` and `signals` (what the author sees in it for each person) are hidden from systems."""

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


class Definition(Settings):
    version: int | Text | None = None
    prompt: Text | None = None
    occasion: Text | None = None
    people: Annotated[dict[str, Person | None] | None, BeforeValidator(_keyed)] = None
    constraints: tuple[ConstraintSettings, ...] = ()
    candidates: tuple[Candidate, ...] | None = None
    checks: dict[str, Annotated[TextCheck | None, BeforeValidator(_false_is_off)]] | None = None
    questions: Texts | None = None
    human_measure: Text | None = None

    def under(self, overlay: "Definition") -> "Definition":
        """People and checks merge by key, as they do in a config; any other value is replaced."""
        given = {key: getattr(overlay, key) for key in Definition.model_fields}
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
