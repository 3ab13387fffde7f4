"""What a change did to a committed baseline."""

from recoeval.core.errors import InputError
from recoeval.drift.baseline_file import BASELINE_FILE, head_from
from recoeval.drift.notes import differing_parts
from recoeval.records.baseline import BaselineHead
from recoeval.records.config_diff import BaselineDiff, MovedMean

_OPENING_BYTES = 4096


def diff_baseline(before: bytes | None, after: bytes | None) -> BaselineDiff | None:
    """From a file's content on each side. None where neither is a baseline."""
    old, new = _head(before), _head(after)
    if old is None or new is None:
        if (present := old or new) is None:
            return None
        return BaselineDiff(present.name, "added" if old is None else "removed", (), ())
    moved = tuple(
        MovedMean(name, old.measures.get(name), new.measures.get(name))
        for name in differing_parts(old.measures, new.measures)
    )
    inputs = differing_parts(old.fingerprint_parts.inputs, new.fingerprint_parts.inputs)
    return BaselineDiff(new.name, "replaced", tuple(inputs), moved)


def _head(content: bytes | None) -> BaselineHead | None:
    if content is None or b'"experiment"' not in content[:_OPENING_BYTES]:
        return None
    try:
        return head_from(BASELINE_FILE.parse(content, "a revision"), "a revision")
    except InputError:
        return None
