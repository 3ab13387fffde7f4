"""Replies, in whatever order they arrive, as the columns of a run."""

from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.systems.adapters.other_keys import advice
from recoeval.systems.adapters.replies import Reply, shown

_NO_CODES = np.empty(0, np.int32)
_NO_REPLY = Reply([])


class Collector:
    def __init__(self, size: int, known: Ids, mapping_key: str | None = None) -> None:
        """`mapping_key` is the setting that says where a reply's parts are, if there is one."""
        self._known, self._mapping_key = known, mapping_key
        self._extra: dict[str, int] = {}
        self._codes: list[Ints] = [_NO_CODES] * size
        self._replies = [_NO_REPLY] * size
        self.latency_ms = np.full(size, np.nan)
        self.errors: dict[int, str] = {}

    def add(self, row: int, reply: Reply, seconds: float = np.nan) -> None:
        """Only the codes are kept, since a large run has tens of millions of ids."""
        codes = self._known.find(reply.ids)
        unknown = np.flatnonzero(codes < 0).tolist()
        extra, start = self._extra, len(self._known)
        codes[unknown] = [extra.setdefault(reply.ids[at], start + len(extra)) for at in unknown]
        self._codes[row] = codes
        self._replies[row] = replace(reply, ids=[])
        self.latency_ms[row] = 1000 * seconds

    def fail(self, row: int, message: str) -> None:
        self.add(row, _NO_REPLY)
        self.errors[row] = message

    def run(self) -> Run:
        self._drop_sources_that_are_no_ids()
        replies = self._replies
        answered = [len(codes) > 0 for codes in self._codes]
        listed = [reply for reply, has_items in zip(replies, answered, strict=True) if has_items]
        has_scores = [reply.scores is not None for reply in listed]
        scores = [
            np.zeros(len(codes)) if reply.scores is None else reply.scores
            for reply, codes in zip(replies, self._codes, strict=True)
        ]
        lists = Ragged.from_rows(self._codes, scores if any(has_scores) else None)
        # Ids outside the corpus were numbered as they came, which depends on timing.
        extra, start = Ids.in_tie_order(self._extra), len(self._known)
        outside = lists.codes >= start
        lists.codes[outside] = start + extra.find(self._extra)[lists.codes[outside] - start]
        is_mixed = any(has_scores) and not all(has_scores)
        texts, evidence = [r.text for r in replies], [r.evidence for r in replies]
        return Run(
            lists,
            extra,
            scored=[reply.scores is not None for reply in replies] if is_mixed else None,
            ties_matter=bool(listed) and all(reply.by_score for reply in listed),
            texts=texts if any(text is not None for text in texts) else None,
            evidence=evidence if any(evidence) else None,
            errors=dict(sorted(self.errors.items())),
            latency_ms=self.latency_ms,
            observations=self._about_other_keys(),
        )

    def _drop_sources_that_are_no_ids(self) -> None:
        """Sources may be links or file names. They are ids if the corpus has any one of them."""
        size = len(self._known)
        keys = {row: reply.ids_from for row, reply in enumerate(self._replies) if reply.ids_from}
        if size and not any((self._codes[row] < size).any() for row in keys):
            for row, key in keys.items():
                reply, self._codes[row] = self._replies[row], _NO_CODES
                self._replies[row] = replace(reply, ids_from=None, ignored=(*reply.ignored, key))

    def _about_other_keys(self) -> list[str]:
        notes = []
        if used := sorted({reply.ids_from for reply in self._replies if reply.ids_from}):
            notes.append(f'Replies had no "items", so {_listed(used)} was read as the list of ids.')
        if ignored := sorted({key for reply in self._replies for key in reply.ignored}):
            notes.append(
                f"The replies' {_listed(ignored)} was ignored, and counts in no measure. "
                f"To have it measured, {advice(ignored, self._mapping_key)}."
            )
        return notes


def _listed(keys: list[str]) -> str:
    return shown(keys)[1:-1].replace("'", '"')
