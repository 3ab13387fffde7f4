"""Compare the results of two runs, or the configs of two git revisions.

recoeval diff A B [--gate]           two run folders; add drift.* or require.* to set limits
recoeval diff REV [REV] [overrides]  resolved configs of two git revisions, or of the work tree
                                     and its merge base with one; nothing is run
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from recoeval.commands.arguments import Parser
from recoeval.commands.config_diff import config_diff_page, diff_revisions
from recoeval.commands.console import chosen_format, print_page
from recoeval.config.validation import stored_drift, stored_require, with_gate_overrides
from recoeval.model.errors import Exit, InputError
from recoeval.model.job import Label
from recoeval.model.records.outcome import Outcome
from recoeval.model.records.record import Json, as_json
from recoeval.model.records.results import Results
from recoeval.model.records.studies import DIFF_OUTPUT
from recoeval.model.records.verdict import BaselinePlace, Mode
from recoeval.pipeline.evaluation.design import under_gate
from recoeval.pipeline.gate.comparing import against_baseline
from recoeval.pipeline.gate.verdict import verdict_of
from recoeval.report.blocks import Block, Bullets, Heading, Paragraph
from recoeval.report.job import job_blocks
from recoeval.report.page import Page
from recoeval.report.sentences import job_headline, job_sentences, state
from recoeval.store.baselines import baseline_of
from recoeval.store.job_folder import read_job
from recoeval.store.run_folder import job_folders


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("diff", __doc__)
    parser.add_argument("words", nargs="+", metavar="A B | REV", help="what to compare")
    parser.add_argument("--gate", action="store_true", help="for two runs: exit as the gate would")
    options = parser.parse_with_format(arguments)
    form = chosen_format(options.format)
    # A job's folder may have `=` in its name.
    overrides = [w for w in options.words if ("=" in w or w[:1] == "~") and not Path(w).is_dir()]
    sides = [word for word in options.words if word not in overrides]
    if not 1 <= len(sides) <= 2:
        parser.error("name two run folders, or one or two git revisions")
    is_about_the_gate = all(
        word.lstrip("+").startswith(("drift.", "require.")) for word in overrides
    )
    if len(sides) == 2 and is_about_the_gate and all(Path(side).is_dir() for side in sides):
        shown = _RunDiff(overrides, options.gate, form == "markdown").between(*map(Path, sides))
        print_page(shown.blocks, shown.printed, form)
        return shown.exit_code
    if options.gate:
        parser.error("--gate needs two run folders; to gate against a revision, set drift.against")
    diff = diff_revisions(sides, overrides)
    print_page(config_diff_page(diff), diff.to_json(), form)
    for experiment in diff.experiments:
        if "after" in experiment.errors:
            raise InputError(f"{experiment.name}: {experiment.errors['after']}")
    return Exit.DONE


class _DiffOutput(NamedTuple):
    blocks: list[Block]
    printed: Json
    exit_code: Exit


@dataclass(frozen=True)
class _RunDiff:
    """Compares one run with another, as the gate would.

    `overrides` change the gate's settings. Only `is_gate` makes a regression an exit code.
    """

    overrides: Sequence[str]
    is_gate: bool
    is_public: bool

    def between(self, before: Path, after: Path) -> _DiffOutput:
        listed = job_folders(after)
        old, new = ({n: f for n, f in jobs.items() if f} for jobs in (job_folders(before), listed))
        unfinished = Exit.INCOMPLETE if len(new) < len(listed) else Exit.DONE
        if len(old) == len(new) == 1:
            job = self._compared(str(after), *old.values(), *new.values())
            (first, *caveats), subject = (
                job_sentences(job),
                f"{after} against the baseline {before}",
            )
            blocks = _drawn(Page(first, "plain", caveats, subject, self._details(job)), [job])
            return _DiffOutput(blocks, as_json(job.verdict), self._code(job.exit_code, unfinished))
        jobs = [self._compared(name, old[name], new[name]) for name in new if name in old]
        if not jobs:
            fix = "name one job's folder from each"
            raise InputError("the runs have no job of the same name", f"{before} and {after}", fix)
        added, removed = [n for n in new if n not in old], [n for n in old if n not in new]
        moved = [job for job in jobs if state(job) != "unchanged"]
        # As at the gate, a job without a baseline fails, and so does a baseline without a job.
        unmatched = Exit.FAILED if added or removed else Exit.DONE
        code = self._code(unmatched, unfinished, *(job.exit_code for job in jobs))
        heading = f"{len(moved)} of {len(jobs)} shared jobs differ from {before}."
        lines = [*(f"Added: {name}" for name in added), *(f"Removed: {name}" for name in removed)]
        blocks = [Bullets(lines)] if lines else []
        for job in moved:
            blocks += [Heading(job.name), Paragraph(job_headline(job)), *self._details(job)]
        blocks = _drawn(Page("Gate failed. " * bool(code) + heading, blocks=blocks), jobs)
        verdicts = [{"name": job.name, "verdict": as_json(job.verdict)} for job in jobs]
        printed = {"jobs": verdicts, "added": added, "removed": removed}
        return _DiffOutput(blocks, printed | {"format": DIFF_OUTPUT.version}, code)

    def _code(self, *codes: Exit) -> Exit:
        return max(codes) if self.is_gate else Exit.DONE

    def _details(self, job: Outcome) -> list[Block]:
        return job_blocks(job, public=self.is_public, brief=True)

    def _compared(self, name: str, before: Path, after: Path) -> Outcome:
        old, new = _measured(before), _measured(after)
        config = with_gate_overrides(new.config, self.overrides)
        config["output"] = {**config["output"], "redact": old.redact or new.redact}
        drift, report = stored_drift(config), new.report
        if self.overrides:
            gate = drift.model_copy(update={"type": "gate"})
            report = replace(
                report, definitions=under_gate(report.definitions, gate, report.dialect)
            )
        new = replace(new, report=report, config=config, titles={**old.titles, **new.titles})
        finding = against_baseline(baseline_of(old), new, drift)
        place = BaselinePlace(str(before), "run", False)
        mode: Mode = "gate" if self.is_gate else "diff"
        verdict = verdict_of(finding, new, stored_require(config), mode, place)
        return Outcome(Label(name=name, redact=new.redact), after, new, verdict)


def _drawn(page: Page, jobs: Sequence[Outcome]) -> list[Block]:
    page = replace(page, definitions=[job.report.definitions for job in jobs if job.report])
    return [*page.opening, *page.blocks]


def _measured(folder: Path) -> Results:
    results = read_job(folder)
    if not results.report.is_measured:
        cause = f"a run with the status {results.report.status} has no results to compare"
        raise InputError(cause, str(folder), "name a run that answered every query")
    return results
