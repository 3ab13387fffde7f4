"""The base settings of each config group's components, and the capabilities that they need.

Cases, providers and systems offer capabilities; components and measures need them.
`config/groups.py` lists the settings class of each `type`. Importing such a class must be cheap and
validating it must touch no file, because `diff` and `list` do both.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from recoeval.model.arrays import Floats
from recoeval.model.case import (
    COLUMNS,
    Case,
    Constraint,
    Exclusion,
    GroupCap,
    Inclusion,
    Queries,
    Range,
    Request,
    Run,
    SimilarIds,
    UserMatch,
    UserRange,
)
from recoeval.model.context import Context, Retriever, Strategy
from recoeval.model.places import is_address, name_of
from recoeval.model.provider import Provider
from recoeval.model.settings import LocalPath, Settings, Text, Texts

_FROM_CASE = {
    "corpus": "a corpus of items",
    "text": "documents and queries with text",
    "vectors": "item vectors",
    "item_features": "item vectors, labels or tags",
    "item_similarity": "item vectors, labels, tags or interactions",
    "artists": "an artist column",
    "interactions": "training interactions",
    **dict(column.offers for column in COLUMNS.values() if column.offers),
    "passages": "documents with text, or traces",
    "traces": "recorded traces (case=traces)",
    "positions": "the positions of shown items (case.columns.position)",
    "propensities": "the propensities of shown items (case.columns.propensity)",
    "playlist": "a playlist request",
    "limit": "a list length (case.limit)",
}
FROM_PROVIDER = {
    "embeddings": "a provider of embeddings",
    "reranking": "a provider that reranks",
    "answering": "a provider that answers questions",
    "chat": "a provider with a chat model",
    "transcription": "a provider that transcribes",
}
FROM_JOB = {
    "candidates": "a retriever",
    "written_text": "a strategy that writes text",
    "judge": "a judge (such as judge=proxy)",
    "llm_judge": "a judge that grades it (such as judge=llm)",
}
CAPABILITIES = _FROM_CASE | FROM_PROVIDER | FROM_JOB


def _path_or_columns(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else handler(value)


# A union would report a bad value twice, once for each of its members.
if TYPE_CHECKING:
    _PathOrColumns = Path | tuple[str, ...]
else:
    _PathOrColumns = Annotated[
        LocalPath,
        WrapValidator(_path_or_columns),
        PlainSerializer(lambda value: list(value) if isinstance(value, tuple) else str(value)),
    ]


class ConstraintSettings(Settings):
    field: Text
    min: float | None = None
    max: float | None = None
    exclude: Texts | None = None
    max_per_value: NonNegativeInt | None = None
    include: Texts | None = None
    match_user: Text | None = None
    min_user: Text | None = None
    max_user: Text | None = None

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.include == ():
            raise ValueError("include is empty, so no item would be allowed")
        if not self.constraints():
            raise ValueError(
                "a constraint needs min, max, exclude, include, match_user, min_user, max_user or "
                "max_per_value"
            )
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    def constraints(self) -> list[Constraint]:
        found: list[Constraint] = []
        if self.min is not None or self.max is not None:
            found.append(Range(self.field, self.min, self.max))
        if self.exclude:
            found.append(Exclusion(self.field, tuple(sorted(set(self.exclude)))))
        if self.include:
            found.append(Inclusion(self.field, tuple(sorted(set(self.include)))))
        if self.match_user is not None:
            found.append(UserMatch(self.field, self.match_user))
        if self.min_user is not None or self.max_user is not None:
            found.append(UserRange(self.field, self.min_user, self.max_user))
        if self.max_per_value is not None:
            found.append(GroupCap(self.field, self.max_per_value))
        return found


class CaseDefaults(Settings):
    """What a case picks unless the experiment or the command line chooses otherwise.

    A default measure that the data or the system cannot support is left out.
    """

    retriever: Text = "none"
    strategy: Text = "as_is"
    provider: Text = "offline"
    judge: Text = "none"
    references: Texts = ()
    measures: Texts = ()
    redact: bool = False


class CaseSettings(Settings):
    """The settings that every case has. A subclass loads the data.

    `load` must not read `request_keys`: jobs that differ only in those share one load.
    """

    section: ClassVar[str] = "case"
    request_keys: ClassVar[frozenset[str]] = frozenset(
        {
            "name",
            "limit",
            "max_queries",
            "constraints",
            "allow_seen",
            "forbidden_tools",
            "slices",
            "slices_id",
            "cluster",
            "part",
            "holdout",
            "judged_only",
            "item_groups",
            "diversity_over",
            "default",
        }
    )
    # Whether `load` makes the side that `part` names. Other cases need `holdout` to have two.
    has_validation_side: ClassVar[bool] = False

    type: str
    name: Text | None = None
    """The name in reports and of the baseline. By default it is the file's."""
    limit: PositiveInt | None = 10
    """The length of a list. The case sets the default, and a cutoff above it is an error."""
    max_queries: PositiveInt | None = None
    """Run only the first N: in the file's order for questions, and otherwise by id."""
    constraints: tuple[ConstraintSettings, ...] = ()
    """A list of hard rules, each on one field of the items."""
    allow_seen: bool = False
    """Allow items from the user's history."""
    forbidden_tools: Texts = ()
    """A call of one of these tools breaks a hard rule."""
    slices: _PathOrColumns | None = None
    """A table of query ids whose columns define slices, or a list of the users' columns."""
    slices_id: Text | None = None
    """That table's column of query ids."""
    cluster: Text | None = None
    """The column that relates queries. By default it is the user, session or conversation."""
    part: Literal["test", "validation"] = "test"
    """validation: measure on the side that is for choosing settings."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of the queries that is set aside for the test."""
    judged_only: bool = False
    """Remove unjudged documents from each list before it is measured."""
    item_groups: Texts = ()
    """Fields of the items by which to report recall and exposure."""
    diversity_over: Texts = ()
    """The fields that intra_list_diversity reads."""
    similar_ids: SimilarIds = None
    """merge or keep: whether ids that differ only in spelling are one."""
    default: CaseDefaults = CaseDefaults.model_construct()

    @model_validator(mode="after")
    def _check_part(self) -> Self:
        if self.part == "validation" and self.holdout is None and not self.has_validation_side:
            raise ValueError(
                "case.part=validation needs queries set aside for the test, as by case.holdout=0.3"
            )
        return self

    def named_for_part(self, name: str) -> str:
        """Add a suffix for the validation side, so that it has its own baselines."""
        return name if self.part == "test" else f"{name}-{self.part}"

    def load(self, seed: int) -> Case:
        """Load the data, with its queries in the order in which `max_queries` should cut them."""
        raise NotImplementedError

    def passing(self, fields: Iterable[str]) -> Self:
        """Return the case that also gives systems these columns, and those that its rules name."""
        return self

    def uses_seed(self) -> bool:
        return False

    def unnamed_columns(self, case: Case) -> set[str]:
        """The columns of the user's data that may define slices without the user naming them."""
        if isinstance(self.slices, tuple):
            return set()
        # One column may be written without brackets.
        return {name.casefold() for name in case.queries.user_fields} - {
            str(self.slices).casefold()
        }

    def default_name(self) -> str | None:
        """Name the case after its file. None leaves the name of the option."""
        path = getattr(self, "path", None)
        return name_of(path) if isinstance(path, Path) or is_address(path) else None

    def request(self, data: Case) -> Request:
        declared = tuple(rule for entry in self.constraints for rule in entry.constraints())
        return Request(self.limit, declared, self.allow_seen)


