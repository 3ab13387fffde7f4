"""Whose lists stand beside a job's own on its page."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from recoeval.drift.unhashing import readable_ids
from recoeval.evaluation.excerpt import strongest_reference
from recoeval.evaluation.results import Responses
from recoeval.render.summary import JobOutcome
from recoeval.render.view import View


class Rival(NamedTuple):
    """`readable` gives the id that a stored one stands for, and `remark` is for the reader."""

    name: str
    responses: Responses
    titles: Mapping[str, str]
    readable: Callable[[str], str] = str
    remark: str = ""


def has_moved(job: JobOutcome) -> bool:
    verdict = job.verdict
    return bool(verdict and verdict["comparison"] and verdict["status"] != "unchanged")


def rival_of(view: View, peer: tuple[str, JobOutcome] | None = None) -> Rival | None:
    """The baseline if anything differs from it; or else a `peer` of the sweep, or a reference."""
    results, baseline = view.results, view.job.baseline
    remark = ""
    if has_moved(view.job):
        if baseline is None:
            remark = "The baseline of this run has since been replaced, so its lists are not shown."
        else:
            responses = Responses(baseline.items, baseline.values)
            if (readable := readable_ids(baseline, results)) is not None:
                return Rival("baseline", responses, {}, readable)
            remark = "The baseline's ids were hashed with another key, so they match nothing here."
            return Rival("baseline", responses, {}, remark=remark)
    if peer is not None and (other := peer[1].results) is not None and peer[1].has_lists:
        return Rival(peer[0], other.responses, other.titles, remark=remark)
    if (name := strongest_reference(results)) is not None:
        return Rival(name, results.systems[name], {}, remark=remark)
    return None
