"""The one or two systems of a review, and their responses as a reviewer sees them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import orjson

from recoeval.io.picks import folded, read_pick
from recoeval.model.errors import Exit, InputError, RecoevalError, suggest
from recoeval.model.records.report import SYSTEM, Report
from recoeval.model.records.results import ItemDetails, Responses, Results, responses_hash
from recoeval.store.reviews.rounds import ComparisonSystem, Item, Shown

_LONGEST_PASSAGE = 3000

_NAMED_SETTINGS, _LONGEST_VALUE = 3, 40


class PlainResponse(NamedTuple):
    """A response as ids and text."""

    items: list[str]
    text: str | None
    abstained: bool
    citations: list[str]


class BlockedError(RecoevalError):
    exit_code = Exit.FAILED


@dataclass(frozen=True, eq=False)
class ReviewPair:
    """The one or two systems under review.

    `sides` has the system under test, then the comparison system if it has one.
    """

    results: Results
    sides: tuple[Responses, ...]
    titles: dict[str, str]
    details: Mapping[str, ItemDetails]
    comparison_system: ComparisonSystem | None = None

    @classmethod
    def alone(cls, results: Results) -> Self:
        return cls(results, (results.responses,), dict(results.titles), results.details)

    @classmethod
    def by_default(cls, results: Results) -> Self:
        """Pair the system with the first reference that answered differently, or with none.

        A reference that only ranks is not compared with a system that writes answers.
        """
        for name in results.config["references"]:
            if name in results.systems:
                pair = cls.with_reference(results, name)
                if pair.hides_answers and not results.report.is_protocol:
                    continue
                pairs = map(pair.plain, range(len(results.questions.ids)))
                if any(pair and pair[0] != pair[1] for pair in pairs):
                    return pair
        return cls.alone(results)

    @classmethod
    def with_reference(cls, results: Results, name: str) -> Self:
        names = [known for known in results.systems if known != SYSTEM]
        if name not in names:
            fix = suggest(name, names) if names else "name another run's folder"
            raise InputError(
                f"{name!r} is neither a reference system of the run nor a folder", "--against", fix
            )
        block = results.report.references[name]
        return cls._of(results, results, name, name, all(block.checks.values()))

    @classmethod
    def with_run(cls, results: Results, other: Results, name: str) -> Self:
        _require_answers(other.report, name)
        ours, theirs = (side.report.fingerprint_parts.inputs for side in (results, other))
        if differing := [part for part in ours if ours[part] != theirs.get(part)]:
            cause = f"the two runs had different inputs: their {' and '.join(differing)} differ"
            raise InputError(cause, name, "run both on the same case, with the same request")
        return cls._of(
            results, other, SYSTEM, _comparison_name(other, results), other.report.is_sound
        )

    @classmethod
    def _of(cls, results: Results, other: Results, system: str, name: str, is_sound: bool) -> Self:
        responses = other.systems[system]
        digest = responses_hash(results.questions.ids, responses)
        folder = str(other.folder.resolve()) if other.folder and system == SYSTEM else None
        compared = ComparisonSystem(name=name, responses=digest, is_sound=is_sound, folder=folder)
        titles = {**other.titles, **results.titles}
        # Version 0.1.0 stored no details, and the items without any would be that run's.
        is_even = results.report.is_protocol or (results.details and other.details)
        details = {**other.details, **results.details} if is_even else {}
        return cls(results, (results.responses, responses), titles, details, compared)

    @property
    def hides_answers(self) -> bool:
        return writes_answers(self.sides[0]) and "text" not in self._shared

    @cached_property
    def _shared(self) -> set[str]:
        """The parts that every side gives. A part that only one system gives would reveal it."""
        parts = {"text"} if all(map(writes_answers, self.sides)) else set()
        for key in ("passages", "citations"):
            if all(_ever_gives(side, key) for side in self.sides):
                parts.add(key)
        return parts

    def plain(self, row: int) -> list[PlainResponse]:
        """Each side's response, cut to one length. Empty if a side has nothing to show."""
        responses = [self._response(side, row) for side in self.sides]
        length = min(len(items) for items, _ in responses)
        may_show_text = "text" in self._shared
        abstained = [may_show_text and _has_abstained(side, row) for side in self.sides]
        has_text = may_show_text and (any(text for _, text in responses) or any(abstained))
        if not length and not has_text:
            return []
        cites = has_text and "citations" in self._shared
        return [
            PlainResponse(
                items[:length],
                (text or "") if has_text else None,
                did_abstain,
                _citations(side, row) if cites else [],
            )
            for side, (items, text), did_abstain in zip(
                self.sides, responses, abstained, strict=True
            )
        ]

    def shown(self, row: int) -> list[Shown]:
        responses, pooled = self.plain(row), self._passages(row)
        all_read = "passages" in self._shared
        if not all_read and any(i not in pooled for r in responses for i in r.items + r.citations):
            pooled = {}
        cited, read = [response.citations for response in responses], []
        for side, response in zip(self.sides, responses, strict=True):
            # A passage of an item that was cut off would tell which list was longer.
            known = {*response.citations, *(side.items.row(row) if response.items else ())}
            own = _passages_read(side, row) if all_read else []
            read.append([text for name, text in own if name not in known])
        return [
            Shown(
                items=tuple(self.item(i, pooled.get(i)) for i in response.items),
                text=response.text,
                abstained=response.abstained,
                citations=tuple(self.item(i, pooled.get(i)) for i in citations),
                passages=tuple(passages),
            )
            for response, citations, passages in zip(
                responses, _alike(cited), _alike(read), strict=True
            )
        ]

    def item(self, item: str, passage: str | None = None) -> Item:
        details = self.details.get(item, {})
        return Item(
            id=item,
            title=self.titles.get(item) or details.get("title"),
            passage=passage or details.get("description"),
            **{key: details.get(key) for key in ("artist", "facts", "link", "picture", "audio")},
        )

    def candidates(self) -> tuple[Item, ...]:
        """All that a protocol's system could pick from, in an order that favours none."""
        if not self.results.report.is_protocol:
            return ()
        return tuple(sorted(map(self.item, self.details), key=lambda item: item.title or item.id))

    def _response(self, side: Responses, row: int) -> tuple[list[str], str | None]:
        items, text = side.items.row(row), side.texts[row] if side.texts else None
        if not self.results.report.is_protocol:
            return items, text
        pick = read_pick(text or "")
        if pick is None or not pick.title:
            return items[:1], text
        return items[:1] or [self._ids.get(folded(pick.title), pick.title)], pick.description

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {folded(title): item for item, title in self.titles.items()}

    def _passages(self, row: int) -> dict[str, str]:
        """Pool both sides' passages by item, so that an item reads the same on either side."""
        found: dict[str, set[str]] = defaultdict(set)
        for side in self.sides:
            for name, text in _passages_read(side, row):
                if name is not None:
                    found[name].add(text)
        return {name: "\n\n".join(sorted(texts)) for name, texts in found.items()}