class GradedCaseSettings(CaseSettings):
    """The settings of a case whose judgments have the user's own grades."""

    relevant_from: float = 1.0
    """The lowest grade that counts as relevant. nDCG uses the grades themselves."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("relevant_from", 1) is None:
            return {key: value for key, value in values.items() if key != "relevant_from"}
        return values

    def has_chosen_threshold(self) -> bool:
        return "relevant_from" in self.model_fields_set


class SystemPartSettings(Settings):
    """The settings that retrievers and strategies share.

    `needs` has a class's fixed capabilities. Override `needed` where they depend on the settings.
    """

    needs: ClassVar[frozenset[str]] = frozenset()

    type: str

    def needed(self) -> frozenset[str]:
        """Return the capabilities needed. It runs at planning, so it may import the user's code."""
        return self.needs

    def named_fields(self) -> list[str]:
        """The user fields that its placeholders name."""
        return []

    def uses_provider(self) -> bool:
        """True for a part that calls the provider when it can, without needing to."""
        return False

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        """Count, for a dry run, the most requests that a live run would send to each service."""
        return {}


class RetrieverSettings(SystemPartSettings):
    section: ClassVar[str] = "retriever"
    ranks: ClassVar[bool] = True

    depth: PositiveInt | None = None
    """How many candidates to ask for. The strategy sets the default."""

    def build(self, context: Context) -> Retriever:
        raise NotImplementedError

    def planned_search_calls(self, queries: Queries, context: Context) -> dict[str, int]:
        """Count the requests of one more search, once the index is built."""
        return {}


