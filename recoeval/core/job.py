"""A job: one resolved and validated config."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from recoeval.core.components import (
    CaseSettings,
    JudgeSettings,
    ProviderSettings,
    RetrieverSettings,
    StrategySettings,
)
from recoeval.core.settings import LocalPath, Settings, Text, Texts

OUTPUTS = Path("outputs")
DEFAULT_KEEP = 20
Dialect = Literal["trec", "recbole", "rectools", "lenskit"]


class DriftSettings(Settings):
    type: Literal["local", "gate", "none"] = "local"
    dir: LocalPath = Path("experiments/baselines")
    name: Text | None = None
    measures: Texts | None = None
    tolerance: NonNegativeFloat = 0.05
    tolerances: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    min_effect: Annotated[float, Field(ge=0, lt=1)] = 0.02
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    exact: bool = False


class OutputSettings(Settings):
    operational = frozenset({"dir", "file", "format", "provenance", "resume"})

    dir: LocalPath | None = None
    file: LocalPath | None = None
    keep: PositiveInt | None = None
    redact: bool | None = None
    format: Literal["json", "table"] | None = None
    provenance: bool = False
    resume: bool = False


@dataclass(frozen=True)
class System:
    """A retriever followed by a strategy, each with the name of its option."""

    retriever_name: str
    retriever: RetrieverSettings
    strategy_name: str
    strategy: StrategySettings

    @property
    def parts(self) -> dict[str, RetrieverSettings | StrategySettings]:
        """Those that can take part in a run, by group."""
        if self.strategy.reads_candidates == "never":
            return {"strategy": self.strategy}
        return {"retriever": self.retriever, "strategy": self.strategy}


@dataclass(frozen=True)
class Job:
    """`chosen` names the groups and lists that the user set, where the case has a default.

    `config` is the resolved config as it may be stored: values from the environment are left out.
    """

    experiment: str | None
    case_name: str
    case: CaseSettings
    system: System
    references: Mapping[str, System]
    provider_name: str
    provider: ProviderSettings
    judge: JudgeSettings
    seed: int
    measures: tuple[str, ...]
    dialect: Dialect
    drift: DriftSettings
    output: OutputSettings
    chosen: frozenset[str]
    config: Mapping[str, Any]

    @property
    def redact(self) -> bool:
        return bool(self.config["output"]["redact"])
