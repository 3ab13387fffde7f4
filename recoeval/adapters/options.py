"""The settings that all adapters share, and those of a system written in Python."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, PositiveInt

from recoeval.model.components import (
    FROM_JOB,
    RetrieverSettings,
    StrategySettings,
    SystemPartSettings,
)
from recoeval.model.context import Context, Retriever, Strategy
from recoeval.model.settings import FreeForm, Text

if TYPE_CHECKING:
    from recoeval.adapters.hosted_system import Target
    from recoeval.adapters.own_system import OwnSystem


T = TypeVar("T")
_LEAST_CANDIDATES = 100


class AdapterSettings(SystemPartSettings):
    operational: ClassVar[frozenset[str]] = frozenset(
        {"timeout", "concurrency", "batch_size", "retries"}
    )
    role: ClassVar[str]

    params: FreeForm
    timeout: Annotated[float, Field(gt=0, le=1e7)]
    concurrency: Annotated[int, Field(ge=1, le=1024)]
    dedupe: bool = False

    def connect(self, context: Context) -> "OwnSystem":
        raise NotImplementedError


class AsRetriever(AdapterSettings, RetrieverSettings):
    role: ClassVar[str] = "retriever"

    def build(self, context: Context) -> Retriever:
        return self.connect(context)


class AsStrategy(AdapterSettings, StrategySettings):
    role: ClassVar[str] = "strategy"
    reads_candidates: ClassVar[Literal["always", "maybe", "never"]] = "maybe"
    writes_text: ClassVar[bool] = True

    def build(self, context: Context) -> Strategy:
        return self.connect(context)

    def candidate_depth(self, limit: int | None) -> int | None:
        """Ask for more candidates than the list holds, so that there is a choice."""
        return limit and max(_LEAST_CANDIDATES, 2 * limit)


class PythonSettings(AdapterSettings):
    target: Text
    batch_size: PositiveInt

    def needed(self) -> frozenset[str]:
        from recoeval.adapters.hosted_system import needs_of

        return self._examine(needs_of).difference(FROM_JOB)

    def identity(self) -> dict[str, Any]:
        """Add the target's declared version to the identity, which imports the target."""
        from recoeval.adapters.hosted_system import version_of

        return super().identity() | {"version": self._examine(version_of)}

    def number_types(self) -> dict[str, str]:
        from recoeval.adapters.hosted_system import number_types

        return self._examine(number_types)

    def has_batch_form(self) -> bool:
        from recoeval.adapters.hosted_system import has_batch_form

        return self._examine(has_batch_form)

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.adapters.python_system import connect

        return connect(self._target(), self.timeout, self.concurrency, context, dedupe=self.dedupe)

    def _target(self) -> "Target":
        from recoeval.adapters.hosted_system import Target

        return Target(self.role, self.target, self.params, self.batch_size)

    def _examine(self, question: "Callable[[Target], T]") -> T:
        from recoeval.adapters.python_system import examine

        return examine(question, self._target(), self.timeout)


class PythonRetrieverSettings(PythonSettings, AsRetriever):
    """`retriever=python`: candidates from the user's function or class."""


class PythonStrategySettings(PythonSettings, AsStrategy):
    """`strategy=python`: responses from the user's function or class."""
