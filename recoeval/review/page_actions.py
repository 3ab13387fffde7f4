"""What the page may ask for and do, apart from how it reaches the server."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recoeval.core.errors import InputError
from recoeval.core.stored import Json
from recoeval.records.report import Report
from recoeval.review import rounds
from recoeval.review.status import status_of
from recoeval.review.store import Review


@dataclass(frozen=True)
class PageActions:
    """`on_tally` runs once the keys are open, before the page is told."""

    review: Review
    number: int
    report: Report
    on_tally: Callable[[], object]

    def state(self) -> Json:
        """Built from the round and the questions alone, so it cannot give a system away."""
        setup, round_ = self.review.setup, self.review.round(self.number)
        state = round_.model_dump(mode="json")
        if self.report.is_protocol:
            # Whether a pick came with an id depends on the system.
            for shown in (s for task in state["tasks"] for s in task["responses"].values()):
                shown["items"] = [{"title": item["title"] or item["id"]} for item in shown["items"]]
        return state | {
            "questionnaire": setup.questionnaire.model_dump(mode="json"),
            "required": [rounds.required(setup, task) for task in round_.tasks],
            "longest_reason": rounds.LONGEST_REASON,
        }

    def act(self, action: str, sent: dict[str, Any], *, automated: bool) -> Json | None:
        """None for an action that does not exist."""
        if action == "answer":
            task, field = sent.get("task"), sent.get("field")
            if type(task) is not int or not isinstance(field, str):
                raise InputError("an answer needs a task and a field")
            value = sent.get("value")
            rounds.answer(self.review, self.number, task, field, value, automated=automated)
            return {}
        if action == "finish":
            rounds.finish(self.review, self.number, automated=automated)
            return self.state()
        return self._tally() if action == "tally" else None

    def _tally(self) -> Json:
        if not self.review.round(self.number).finished:
            raise InputError("the tally stays closed until this round is finished")
        rounds.unblind(self.review)
        self.on_tally()
        status = status_of(self.report)
        return status._asdict() if status else {}
