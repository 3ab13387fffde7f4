"""What a change did to a committed baseline."""

import orjson

from recoeval.drift.notes import differing_parts
from recoeval.evaluation.results import Json

_OPENING_BYTES = 4096


def diff_baseline(before: bytes | None, after: bytes | None) -> Json | None:
    """From a file's content on each side. None where neither is a baseline."""
    old, new = _summary(before), _summary(after)
    if old is None or new is None:
        present = old or new
        status = "added" if old is None else "removed"
        return present and {"name": present["name"], "status": status, "inputs": [], "measures": []}
    moved = [
        {"measure": name, "before": old["measures"].get(name), "after": new["measures"].get(name)}
        for name in differing_parts(old["measures"], new["measures"])
    ]
    inputs = differing_parts(old["inputs"], new["inputs"])
    return {"name": new["name"], "status": "replaced", "inputs": inputs, "measures": moved}


def _summary(content: bytes | None) -> Json | None:
    if content is None or b'"experiment"' not in content[:_OPENING_BYTES]:
        return None
    try:
        head = orjson.loads(content)
        means = {name: mean and float(mean) for name, mean in head["measures"].items()}
        inputs = dict(head["fingerprint_parts"]["inputs"])
        return {"name": str(head["name"]), "measures": means, "inputs": inputs}
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
