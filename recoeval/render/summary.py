"""What one invocation did: the input of every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from recoeval.core.errors import Exit
from recoeval.drift.baseline import Baseline
from recoeval.evaluation.report import EXIT_CODES
from recoeval.evaluation.results import SYSTEM, IdRows, Json, Questions, Responses, Results

# Beyond this many stored items, a sweep keeps only its jobs' values in memory.
ITEMS_IN_MEMORY = 5_000_000


@dataclass(frozen=True, eq=False)
class JobOutcome:
    """`varied` has this job's value of each swept key.

    Without `results`, `error` says why: the job was skipped, its input was bad or its worker died.
    In a large sweep `results` loses its lists and `baseline` is dropped; the folder has them all.
    `review` is what `review_status` says of the results.
    """

    name: str
    folder: Path
    overrides: Sequence[str] = ()
    varied: Mapping[str, Any] = field(default_factory=dict)
    redact: bool = False
    results: Results | None = None
    verdict: Json | None = None
    baseline: Baseline | None = None
    error: str | None = None
    error_code: Exit = Exit.DONE
    is_skipped: bool = False
    has_lists: bool = True
    review: Json | None = None

    @property
    def code(self) -> Exit:
        if self.results is None or self.verdict is None:
            return self.error_code
        gate = Exit.FAILED if self.verdict["fails_gate"] else Exit.DONE
        return max(EXIT_CODES[self.results.report["status"]], gate)

    @property
    def decision(self) -> str | None:
        """A person's `accepted` or `rejected`."""
        state = self.review["state"] if self.review else None
        return state if state in ("accepted", "rejected") else None

    @property
    def outcome(self) -> str:
        if self.is_skipped:
            return "skipped"
        return {Exit.DONE: "ok", Exit.INCOMPLETE: "incomplete"}.get(self.code, "failed")

    @property
    def stored_items(self) -> int:
        systems = self.results.systems.values() if self.results else ()
        return sum(len(responses.items.flat) for responses in systems)

    def without_lists(self) -> Self:
        if (results := self.results) is None:
            return self
        values_only = replace(
            results,
            questions=Questions(results.questions.ids, weights=results.questions.weights),
            systems={SYSTEM: Responses(IdRows.of([]), results.responses.values)},
            titles={},
        )
        return replace(self, results=values_only, baseline=None, has_lists=False)


@dataclass(frozen=True, eq=False)
class Summary:
    """`reasons` are failures of the invocation as a whole, and `own_code` is their exit code."""

    folder: Path
    jobs: Sequence[JobOutcome]
    is_sweep: bool = False
    reasons: Sequence[str] = ()
    own_code: Exit = Exit.DONE
    leaderboards: Sequence[Json] = ()
    over_seeds: Sequence[Json] = ()
    duplicates: int = 0
    provenance: Json = field(default_factory=dict)

    @property
    def code(self) -> Exit:
        return max([self.own_code, *(job.code for job in self.jobs)])
