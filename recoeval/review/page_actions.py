"""What the page may ask for and do, apart from how it reaches the server."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recoeval.core.errors import InputError
from recoeval.core.stored import Json
from recoeval.records.results import Results
from recoeval.review import media, rounds
from recoeval.review.status import status_of
from recoeval.review.store import Review


@dataclass(frozen=True)
class PageActions:
    """`on_tally` runs once the keys are open, before the page is told."""

    review: Review
    number: int
    results: Results
    on_tally: Callable[[], object]

    def state(self) -> Json:
        """Built from the round and the questions alone, so it cannot give a system away."""
        setup, round_ = self.review.setup, self.review.round(self.number)
        state = round_.model_dump(mode="json")
        for item in _items(state):
            item |= {kind: media.for_page(kind, item[kind]) for kind in media.KINDS}
        if self.results.report.is_protocol:
            # Whether a pick came with an id depends on the system.
            for shown in (s for task in state["tasks"] for s in task["responses"].values()):
                shown["items"] = [{"title": item["title"] or item["id"]} for item in shown["items"]]
        return state | {
            "questionnaire": setup.questionnaire.model_dump(mode="json"),
            "required": [rounds.required(setup, task) for task in round_.tasks],
            "longest_reason": rounds.LONGEST_REASON,
        }

    def progress(self) -> Json:
        """The part of the state that can change, which every open tab follows."""
        changing = {"answers", "finished", "automated"}
        return self.review.round(self.number).model_dump(mode="json", include=changing)

    def file(self, route: str) -> Path | None:
        """The picture or audio behind a route that the state gave."""
        items = _items(self.review.round(self.number).model_dump(mode="json"))
        for cell in (item[kind] for item in items for kind in ("picture", "audio")):
            if cell and media.file_type(cell) and media.route_of(cell) == route:
                return media.find_file(cell, self.results)
        return None

    def act(self, action: str, sent: dict[str, Any], *, automated: bool) -> Json | None:
        """None for an action that does not exist."""
        seen = sent.get("seen")
        if seen is not None and not isinstance(seen, list):
            raise InputError("`seen` must be a list")
        if action == "answer":
            task, field = sent.get("task"), sent.get("field")
            if type(task) is not int or not isinstance(field, str):
                raise InputError("an answer needs a task and a field")
            value = sent.get("value")
            rounds.answer(
                self.review, self.number, task, field, value, automated=automated, seen=seen
            )
            return self.progress()
        if action == "finish":
            rounds.finish(self.review, self.number, automated=automated, seen=seen)
            return self.state()
        return self._tally() if action == "tally" else None

    def _tally(self) -> Json:
        if not self.review.round(self.number).finished:
            raise InputError("the tally stays closed until this round is finished")
        rounds.unblind(self.review)
        self.on_tally()
        status = status_of(self.results)
        return status._asdict() if status else {}


def _items(round_: Json) -> Iterator[Json]:
    for task in round_["tasks"]:
        yield from (*task["seeds"], *task["candidates"])
        for shown in task["responses"].values():
            yield from (*shown["items"], *shown["citations"])
