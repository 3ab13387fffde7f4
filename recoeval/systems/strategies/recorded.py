"""The responses that came with a case's traces."""

from collections.abc import Callable
from dataclasses import dataclass

from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.ids import Ids
from recoeval.core.run import Run


@dataclass(frozen=True)
class Recorded:
    responses: Callable[[Ids], Run]

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        return self.responses(queries.ids)


class Settings(StrategySettings):
    needs = frozenset({"traces"})
    reads_candidates = "never"
    writes_text = True

    def build(self, context: Context) -> Strategy:
        assert context.recorded is not None
        return Recorded(context.recorded)
