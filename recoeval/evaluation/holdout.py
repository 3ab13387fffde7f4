"""`case.holdout`: the test side is the queries set aside, and validation has the rest."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from recoeval.core.arrays import Mask
from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.errors import InputError
from recoeval.evaluation.clusters import cluster_labels

_VALIDATION = "This is the validation side, for choosing settings; report the test side's values."


def is_set_aside(keys: Sequence[str], share: float) -> Mask:
    """By the key alone, so neither a seed nor other queries can move a query."""
    hashes = b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys)
    aside: Mask = np.frombuffer(hashes, ">u8") / 2.0**64 < share
    return aside


def on_part(case: Case, settings: CaseSettings) -> Case:
    notes = [_VALIDATION] if settings.part == "validation" else []
    if settings.holdout is not None:
        labels = cluster_labels(case, settings.cluster)
        keys = [label or query for label, query in zip(labels, case.queries.ids, strict=True)]
        is_test = is_set_aside(keys, settings.holdout)
        rows = np.flatnonzero(is_test == (settings.part == "test"))
        counts = f"case.holdout sets {is_test.sum():,} of {len(keys):,} queries aside for the test"
        if not len(rows):
            cause = f"the {settings.part} side is empty: {counts}"
            raise InputError(cause, "case.holdout", "choose a share nearer 0.5, or add queries")
        case = case.take(rows)
        notes.append(f"{counts}; only the {len(rows):,} of the {settings.part} side were run.")
    if not notes:
        return case
    details = {**case.details, "part": settings.part}
    return replace(case, details=details, observations=(*case.observations, *notes))
