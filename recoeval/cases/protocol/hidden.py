"""What no system sees: the checks of the protocol itself, and the rubric for a response."""

from collections.abc import Iterator, Sequence
from typing import Any

from recoeval.cases.protocol.definition import Candidate, Definition, handle
from recoeval.core.corpus import Corpus
from recoeval.core.errors import InputError, suggest
from recoeval.core.request import Constraint, Exclusion, GroupCap, Inclusion, Range
from recoeval.formats.documents.picks import folded

_SPECIFIC_CHARACTERS = 120
_ALWAYS_CHECKED = ("response-shape", "bounded-selection")


def faults(
    protocol: Definition, corpus: Corpus, rules: Sequence[Constraint]
) -> dict[str, list[str]]:
    """For each of the four protocol checks, what breaks it."""
    return {
        "valid-people": list(_invalid_people(protocol)),
        "unique-candidates": list(_repeated(protocol.candidates or ())),
        "candidates-within-constraints": list(_outside(corpus, rules)),
        "bridges-for-everyone": list(_weak_bridges(protocol)),
    }


def _invalid_people(protocol: Definition) -> Iterator[str]:
    seen = set()
    for key, person in protocol.present.items():
        name = handle(person.name or "")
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


def _bridges(protocol: Definition) -> list[Candidate]:
    return [candidate for candidate in protocol.candidates or () if candidate.role == "bridge"]


def _bridge_signals(protocol: Definition) -> Iterator[tuple[Candidate, str, tuple[str, ...]]]:
    """Each bridge with each person's key, and what the author says it holds for that person."""
    for bridge in _bridges(protocol):
        listed = {handle(key): signals for key, signals in (bridge.signals or {}).items()}
        for key, person in protocol.present.items():
            yield bridge, key, listed.get(handle(key)) or listed.get(handle(person.name or ""), ())


def _weak_bridges(protocol: Definition) -> Iterator[str]:
    if not _bridges(protocol):
        yield "no candidate has `role: bridge`"
    for bridge, key, signals in _bridge_signals(protocol):
        if not signals:
            yield f"the bridge {bridge.title} lists no signals for {key}"


def caveats(protocol: Definition) -> Iterator[str]:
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


def rubric(protocol: Definition, place: str) -> dict[str, Any]:
    """The response checks beyond its shape and its bounds, each as a rule."""
    people = [((p.name or "").strip(), p.signals or ()) for p in protocol.present.values()]
    checks: dict[str, Any] = {
        "bridge-selection": {"pick_among": sorted(bridge.key for bridge in _bridges(protocol))},
        "participant-names": {"all_of": [name for name, _ in people]},
        **{f"{handle(name)}-representation": {"any_of": list(words)} for name, words in people},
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
