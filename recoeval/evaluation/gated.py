"""Which of a job's measures the gate checks, and within which limits."""

from collections.abc import Mapping
from dataclasses import replace

from recoeval.core.errors import InputError, suggest
from recoeval.core.job import COSTS, DriftSettings, RequireSettings
from recoeval.measures.families.item_groups import EVERY_GROUP
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure
from recoeval.records.report import Definition


def canonical_name(name: str, measured: Mapping[str, Definition], dialect: str, key: str) -> str:
    """As the job reports the measure that the setting `key` names in any spelling."""
    if name in measured:
        return name
    own = name.replace(":", ".").rpartition(".")[2]
    found = own if ":" in name else find_measure(name, MeasureOptions(dialect), key).name
    if found not in measured:
        fix = f"add it to `measures`; {suggest(found, measured)}"
        raise InputError(f"{found} is not among this job's measures", key, fix)
    return found


def canonical_names(
    name: str, measured: Mapping[str, Definition], dialect: str, key: str
) -> list[str]:
    """As `canonical_name`, where a name such as `recall/supplier/*` stands for several."""
    if not name.endswith(EVERY_GROUP):
        return [canonical_name(name, measured, dialect, key)]
    start = name[:-1].casefold()
    if not (found := [own for own in measured if own.casefold().startswith(start)]):
        raise InputError(f"{name} matches none of this job's measures", key, "name other groups")
    return found


def under_gate(
    measured: Mapping[str, Definition], drift: DriftSettings, dialect: str
) -> dict[str, Definition]:
    def names(key: str, given: list[str]) -> dict[str, str]:
        """From each canonical name to the given one. A group's own name overrules `/*`."""
        found = {}
        for name in sorted(given, key=lambda name: not name.endswith(EVERY_GROUP)):
            try:
                for own in canonical_names(name, measured, dialect, f"drift.{key}"):
                    found[own] = name
            except InputError:
                # An experiment's gate may name a measure that a run without a gate leaves out.
                if drift.type != "none" or not _is_a_measure(name, dialect):
                    raise
        return found

    gated = {name for name, definition in measured.items() if definition.ranks_systems}
    if drift.measures is not None:
        gated = set(names("measures", list(drift.measures)))
    primary = set(names("primary", [drift.primary] if drift.primary else []))
    gated |= primary | set(names("also", list(drift.also)))
    spelt = names("tolerances", list(drift.tolerances))
    own = {name: drift.tolerances[given] for name, given in spelt.items()}
    return {
        name: replace(
            definition,
            gated=name in gated,
            tolerance=own.get(name, drift.tolerance) if name in gated else None,
            own_tolerance=name in own,
            primary=name in primary,
        )
        for name, definition in measured.items()
    }


def _is_a_measure(name: str, dialect: str) -> bool:
    try:
        return ":" in name or bool(find_measure(name, MeasureOptions(dialect)))
    except InputError:
        return False


def required_names(
    require: RequireSettings, measured: Mapping[str, Definition], dialect: str
) -> dict[str, list[str]]:
    """The canonical names of the values that each fixed limit is for."""
    return {
        name: [name]
        if name in COSTS
        else canonical_names(name, measured, dialect, f"require.{key}")
        for key, limits in (("min", require.min), ("max", require.max))
        for name in limits
    }
