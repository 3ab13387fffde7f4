"""Resolved configs against a git revision, as a page."""

from collections import defaultdict
from collections.abc import Sequence

from recoeval.records.config_diff import BaselineDiff, ExperimentDiff, JobDiff, RevisionDiff
from recoeval.records.verdict import MET
from recoeval.render.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    counted,
    number,
    titled_table,
)
from recoeval.render.job_sections import config_table

_EFFECTS = {
    "comparable": "The baseline stays comparable.",
    "incomparable": "The baseline becomes incomparable.",
    "depends": "The baseline may become incomparable.",
    "new-name": "The baseline is no longer found.",
}
_NAMED_JOBS = 4


def config_diff_page(diff: RevisionDiff) -> list[Block]:
    experiments, options = diff.experiments, diff.options
    touched = [e for e in experiments if e.is_touched]
    base = f" (at the merge base, {diff.merge_base[:12]})" if diff.merge_base else ""
    between = f"between {diff.before}{base} and {diff.after}"
    if not (experiments or options or diff.baselines):
        return [Heading(f"No experiment to compare {between}.", 1)]
    share = f"{len(touched)} of {counted(len(experiments), 'experiment')}"
    if diff.baselines:
        share += f" and {counted(len(diff.baselines), 'baseline')}"
    blocks: list[Block] = [Heading(f"Config diff: {share} changed {between}.", 1)]
    blocks += [*_acceptances(diff.baselines), *_baselines(diff.baselines)]
    for experiment in touched:
        blocks += [Heading(experiment.name), *_experiment(experiment)]
    for option in options:
        blocks += [Heading(option.name), *config_table(option.changes)[1:]]
    return blocks


def _acceptances(baselines: Sequence[BaselineDiff]) -> list[Block]:
    """A change that accepts its own regression passes the gate, so its reviewer must see that."""
    blocks: list[Block] = []
    for baseline in sorted(baselines, key=lambda baseline: baseline.verdict != "regressed"):
        if baseline.verdict is not None:
            lead = "This change accepts a regression. " * (baseline.verdict == "regressed")
            text = (
                f"{lead}{baseline.name}, against the baseline that it replaces: {baseline.verdict}."
            )
            blocks.append(Paragraph(text, "plain" if baseline.verdict in MET else "bad"))
            blocks += [Bullets(baseline.reasons)] if baseline.reasons else []
    return blocks


def _baselines(baselines: Sequence[BaselineDiff]) -> list[Block]:
    rows = []
    for baseline in baselines:
        inputs = ", ".join(baseline.inputs)
        status = f"replaced, with other {inputs}" if inputs else baseline.status
        values = [
            [moved.measure, number(moved.before), number(moved.after)]
            for moved in baseline.measures
        ]
        rows += [[baseline.name, status, *cells] for cells in values or [["", "", ""]]]
    header = ["baseline", "was", "measure", "before", "after"]
    return titled_table("The gate now compares with these baselines", header, rows, 3)


def _experiment(experiment: ExperimentDiff) -> list[Block]:
    lines = [
        *(f"Invalid {side}: {message}" for side, message in experiment.errors.items()),
        *(f"Added: {name}" for name in experiment.added),
        *(f"Removed: {name}" for name in experiment.removed),
    ]
    blocks: list[Block] = [Bullets(lines)] if lines else []
    alike: dict[str, list[JobDiff]] = defaultdict(list)
    for job in experiment.changed:
        alike[repr([job.changes, job.files, job.why])].append(job)
    for first, *others in alike.values():
        names = [job.job for job in (first, *others)]
        title = ", ".join(names) if len(names) <= _NAMED_JOBS else counted(len(names), "job")
        blocks += [Heading(title, 3), *config_table(first.changes)[1:]]
        files = [f"The content of {', '.join(first.files)} changed."] if first.files else []
        text = " ".join([*files, _EFFECTS[first.baseline], first.why])
        blocks.append(Paragraph(text, "plain" if first.baseline == "comparable" else "bad"))
    return blocks
