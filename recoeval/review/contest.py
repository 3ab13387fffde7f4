"""The one or two systems of a review, and their responses as a reviewer sees them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from recoeval.core.errors import Exit, InputError, RecoevalError, suggest
from recoeval.evaluation.fingerprints import responses_hash
from recoeval.formats.documents.picks import folded, read_pick
from recoeval.records.report import SYSTEM, Report
from recoeval.records.results import Responses, Results
from recoeval.review.records import Item, Rival, Shown

_LONGEST_PASSAGE = 400
# A response as ids and text.
Plain = tuple[list[str], str | None]


class BlockedError(RecoevalError):
    exit_code = Exit.FAILED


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


@dataclass(frozen=True, eq=False)
class Contest:
    """`sides` has the system under test, then its rival if it has one."""

    results: Results
    sides: tuple[Responses, ...]
    titles: dict[str, str]
    rival: Rival | None = None

    @classmethod
    def alone(cls, results: Results) -> Self:
        return cls(results, (results.responses,), dict(results.titles))

    @classmethod
    def by_default(cls, results: Results) -> Self:
        """Against the first reference that answered differently, or else alone."""
        for name in results.config["references"]:
            if name in results.systems:
                contest = cls.with_reference(results, name)
                pairs = map(contest.plain, range(len(results.questions.ids)))
                if any(pair and pair[0] != pair[1] for pair in pairs):
                    return contest
        return cls.alone(results)

    @classmethod
    def with_reference(cls, results: Results, name: str) -> Self:
        names = [known for known in results.systems if known != SYSTEM]
        if name not in names:
            fix = suggest(name, names) if names else "name another run's folder"
            raise InputError(f"{name!r} is no reference of the run and no folder", "--against", fix)
        block = results.report.references[name]
        return cls._of(results, results, name, name, all(block.checks.values()))

    @classmethod
    def with_run(cls, results: Results, other: Results, name: str) -> Self:
        _require_answers(other.report, name)
        ours, theirs = (side.report.fingerprint_parts.inputs for side in (results, other))
        if differing := [part for part in ours if ours[part] != theirs.get(part)]:
            cause = f"the two runs had different inputs: their {' and '.join(differing)} differ"
            raise InputError(cause, name, "run both on the same case, with the same request")
        return cls._of(results, other, SYSTEM, name, other.report.is_sound)

    @classmethod
    def _of(cls, results: Results, other: Results, system: str, name: str, is_sound: bool) -> Self:
        responses = other.systems[system]
        digest = responses_hash(results.questions.ids, responses)
        rival = Rival(name=name, responses=digest, is_sound=is_sound)
        titles = {**other.titles, **results.titles}
        return cls(results, (results.responses, responses), titles, rival)

    def plain(self, row: int) -> list[Plain]:
        """Each side's response, cut to one length. Empty if a side has nothing to show."""
        responses = [self._response(side, row) for side in self.sides]
        length = min(len(items) for items, _ in responses)
        # If only one of the systems ever writes text, the text would tell the two apart.
        has_text = all(side.texts for side in self.sides) and any(text for _, text in responses)
        if not length and not has_text:
            return []
        return [(items[:length], (text or "") if has_text else None) for items, text in responses]

    def shown(self, row: int) -> list[Shown]:
        responses, passages = self.plain(row), self._passages(row)
        if any(item not in passages for items, _ in responses for item in items):
            passages = {}
        return [
            Shown(items=tuple(self.item(item, passages.get(item)) for item in items), text=text)
            for items, text in responses
        ]

    def item(self, item: str, passage: str | None = None) -> Item:
        return Item(id=item, title=self.titles.get(item), passage=passage)

    def _response(self, side: Responses, row: int) -> Plain:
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
        """Pooled from both sides, so that an item reads the same wherever it stands."""
        found = {}
        for side in self.sides:
            listed = ((side.evidence[row] if side.evidence else None) or {}).get("passages")
            for passage in listed if isinstance(listed, list) else ():
                if isinstance(passage, dict) and isinstance(text := passage.get("text"), str):
                    ending = "\u2026" * (len(text) > _LONGEST_PASSAGE)
                    found[str(passage.get("id"))] = text[:_LONGEST_PASSAGE] + ending
        return found
