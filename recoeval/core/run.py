"""A run: one response for each query, exactly as a system returned it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from recoeval.core.arrays import Floats, Ragged
from recoeval.core.ids import Ids


@dataclass(frozen=True, eq=False)
class Run:
    """`lists` holds item codes, best first, and their scores as its values.

    A code beyond the corpus points into `extra_ids`. An id may stand there more than once, but
    within one query it always has the same code.

    lists         An unanswered or failed query has an empty row.
    scored        Where only some queries came with scores, which ones; the rest hold zeros.
    all_eligible  A retriever offers every eligible item, and leaves `lists` empty.
    ties_matter   The order came from the scores, so equal scores could have fallen either way.
    is_oracle     The exhaustive oracle made these lists, from every eligible item.
    is_recorded   It comes from traces, so its latency and cost are theirs, or else unknown.
    passed_over   Candidates that ranked high enough for the list and that a cap kept out of it.
    evidence      JSON data for each query. Pages understand `signals` (name to one value for each
                  item), `passages` (each with `id` and `text`), `citations` (ids), `abstained`
                  and `paths`.
    errors        Query row to message. Any error makes the run incomplete.
    latency_ms    For each query, where they were timed apart.
    counts, details, observations
                  Join the report, so they hold no clock, path or machine. Observations hold no ids.
    """

    lists: Ragged
    extra_ids: Ids = field(default_factory=Ids)
    scored: Sequence[bool] | None = None
    all_eligible: bool = False
    ties_matter: bool = False
    passed_over: Ragged | None = None
    texts: Sequence[str | None] | None = None
    evidence: Sequence[Mapping[str, Any] | None] | None = None
    errors: Mapping[int, str] = field(default_factory=dict)
    latency_ms: Floats | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    observations: Sequence[str] = ()
    is_oracle: bool = False
    is_recorded: bool = False
    recorded_cost_usd: float | None = None

    @classmethod
    def failed(cls, size: int, message: str) -> Self:
        return cls(Ragged.empty(size), errors=dict.fromkeys(range(size), message))
