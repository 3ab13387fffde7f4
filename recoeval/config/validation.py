"""Validates a job config, and reports every error at once with its cause, place and fix."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from recoeval.config.composition import JobConfig, key_path, known_keys
from recoeval.config.groups import COMPONENT_GROUPS, settings_class
from recoeval.config.interpolation import ExpansionError, interpolated, resolve
from recoeval.config.overrides import parse_override
from recoeval.config.trees import MISSING, Tree, assign, leaves, merge, select, without
from recoeval.io.yaml_files import KeyPath
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure, is_import_path, likely_measure
from recoeval.model.components import CaseSettings
from recoeval.model.errors import InputError, raise_all, suggest
from recoeval.model.job import (
    COSTS,
    Dialect,
    DriftSettings,
    Job,
    OutputSettings,
    RequireSettings,
    System,
)
from recoeval.model.secrets import hide, hide_in_name, hide_settings, without_login
from recoeval.model.settings import Settings, Texts, as_plain

_SECTIONS = (*COMPONENT_GROUPS, "drift")
_NO_LIMITS = RequireSettings.model_construct()
Section = TypeVar("Section", bound=Settings)


class _TopLevel(Settings):
    seed: NonNegativeInt
    """Every random stream derives from it."""
    measures: Texts | None = None
    """Such as [ndcg@10,map]. The case sets the default."""
    references: Texts | None = None
    """Other systems to run on the same queries, or []. The case sets the default."""
    dialect: Dialect
    """Whose formulas the ranking measures follow."""
    repeats: PositiveInt | None = None
    """How often to run the system, to show how much it varies."""
    shards: PositiveInt = 1
    """Divide the queries of your own system among this many workers."""
    # Validated apart, and named here so that a misspelt group finds them.
    case: Any = None
    retriever: Any = None
    strategy: Any = None
    provider: Any = None
    judge: Any = None
    drift: Any = None
    output: Any = None
    require: Any = None


def validate(job_config: JobConfig, *, call_resolvers: bool = True) -> Job:
    """Validate a job. Without `call_resolvers` it reads no environment, as `diff` needs."""
    return _Validation(job_config, call_resolvers).job()


def validate_case(job_config: JobConfig) -> tuple[CaseSettings, int]:
    """Validate the case and the seed alone, for when no system has been set up yet."""
    return _Validation(job_config, call_resolvers=True).case()


def stored_drift(config: Mapping[str, Any]) -> DriftSettings:
    """A finished job's drift settings, with values from the environment read again."""
    return _stored(config, "drift", DriftSettings)


def stored_require(config: Mapping[str, Any]) -> RequireSettings:
    return _stored(config, "require", RequireSettings)


def _stored(config: Mapping[str, Any], section: str, settings: type[Section]) -> Section:
    tree = resolve({section: config.get(section) or {}}, _in_stored_config, call_resolvers=True)
    try:
        return settings.model_validate(tree[section])
    except ValidationError as error:
        raise next(explain(error, settings, (section,), _in_stored_config, [])) from None


def _in_stored_config(_: KeyPath) -> str:
    return "the run's config.yaml or the command line"


def with_gate_overrides(config: Mapping[str, Any], arguments: Iterable[str]) -> Tree:
    """A finished job's config, with other values for its gate."""
    tree = dict(config)
    for override in (parse_override(argument, lambda _: []) for argument in arguments):
        tree = assign(tree, key_path(override.key), override.value)
    return tree


