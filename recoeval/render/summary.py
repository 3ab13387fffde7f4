"""What one invocation did: the input of every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recoeval.core.errors import Exit
from recoeval.drift.baseline import Baseline
from recoeval.evaluation.report import EXIT_CODES
from recoeval.evaluation.results import Json, Results


@dataclass(frozen=True, eq=False)
class JobOutcome:
    """`varied` has this job's value of each swept key.

    Without `results`, `error` says why: the job was skipped, its input was bad or its worker died.
    In a large sweep `results` loses its lists and `baseline` is dropped; the folder has them all.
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

    @property
    def code(self) -> Exit:
        if self.results is None or self.verdict is None:
            return self.error_code
        gate = Exit.FAILED if self.verdict["fails_gate"] else Exit.DONE
        return max(EXIT_CODES[self.results.report["status"]], gate)

    @property
    def outcome(self) -> str:
        if self.is_skipped:
            return "skipped"
        return {Exit.DONE: "ok", Exit.INCOMPLETE: "incomplete"}.get(self.code, "failed")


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
