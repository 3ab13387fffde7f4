"""The values that differ between two resolved configs."""

from collections.abc import Iterator, Mapping
from typing import Any

from recoeval.core.secrets import is_same_setting
from recoeval.records.verdict import SettingChange


def config_changes(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> tuple[SettingChange, ...]:
    """A swapped option shows as `retriever`, and not also as `retriever.type`."""
    old, new = dict(_flat(before)), dict(_flat(after))
    changed = [
        key for key in old.keys() | new.keys() if not is_same_setting(old.get(key), new.get(key))
    ]
    return tuple(
        SettingChange(key, old.get(key), new.get(key))
        for key in sorted(changed)
        if not (key.endswith(".type") and key.removesuffix(".type") in changed)
    )


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, "" if prefix + key == "choices" else f"{prefix}{key}.")
        else:
            yield prefix + key, value
