"""What a change did to a committed baseline."""

from recoeval.core.errors import InputError
from recoeval.drift.acceptance import acceptance_between
from recoeval.drift.baseline_file import BASELINE_FILE, baseline_from
from recoeval.drift.notes import differing_parts
from recoeval.records.baseline import Baseline
from recoeval.records.config_diff import BaselineDiff, MovedMean

_OPENING_BYTES = 4096


def diff_baseline(before: bytes | None, after: bytes | None) -> BaselineDiff | None:
    """From a file's content on each side. None where neither is a baseline."""
    old, new = _baseline(before), _baseline(after)
    if old is None or new is None:
        if (present := old or new) is None:
            return None
        return BaselineDiff(present.head.name, "added" if old is None else "removed", (), ())
    then, now = old.head, new.head
    moved = tuple(
        MovedMean(name, then.measures.get(name), now.measures.get(name))
        for name in differing_parts(then.measures, now.measures)
    )
    inputs = differing_parts(then.fingerprint_parts.inputs, now.fingerprint_parts.inputs)
    accepted = acceptance_between(old, new)
    return BaselineDiff(
        now.name, "replaced", tuple(inputs), moved, accepted.status, accepted.reasons
    )


def _baseline(content: bytes | None) -> Baseline | None:
    if content is None or b'"experiment"' not in content[:_OPENING_BYTES]:
        return None
    try:
        return baseline_from(BASELINE_FILE.parse(content, "a revision"), "a revision")
    except InputError:
        return None