class _Validation:
    def __init__(self, job_config: JobConfig, call_resolvers: bool) -> None:
        self.job_config = job_config
        self.call_resolvers = call_resolvers
        self.errors = list(job_config.problems)
        self.choices = dict(job_config.choices)
        self.tree = self._without_unread_retriever(job_config.tree)
        if self.tree.get("repeats") is not None:
            self.tree = assign(self.tree, ("provider", "repeats"), self.tree["repeats"])
        self.unresolved: list[tuple[KeyPath, str]] = []
        self.verbatim = self._set_aside_verbatim()
        if interpolated(self.tree):
            raise_all(job_config.refusals)
            try:
                self._resolve()
            except ExpansionError as error:
                job_config.refusals.append(error)
                raise
        hide_settings(self.tree)  # From here on, messages hide the secrets that it holds.
        self._check_deletions()

    def case(self) -> tuple[CaseSettings, int]:
        top = self._check(_TopLevel, self.tree, ())
        case = self._component("case", merge(self.tree, self.verbatim).get("case"))
        raise_all(self.errors)
        return case.passing(()), top.seed

    def job(self) -> Job:
        top = self._check(_TopLevel, self.tree, ())
        output = self._check(OutputSettings, self.tree.get("output") or {}, ("output",))
        limits = self.tree.get("require")
        require = self._check(RequireSettings, limits, ("require",)) if limits else _NO_LIMITS
        whole = merge(self.tree, self.verbatim)
        parts = {group: self._component(group, whole.get(group)) for group in _SECTIONS}
        references = {name: self._reference(name) for name in self.job_config.references}
        self._check_measure_names()
        raise_all(self.errors)
        own = (parts["retriever"], parts["strategy"])
        case = parts["case"] = parts["case"].passing(n for p in own for n in p.named_fields())
        measures = case.default.measures if top.measures is None else top.measures
        config = {group: part.stored() for group, part in parts.items()}
        del config["case"]["default"]
        config |= {
            "choices": self.choices,
            "seed": top.seed,
            "measures": list(measures),
            "references": list(references),
            "dialect": top.dialect,
            "output": output.stored(without=output.operational),
        }
        if (url := parts["drift"].url) is not None:
            config["drift"]["url"] = without_login(url)
        if require.min or require.max:
            config["require"] = require.model_dump(mode="json")
        if output.redact is None:
            config["output"]["redact"] = case.default.redact
        for path, text in self.unresolved:
            if select(config, path[:2]) is not None:
                config = assign(config, path, text)
        name = case.name or case.default_name() or self.choices["case"]
        return Job(
            experiment=self.choices["experiment"],
            case_name=hide_in_name(case.named_for_part(name)),
            case=case,
            system=System(
                self.choices["retriever"],
                parts["retriever"],
                self.choices["strategy"],
                parts["strategy"],
            ),
            references=references,
            provider_name=self.choices["provider"],
            provider=parts["provider"],
            judge=parts["judge"],
            seed=top.seed,
            measures=measures,
            dialect=top.dialect,
            drift=parts["drift"],
            output=output,
            chosen=self.job_config.chosen,
            config=hide_settings(config),
            require=require,
            shards=top.shards,
        )

    def _without_unread_retriever(self, tree: Tree) -> Tree:
        """Drop the case's default retriever if it lacks values and the strategy may skip it."""
        strategy = settings_class("strategy", select(tree, ("strategy", "type")))
        may_skip = getattr(strategy, "reads_candidates", "always") != "always"
        lacks_values = any(value == MISSING for _, value in leaves(tree.get("retriever")))
        if may_skip and lacks_values and "retriever" not in self.job_config.chosen:
            self.choices["retriever"] = "none"
            return {**tree, "retriever": {"type": "none"}}
        return tree

    def _set_aside_verbatim(self) -> Tree:
        case = settings_class("case", select(self.tree, ("case", "type")))
        kept = {k: v for k, v in self.tree["case"].items() if k in case.verbatim} if case else {}
        for key in kept:
            self.tree = without(self.tree, ("case", key))
        return {"case": kept} if kept else {}

    def _resolve(self) -> None:
        # So that `${case.limit}` resolves where the limit is left at its default.
        defaults, given = self._scalar_defaults(), {path for path, _ in leaves(self.tree)}
        complete = merge(defaults, self.tree)
        stored = resolve(complete, self.job_config.origin, call_resolvers=False)
        self.unresolved = interpolated(stored)
        self.tree = stored
        if self.call_resolvers and self.unresolved:
            self.tree = resolve(complete, self.job_config.origin, call_resolvers=True)
        # A default that stayed would count as the user's choice, as `drift.queries` does.
        for path, value in leaves(defaults):
            if path not in given and select(self.tree, path) == value:
                self.tree = without(self.tree, path)

    def _scalar_defaults(self) -> Tree:
        classes = {g: settings_class(g, select(self.tree, (g, "type"))) for g in _SECTIONS}
        return {
            group: {
                name: field.default
                for name, field in settings.model_fields.items()
                if isinstance(field.default, int | float | str)
            }
            for group, settings in classes.items()
            if settings is not None
        }

    def _component(self, group: str, tree: Any, prefix: KeyPath = ()) -> Any:
        settings = settings_class(group, select(tree, ("type",)))
        if settings is None:
            self.errors.append(
                InputError(
                    f"{group}={self.choices.get(group)} has no known `type`",
                    self.job_config.origin((group, "type")),
                    f"start its file with `defaults: [NAME]`, where NAME is the {group} it extends",
                )
            )
            return None
        return self._check(settings, tree, (*prefix, group))

    def _reference(self, name: str) -> System:
        parts: list[Any] = []
        for group, (option, tree) in self.job_config.references[name].items():
            if interpolated(tree):
                beside_job = {**merge(self._scalar_defaults(), self.tree), group: tree}
                tree = resolve(
                    beside_job, self.job_config.origin, call_resolvers=self.call_resolvers
                )[group]
            hide_settings(tree)
            parts += [option, self._component(group, tree, ("references", name))]
        return System(*parts)

    def _check(self, settings: type[Settings], tree: Any, prefix: KeyPath) -> Any:
        if prefix:
            for path in [path for path, value in leaves(tree) if value == MISSING and path]:
                if select(tree, path) == MISSING:
                    tree = without(tree, path)
        try:
            return settings.model_validate(tree)
        except ValidationError as error:
            if (patched := self._with_stand_ins(tree, prefix, error)) is not tree:
                return self._check(settings, patched, prefix)
            self.errors.extend(
                explain(error, settings, prefix, self.job_config.origin, self._keys())
            )
            return None

    def _with_stand_ins(self, tree: Any, prefix: KeyPath, error: ValidationError) -> Any:
        """Replace unresolved values, such as `${oc.env:LIMIT}`, with stand-ins, never stored."""
        pending = {} if self.call_resolvers else dict(self.unresolved)
        for finding in error.errors():
            path = tuple(map(str, finding["loc"]))
            is_pending = (*prefix, *path) in pending and "${" in str(finding["input"])
            if is_pending and finding["type"].endswith(("_parsing", "literal_error")):
                # The first of a literal's values, which pydantic gives only as text.
                expected = finding.get("ctx", {}).get("expected")
                number = 0.5 if finding["type"] == "float_parsing" else 1
                tree = assign(tree, path, expected.split("'")[1] if expected else number)
        return tree

    def _keys(self) -> list[str]:
        sections = {group: known_keys(group, self.tree) for group in _SECTIONS}
        sections["output"] = frozenset(OutputSettings.model_fields)
        dotted = [f"{group}.{key}" for group, keys in sections.items() for key in sorted(keys)]
        return [*_TopLevel.model_fields, *dotted]

    def _check_deletions(self) -> None:
        """Refuse a `~key` that deleted nothing, unless it names a real key that is unset."""
        for override in self.job_config.idle_deletions:
            *parents, last = path = key_path(override.key)
            model: type[Settings] | None = _TopLevel
            if parents and path[0] in (*_SECTIONS, "output"):
                kind = select(self.tree, (path[0], "type"))
                model = OutputSettings if path[0] == "output" else settings_class(path[0], kind)
                parents = parents[1:]
            keys = _fields_at(model, tuple(parents)) if model else []
            if last not in keys and override in self.job_config.overrides:
                fix = suggest(last, keys, "~" + override.key.removesuffix(last))
                if not fix.endswith("?"):
                    fix = "name a key, or a list's position from 0, that `--cfg job` shows"
                cause = f"{override} has nothing to delete"
                self.errors.append(InputError(cause, override.origin, fix))

    def _check_measure_names(self) -> None:
        # A rubric's file names its measure, so these names are checked when the job is planned.
        if select(self.tree, ("judge", "rubric")):
            return
        under_drift = [("drift", key) for key in ("measures", "also", "primary", "tolerances")]
        for path in (("measures",), *under_drift, ("require", "min"), ("require", "max")):
            given = as_plain(select(self.tree, path)) or ()
            names: Iterable[Any] = given if isinstance(given, list | dict | tuple) else [given]
            for name in map(str, names):
                # Under `drift`, the user's own measures go by the names that they report.
                if is_import_path(name) or (len(path) > 1 and self._has_own_measures()):
                    continue
                if path[0] == "require" and name in COSTS:
                    continue
                try:
                    find_measure(name, MeasureOptions(), self.job_config.origin(path))
                except InputError as error:
                    # Planning refuses any other name, and knows which measures apply to the case.
                    self.errors += [error] if likely_measure(name) else []

    def _has_own_measures(self) -> bool:
        return any(is_import_path(str(name)) for _, name in leaves(self.tree.get("measures")))