def _alike(sides: list[list[str]]) -> list[list[str]]:
    """Give each side the sources of both, where their number would tell the sides apart.

    Cutting the longer list would hide the passage that an answer rests on.
    """
    if len(set(map(len, sides))) == 1:
        return sides
    return [sorted({source for side in sides for source in side})] * len(sides)


def is_blocked(report: Report) -> bool:
    return report.exit_code == Exit.FAILED


def require_sound(report: Report, place: str) -> None:
    if is_blocked(report):
        cause = f"the run's status is {report.status}, which blocks a person's verdict"
        raise BlockedError(cause, place, "fix what its summary names, and run it again")
    _require_answers(report, place)


def _require_answers(report: Report, place: str) -> None:
    if report.is_dry:
        fix = "run it with a provider that answers, such as provider=offline, replay or live"
        raise InputError("a dry run has no responses to review", place, fix)
    if report.status == "incomplete":
        raise InputError("the run is incomplete", place, "review one that answered every query")


def _evidence(side: Responses, row: int) -> Mapping[str, Any]:
    return (side.evidence[row] if side.evidence else None) or {}


def _ever_gives(side: Responses, key: str) -> bool:
    return any(own and own.get(key) for own in side.evidence or ())


def writes_answers(side: Responses) -> bool:
    return any(text is not None for text in side.texts or ()) or _ever_gives(side, "abstained")


def _has_abstained(side: Responses, row: int) -> bool:
    if isinstance(declared := _evidence(side, row).get("abstained"), bool):
        return declared
    text = side.texts[row] if side.texts else None
    return text is not None and not text.strip()


def _entries(side: Responses, row: int, key: str) -> list[Any]:
    given = _evidence(side, row).get(key)
    return given if isinstance(given, list) else [] if given is None else [given]


def _id_of(entry: Any) -> str | None:
    name = entry.get("id") if isinstance(entry, Mapping) else entry
    return str(name) if type(name) in (str, int) else None


def _citations(side: Responses, row: int) -> list[str]:
    named = map(_id_of, _entries(side, row, "citations"))
    return list(dict.fromkeys(name for name in named if name is not None))


def _passages_read(side: Responses, row: int) -> list[tuple[str | None, str]]:
    """Return the passages that a system read, each with its document's id if it gave one."""
    ids = {*side.items.row(row), *_citations(side, row)}
    found: list[tuple[str | None, str]] = []
    for entry in _entries(side, row, "passages"):
        if isinstance(entry, Mapping) and isinstance(text := entry.get("text"), str):
            found.append((_id_of(entry), text))
        elif isinstance(entry, str) and entry not in ids:
            found.append((None, entry))
    return [
        (name, text[:_LONGEST_PASSAGE] + "\u2026" * (len(text) > _LONGEST_PASSAGE))
        for name, text in found
        if text.strip()
    ]


def _comparison_name(other: Results, own: Results) -> str:
    """Name another run's system by what it is and how it differs from the one under review."""
    name = other.report.system.name
    if differing := _differing_settings(other.config, own.config):
        more = " and other settings" * (len(differing) > _NAMED_SETTINGS)
        return f"{name} with {', '.join(differing[:_NAMED_SETTINGS])}{more}"
    if name != own.report.system.name:
        return name
    made = other.provenance
    if made.git_commit and made.git_commit != own.provenance.git_commit:
        return f"{name} at commit {made.git_commit[:7]}"
    return f"{name} as run at {made.generated_at}"


def _differing_settings(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> list[str]:
    """List the settings that differ in parts of the same type. The name tells the others."""
    differing = []
    for group in ("retriever", "strategy", "provider"):
        one, other = theirs[group], ours[group]
        if one.get("type") == other.get("type"):
            keys = sorted(key for key in {*one, *other} if one.get(key) != other.get(key))
            differing += [_setting(f"{group}.{key}", one.get(key)) for key in keys]
        elif group == "provider":
            differing.append(_setting(group, one.get("type")))
    return differing + [_setting("seed", theirs["seed"])] * (theirs["seed"] != ours["seed"])


def _setting(key: str, value: Any) -> str:
    # These may hold an address with a password, or headers, and the name reaches summary.md.
    if isinstance(value, dict | list) or "://" in str(value):
        return f"another {key}"
    text = value if isinstance(value, str) else orjson.dumps(value, default=str).decode()
    return f"{key}={text}" if len(text) <= _LONGEST_VALUE else f"another {key}"
