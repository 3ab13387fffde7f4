"""Limits that a change loosened. It is judged under its own, so its reviewer must see them."""

from collections.abc import Iterator, Mapping
from typing import Any

from recoeval.core.errors import InputError
from recoeval.core.job import DriftSettings, Job
from recoeval.core.tolerances import amount, spelt
from recoeval.evaluation.gated import under_gate
from recoeval.records.report import Report
from recoeval.render.blocks import setting


def loosened(old: Job, new: Job, report: Report) -> list[str]:
    """Each as its key with the old value and the new. `report` is the new job's."""
    changes = [
        *_of_the_rule(old.drift, new.drift, report),
        *_of_the_measures(old, new, report),
        *_of_fixed_limits(old, new),
        *_of_the_case(old.config["case"], new.config["case"]),
    ]
    return list(dict.fromkeys(changes))


def _moved(key: str, before: Any, after: Any) -> str:
    return f"{key} ({setting(before)} to {setting(after)})"


def _is_wider(before: float | str | None, after: float | str | None, value: float) -> bool:
    return before is not None and (after is None or amount(after, value) > amount(before, value))


def _of_the_rule(old: DriftSettings, new: DriftSettings, report: Report) -> Iterator[str]:
    leading = next(filter(None, map(report.system.measures.get, report.gated_measures)), 1.0)
    scales = {"min_effect": 1.0, "max_unanswered": 1.0, "latency": 1.0, "max_drop": leading}
    is_looser = {
        **{
            key: _is_wider(getattr(old, key), getattr(new, key), own) for key, own in scales.items()
        },
        "type": old.type == "gate" != new.type,
        "alpha": new.alpha < old.alpha,
        "exact": old.exact > new.exact,
        # Each of these takes power from some test, or moves what it compares with.
        "primary": old.primary != new.primary,
        "seeds": old.seeds != new.seeds,
        "anchor": old.anchor not in (None, new.anchor),
        "against": old.against not in (None, new.against),
    }
    for key in (key for key, holds in is_looser.items() if holds):
        yield _moved(f"drift.{key}", getattr(old, key), getattr(new, key))


def _of_the_measures(old: Job, new: Job, report: Report) -> Iterator[str]:
    if dropped := [n for n in old.measures if n not in (*new.measures, *report.definitions)]:
        yield f"measures (without {', '.join(dropped)})"
    try:
        # Without a gate, a name that today's job does not measure is passed over.
        lenient = old.drift.model_copy(update={"type": "none"})
        then = under_gate(report.definitions, lenient, report.dialect)
    except InputError:
        yield "the gate's measures (it named one that is gone)"
        return
    for name in report.measure_names:
        before, after = then[name], report.definitions[name]
        if before.gated and not after.gated:
            yield f"{name} (no longer gated)"
        elif _is_wider(before.tolerance, after.tolerance, report.system.measures[name] or 0):
            is_own = before.own_tolerance or after.own_tolerance
            key = f"drift.tolerances.{name}" if is_own else "drift.tolerance"
            yield _moved(key, spelt(before.tolerance or 0), spelt(after.tolerance or 0))


def _of_fixed_limits(old: Job, new: Job) -> Iterator[str]:
    for kind, sign in (("min", 1), ("max", -1)):
        now = getattr(new.require, kind)
        for name, limit in getattr(old.require, kind).items():
            if name not in now or sign * now[name] < sign * limit:
                yield _moved(f"require.{kind}.{name}", limit, now.get(name))


def _of_the_case(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    if any(rule not in new["constraints"] for rule in old["constraints"]):
        yield "case.constraints (a rule is gone or changed)"
    is_looser = {
        "slices": old["slices"] != new["slices"]
        and (old["slices"] is not None or not new["slices"]),
        "users": old.get("users") is not None and new.get("users") is None,
        "cluster": new.get("cluster") not in (None, old.get("cluster")),
        "max_queries": new["max_queries"] not in (None, old["max_queries"]),
        "allow_seen": new["allow_seen"] and not old["allow_seen"],
    }
    for key in (key for key, holds in is_looser.items() if holds):
        yield _moved(f"case.{key}", old.get(key), new.get(key))
