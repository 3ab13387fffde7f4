"""Whose lists stand beside a job's own on its page."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from recoeval.drift.readable_ids import readable_ids
from recoeval.drift.shared import on_rows_of
from recoeval.records.outcome import Outcome
from recoeval.records.results import Responses
from recoeval.records.verdict import QUESTIONS_DIFFER
from recoeval.render.excerpt import strongest_reference
from recoeval.render.view import View


class Rival(NamedTuple):
    """`readable` gives the id that a stored one stands for."""

    name: str
    responses: Responses
    titles: Mapping[str, str]
    readable: Callable[[str], str] = str
    is_unreadable: bool = False


def has_moved(job: Outcome) -> bool:
    verdict = job.verdict
    return bool(verdict and verdict.comparison and verdict.status != "unchanged")


def rival_of(view: View, peer: tuple[str, Outcome] | None = None) -> Rival | None:
    """The baseline if anything differs from it; or else a `peer` of the sweep, or a reference."""
    results, baseline = view.results, view.job.baseline
    is_paired = not view.verdict.texts(QUESTIONS_DIFFER)
    if baseline is not None and view.comparison and has_moved(view.job) and is_paired:
        if view.verdict.queries is not None:
            baseline = on_rows_of(baseline, results)
        # A measure that is defined differently now was not compared.
        compared = [n for n, entry in view.comparison.measures.items() if entry.queries]
        responses = Responses(baseline.items, {name: baseline.values[name] for name in compared})
        readable = readable_ids(baseline, results)
        return Rival("baseline", responses, {}, readable or str, is_unreadable=readable is None)
    if peer is not None and (other := peer[1].results) is not None and peer[1].has_lists:
        return Rival(peer[0], other.responses, other.titles)
    if (name := strongest_reference(results)) is not None:
        return Rival(name, results.systems[name], {})
    return None


def remark_on(rival: Rival | None, job: Outcome) -> str:
    if rival is not None and rival.is_unreadable:
        return "The baseline's ids were hashed with another key, so they match nothing here."
    if job.verdict and job.verdict.texts(QUESTIONS_DIFFER):
        return "The baseline had other questions, so its responses are not shown."
    if job.baseline is None and has_moved(job):
        if job.verdict and job.verdict.against:
            return "The old system's lists were not stored, so they are not shown."
        return "The baseline of this run has since been replaced, so its lists are not shown."
    return ""
