"""`diff A B`: run B against run A, as the gate would see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from recoeval.config.validation import stored_drift, stored_require, with_gate_overrides
from recoeval.core.errors import Exit, InputError
from recoeval.core.job import Label
from recoeval.core.stored import Json
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.drift.verdict import verdict_of
from recoeval.evaluation.gated import under_gate
from recoeval.records.config_diff import DIFF_OUTPUT
from recoeval.records.job_folder import read_job
from recoeval.records.outcome import Outcome
from recoeval.records.record import as_json
from recoeval.records.results import Results
from recoeval.records.verdict import BaselinePlace, Mode
from recoeval.render.blocks import Block, Bullets, Heading, Paragraph
from recoeval.render.job_sections import job_blocks
from recoeval.render.sentences import job_headline, state
from recoeval.runner.run_folder import job_folders


class Shown(NamedTuple):
    blocks: list[Block]
    printed: Json
    exit_code: Exit


@dataclass(frozen=True)
class RunDiff:
    """`overrides` change the gate's settings. Only `is_gate` makes a regression an exit code."""

    overrides: Sequence[str]
    is_gate: bool
    is_public: bool

    def between(self, before: Path, after: Path) -> Shown:
        listed = job_folders(after)
        old, new = ({n: f for n, f in jobs.items() if f} for jobs in (job_folders(before), listed))
        unfinished = Exit.INCOMPLETE if len(new) < len(listed) else Exit.DONE
        if len(old) == len(new) == 1:
            job = self._compared(str(after), *old.values(), *new.values())
            subject = Paragraph(f"{after} against the baseline {before}", "quiet")
            blocks = [Heading(job_headline(job), 1), subject, *self._details(job)]
            return Shown(blocks, as_json(job.verdict), self._code(job.exit_code, unfinished))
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
        blocks = [Heading(f"Gate failed. {heading}" if code else heading, 1)]
        lines = [*(f"Added: {name}" for name in added), *(f"Removed: {name}" for name in removed)]
        blocks += [Bullets(lines)] if lines else []
        for job in moved:
            blocks += [Heading(job.name), Paragraph(job_headline(job)), *self._details(job)]
        verdicts = [{"name": job.name, "verdict": as_json(job.verdict)} for job in jobs]
        printed = {"jobs": verdicts, "added": added, "removed": removed}
        return Shown(blocks, printed | {"format": DIFF_OUTPUT.version}, code)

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
        new = replace(new, report=report, config=config)
        finding = against_baseline(baseline_of(old), new, drift)
        place = BaselinePlace(str(before), "run", False)
        mode: Mode = "gate" if self.is_gate else "diff"
        verdict = verdict_of(finding, new, stored_require(config), mode, place)
        return Outcome(Label(name=name, redact=new.redact), after, new, verdict)


def _measured(folder: Path) -> Results:
    results = read_job(folder)
    if not results.report.is_measured:
        cause = f"a run with the status {results.report.status} has no results to compare"
        raise InputError(cause, str(folder), "name a run that answered every query")
    return results
