"""A name for another run's system: what it is, and how it differs from the one under review."""

from collections.abc import Mapping
from typing import Any

import orjson

from recoeval.records.results import Results

_NAMED_SETTINGS, _LONGEST_VALUE = 3, 40


def rival_name(rival: Results, own: Results) -> str:
    name = rival.report.system.name
    if differing := _differing_settings(rival.config, own.config):
        more = " and other settings" * (len(differing) > _NAMED_SETTINGS)
        return f"{name} with {', '.join(differing[:_NAMED_SETTINGS])}{more}"
    if name != own.report.system.name:
        return name
    made = rival.provenance
    if made.git_commit and made.git_commit != own.provenance.git_commit:
        return f"{name} at commit {made.git_commit[:7]}"
    return f"{name} as run at {made.generated_at}"


def _differing_settings(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> list[str]:
    """Of the parts that are of one type in both runs. The system's name tells the others."""
    differing = []
    for group in ("retriever", "strategy", "provider"):
        one, other = theirs[group], ours[group]
        if one.get("type") == other.get("type"):
            keys = sorted(key for key in {*one, *other} if one.get(key) != other.get(key))
            differing += [_setting(f"{group}.{key}", one.get(key)) for key in keys]
        elif group == "provider":
            differing.append(_setting(group, one.get("type")))
    return differing + [_setting("seed", theirs["seed"])] * (theirs["seed"] != ours["seed"])


def _setting(key: str, value: Any) -> str:
    # These may hold an address with a password, or headers, and the name reaches summary.md.
    if isinstance(value, dict | list) or "://" in str(value):
        return f"another {key}"
    text = value if isinstance(value, str) else orjson.dumps(value, default=str).decode()
    return f"{key}={text}" if len(text) <= _LONGEST_VALUE else f"another {key}"
