"""A job: one resolved and validated config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from recoeval.model.components import (
    CaseSettings,
    JudgeSettings,
    ProviderSettings,
    RetrieverSettings,
    StrategySettings,
)
from recoeval.model.secrets import hide_in_name
from recoeval.model.settings import LocalPath, Settings, Share, Text, Texts, Tolerance, as_list

OUTPUTS = Path("outputs")
DEFAULT_KEEP = 20
DEFAULT_TOLERANCE = 0.05
COSTS = ("latency_p50_ms", "latency_p95_ms", "cost_usd", "first_token_p50_ms", "first_token_p95_ms")
# The options by which the user's own system is called.
OWN_TYPES = ("python", "command", "http")
Dialect = Literal["trec", "recbole", "rectools", "lenskit", "elasticsearch", "quepid"]


class DriftSettings(Settings):
    section = "drift"

    type: Literal["local", "gate", "none"] = "local"
    dir: LocalPath = Path("experiments/baselines")
    """The folder of accepted baselines."""
    name: Text | None = None
    """A fixed name for the baseline, which otherwise follows the job's options."""
    measures: Texts | None = None
    """Gate only these measures."""
    also: Texts = ()
    """Measures to gate beside the default ones."""
    primary: Text | None = None
    """The measure that gets the strongest test and ranks a sweep."""
    tolerance: Tolerance = DEFAULT_TOLERANCE
    """A larger drop fails: in the measure's units, or a share of its value such as 10%."""
    tolerances: dict[str, Tolerance] = Field(default_factory=dict)
    """The same for single measures, such as {ndcg@10: 0.02}."""
    min_effect: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """A significant drop fails only beyond this share of the baseline's value."""
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The significance level."""
    exact: bool = False
    """Also fail on any change of results."""
    max_unanswered: Share = "1%"
    """The share of the queries that may newly go unanswered."""
    max_drop: Tolerance | None = None
    """Be inconclusive unless a drop of this size in the first measure is ruled out."""
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    """Always train under this many seeds, and report the means."""
    queries: Literal["same", "shared", "unpaired"] = "same"
    """shared: compare the queries that both sides have; unpaired: compare two samples."""
    allow: Annotated[tuple[Literal["corpus"], ...], BeforeValidator(as_list)] = ()
    """[corpus]: compare although the corpus changed and the old system cannot be run."""
    anchor: Text | None = None
    """A further revision to compare with, so that small losses cannot add up."""
    against: Text | None = None
    """The revision to run as the base."""
    setup: Text | None = None
    """A shell command that fetches an old side's untracked files, such as dvc pull."""
    python: LocalPath | None = None
    """Another Python or virtual environment for the old side."""
    url: Text | None = None
    """The old service, for an HTTP system."""
    latency: Annotated[float, Field(ge=1)] | None = None
    """Fail a system that is slower than this ratio beyond noise."""
    blame: bool = False
    """Search for the cause of a regression at once."""

    @model_validator(mode="after")
    def _names_a_revision(self) -> Self:
        if self.against == "":
            raise ValueError("drift.against is empty; name a revision")
        return self


class RequireSettings(Settings):
    """Fixed limits, by the name of a measure or of one of `COSTS`."""

    min: dict[str, float] = Field(default_factory=dict)
    """Lowest values by measure, such as {recall@10: 0.3}."""
    max: dict[str, float] = Field(default_factory=dict)
    """Highest values by measure, or for latency_p95_ms, first_token_p95_ms or cost_usd."""


class OutputSettings(Settings):
    section = "output"
    operational = frozenset({"compact", "dir", "file", "format", "provenance", "resume"})

    dir: LocalPath | None = None
    """The run folder. By default it is a new one under outputs/."""
    file: LocalPath | None = None
    """Also write the JSON to this file."""
    keep: PositiveInt | None = None
    """How many items of each list are stored and fingerprinted: 20, or the limit."""
    redact: bool | None = None
    """Hash the ids in what is committed or posted. The case sets the default."""
    format: Literal["json", "table"] | None = None
    """Either json or table. The default is table in a terminal."""
    provenance: bool = False
    """Add the provenance to the printed JSON."""
    resume: bool = False
    """Keep the finished jobs and shards in output.dir."""
    compact: bool = False
    """Pack the run folder."""


@dataclass(frozen=True)
class System:
    """A retriever followed by a strategy, each with the name of its option."""

    retriever_name: str
    retriever: RetrieverSettings
    strategy_name: str
    strategy: StrategySettings

    @property
    def used_retriever(self) -> str:
        """The retriever's name, or "none" where the strategy ignores it."""
        return "none" if self.strategy.ignores_candidates() else self.retriever_name

    @property
    def parts(self) -> dict[str, RetrieverSettings | StrategySettings]:
        """The components that can take part in a run, by group."""
        if self.strategy.reads_candidates == "never":
            return {"strategy": self.strategy}
        return {"retriever": self.retriever, "strategy": self.strategy}


@dataclass(frozen=True)
class Label:
    """A job's names within its run. It holds no settings, so it may be written down anywhere.

    source           Its position among the invocation's job configs.
    family           Its name without the seed.
    folder           Its folder within the run's; empty where it has that folder to itself.
    shares_baseline  Several jobs of a parameter sweep have this baseline's name.
    varied           Its value of each swept key.
    """

    source: int = 0
    name: str = ""
    family: str = ""
    folder: str = ""
    baseline: str = ""
    shares_baseline: bool = False
    overrides: tuple[str, ...] = ()
    varied: Mapping[str, Any] = field(default_factory=dict)
    redact: bool = False


@dataclass(frozen=True)
class Job:
    """Everything that one evaluation is run from.

    `chosen` names the groups and lists that the user set, where the case has a default. `config` is
    the resolved config as it may be stored: values from the environment are left out. `reseeded`
    has the system under each further seed of `drift.seeds`, since `${seed}` may stand in its
    settings.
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
    require: RequireSettings = field(default_factory=RequireSettings.model_construct)
    reseeded: Mapping[int, System] = field(default_factory=dict)
    label: Label = field(default_factory=Label)
    shards: int = 1

    @property
    def is_divided(self) -> bool:
        """Whether workers share its queries. Built-in systems use all cores of one process."""
        return self.shards > 1 and any(p.type in OWN_TYPES for p in self.system.parts.values())

    @property
    def pinned_name(self) -> str | None:
        """The baseline's name, where `drift.name` sets it."""
        return self.drift.name and hide_in_name(self.case.named_for_part(self.drift.name))

    @property
    def redact(self) -> bool:
        return bool(self.config["output"]["redact"])