def explain(
    error: ValidationError,
    model: type[BaseModel],
    prefix: KeyPath,
    origin: Callable[[KeyPath], str],
    other_keys: list[str],
) -> Iterator[InputError]:
    """Turn pydantic's findings into errors with a cause, a place and a fix.

    `other_keys` are the job's dotted keys, for a key that was put in the wrong place.
    """
    seen = set()
    for finding in error.errors():
        # A union adds the name of each member that it tried.
        inner = tuple(str(part) for part in finding["loc"] if "[" not in str(part))
        path = (*prefix, *inner)
        if path in seen:
            continue
        seen.add(path)
        key = ".".join(path)
        if finding["type"] == "extra_forbidden":
            fix = _nearest(path, _fields_at(model, inner[:-1]), other_keys)
            yield InputError(f"unknown key {key}", origin(path), fix)
        elif finding["type"] == "missing":
            yield InputError(f"{key} is required", origin(path), f"add {key}=...")
        else:
            message = finding["msg"].removeprefix("Value error, ").replace("tuple", "list")
            given = finding["input"]
            shown = "" if isinstance(given, dict) else f" is {_short(given)}"
            yield InputError(
                f"{key}{shown}: {message[:1].lower()}{message[1:]}",
                origin(path),
                f"correct {key}; `--cfg job` shows a valid job's keys and values",
            )


def is_integer_key(model: type[BaseModel], path: KeyPath) -> bool:
    """Whether the key takes whole numbers alone. Free-form data has no such type."""
    annotation: Any = model
    for key in (key for key in path if not key.isdecimal()):
        inner = _model_in(annotation)
        if inner is None or key not in inner.model_fields:
            return False
        annotation = inner.model_fields[key].annotation
    return _holds(annotation, int) and not _holds(annotation, float)


def _fields_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    for key in path:
        if key in model.model_fields:
            inner = _model_in(model.model_fields[key].annotation)
            if inner is None:
                return []
            model = inner
    return list(model.model_fields)


def _short(value: Any) -> str:
    text = hide(repr(value))
    return text if len(text) <= 80 else f"{text[:77]}..."


def _nearest(path: KeyPath, siblings: list[str], other_keys: list[str]) -> str:
    prefix = "".join(f"{part}." for part in path[:-1])
    elsewhere = [key for key in other_keys if key.rpartition(".")[2] == path[-1]]
    if elsewhere:
        return f"did you mean {' or '.join(elsewhere)}?"
    return suggest(path[-1], [name for name in siblings if name not in ("type", "default")], prefix)


def _holds(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_holds(inner, kind) for inner in get_args(annotation))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