class StrategySettings(SystemPartSettings):
    section: ClassVar[str] = "strategy"
    reads_candidates: ClassVar[Literal["always", "maybe", "never"]] = "always"
    needs_ranked_candidates: ClassVar[bool] = False
    writes_text: ClassVar[bool] = False

    def build(self, context: Context) -> Strategy:
        raise NotImplementedError

    def ignores_candidates(self) -> bool:
        return self.reads_candidates == "never"

    def candidate_depth(self, limit: int | None) -> int | None:
        """How many candidates to ask for, unless `retriever.depth` says."""
        return limit

    def further_searches(self) -> int:
        """The most times that it asks the retriever again."""
        return 0


class ProviderSettings(Settings):
    """The settings that every provider has.

    `baseline_name` is its part of a baseline's name, where that is not the option's name. `proxy`
    is on unless it is false. True also makes the provider a part of the system.
    """

    section: ClassVar[str] = "provider"
    operational: ClassVar[frozenset[str]] = frozenset({"repeats", "proxy"})
    baseline_name: ClassVar[str | None] = None

    type: str
    repeats: PositiveInt = 1
    """The same as the job's repeats."""
    proxy: bool | None = None
    """false: your own code's model clients bypass the budget and the cassette."""

    def offers(self) -> frozenset[str]:
        raise NotImplementedError

    def preflight(self) -> None:
        """Refuse, before any job runs, what would fail at the first call."""

    def preflight_proxy(self) -> None:
        """Run the preflight for a job in which only the user's own client may call."""
        if self.proxy:
            self.preflight()

    def preflight_judge(self, own: Mapping[str, Any]) -> None:
        """Run the preflight for a judge that replaces the settings in `own`."""
        self.preflight()

    def judge_identity(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return self.identity()

    def open(self, shared: Path) -> Provider:
        """Open the provider. The jobs of one invocation share a folder, which may not exist yet."""
        raise NotImplementedError


class Grades(NamedTuple):
    """A judge's value for each query, or NaN, with its errors, reasons and item grades by row."""

    values: Floats
    errors: Mapping[int, str] = {}
    reasons: Mapping[int, str] = {}
    items: Mapping[int, Mapping[str, float]] = {}


class Judge(Protocol):
    def grade(self, aspect: str, case: Case, run: Run) -> Grades: ...


class JudgeSettings(Settings):
    """The settings that every judge has.

    `aspects` are the built-in measures that it grades. People's `labels` change no value.
    """

    section: ClassVar[str] = "judge"
    needs: ClassVar[frozenset[str]] = frozenset()
    aspects: ClassVar[frozenset[str]] = frozenset(
        {"faithfulness", "answer_relevancy", "context_precision"}
    )
    operational: ClassVar[frozenset[str]] = frozenset({"labels", "columns", "relevant_from"})

    type: str
    labels: LocalPath | None = None
    """A file of people's labels, to check the judge against."""
    columns: dict[Text, Text] = Field(default_factory=dict)
    """The labels' column for query, item, answer, grade or a measure."""
    relevant_from: float | None = None
    """The lowest label that counts as relevant."""

    def build(self, provider: Provider) -> Judge | None:
        raise NotImplementedError

    def own_model(self) -> Mapping[str, Any]:
        """The provider's keys that the judge sets for itself."""
        return {}

    def local_model(self) -> str | None:
        """The entailment model that the judge uses in place of the job's provider, if any."""
        return None

    def planned_calls(self, case: Case, aspects: list[str]) -> dict[str, int]:
        return {}

    def model_identity(self, provider: ProviderSettings) -> dict[str, Any]:
        own = self.own_model()
        return provider.judge_identity(own) if own else provider.identity()

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        """The judge's part of the definition of each judged measure."""
        model = {"provider": self.model_identity(provider)} if self.needs else {}
        return {"type": self.type, **model}

    def title(self, provider: ProviderSettings) -> str:
        """The judge's name on pages."""
        return self.type


def unmet(needs: Iterable[str], offers: Iterable[str]) -> list[str]:
    """Describe each capability that is needed and not offered."""
    return [CAPABILITIES.get(need, repr(need)) for need in sorted(set(needs) - set(offers))]
