"""Whose lists stand beside a job's own on its page."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from recoeval.core.job import DEFAULT_KEEP
from recoeval.drift.baseline import opened
from recoeval.drift.readable_ids import readable_ids
from recoeval.drift.shared import on_rows_of
from recoeval.records.outcome import Outcome
from recoeval.records.results import IdRows, Responses, Results
from recoeval.records.verdict import QUESTIONS_DIFFER
from recoeval.render.excerpt import strongest_reference
from recoeval.render.view import View


class Rival(NamedTuple):
    """`readable` gives the id that a stored one stands for.

    `cut_at` is the length at which its stored lists may have been cut.
    """

    name: str
    responses: Responses
    titles: Mapping[str, str]
    readable: Callable[[str], str] = str
    is_unreadable: bool = False
    cut_at: int | None = None


def cut_at(results: Results) -> int | None:
    """None where `output.keep` cut none of the system's lists."""
    longest = _longest(results.responses.items)
    return longest if results.provenance.longest_list > longest else None


def _longest(items: IdRows) -> int:
    return int(items.lengths.max(initial=0))


def _may_be_cut_at(items: IdRows, results: Results) -> int | None:
    """For lists whose full length is not stored: a baseline's, or a reference's."""
    longest, keep = _longest(items), results.config["output"].get("keep") or DEFAULT_KEEP
    is_whole = longest < min(keep, DEFAULT_KEEP) or longest == results.report.case.request.get(
        "limit"
    )
    return None if is_whole else longest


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
        else:
            baseline = opened(baseline, results)
        # A measure that is defined differently now was not compared.
        compared = [n for n, entry in view.comparison.measures.items() if entry.queries]
        responses = Responses(baseline.items, {name: baseline.values[name] for name in compared})
        readable = readable_ids(baseline, results)
        cut = baseline.head.lists_cut_at
        cut = _may_be_cut_at(baseline.items, results) if cut is None else cut
        return Rival("baseline", responses, {}, readable or str, readable is None, cut)
    if peer is not None and (other := peer[1].results) is not None and peer[1].has_lists:
        return Rival(peer[0], other.responses, other.titles, cut_at=cut_at(other))
    if (name := strongest_reference(results)) is not None:
        own = results.systems[name]
        return Rival(name, own, {}, cut_at=_may_be_cut_at(own.items, results))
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
