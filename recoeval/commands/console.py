"""Prints a command's result. Standard output carries JSON or a table, and nothing else."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from recoeval.model.hashing import pretty_json
from recoeval.model.records.outcome import Summary
from recoeval.model.records.record import Json
from recoeval.report.blocks import Block, Paragraph, printable
from recoeval.report.page import Page, caveat_adder, in_text
from recoeval.report.sentences import accept_command, is_acceptable, problems

_NAMED_JOBS = 20


def chosen_format(asked: str | None) -> str:
    return asked or ("table" if sys.stdout.isatty() else "json")


def print_page(blocks: Sequence[Block], printed: Json, form: str) -> None:
    # A reader that stops early, such as `head`, must not change the exit code.
    with suppress(BrokenPipeError):
        if form == "json":
            sys.stdout.write(pretty_json(printed).decode())
        elif form == "markdown":
            from recoeval.report.views import markdown

            sys.stdout.write(markdown(blocks))
        else:
            from recoeval.report.terminal import show

            show(blocks, sys.stdout)
        sys.stdout.flush()


def print_summary(summary: Summary, page: Page, printed: Json, asked: str | None) -> None:
    place = f"Files: {summary.folder}"
    if chosen_format(asked) == "table":
        blocks = [*page.opening, *in_text(page.blocks), *page.ending, Paragraph(place)]
        print_page(blocks, printed, "table")
        return
    print_page([], printed, "json")
    reasons = (note.text for note in summary.reasons)
    headline = " ".join([page.headline, *page.caveats])
    failures = map(caveat_adder(page.definitions), _failures(summary))
    for line in [headline, *reasons, *(own for own in failures if own not in headline), place]:
        print(printable(line, 2000), file=sys.stderr)


def _failures(summary: Summary) -> list[str]:
    failing = [job for job in summary.jobs if problems(job)]
    lines = [
        text if summary.single else f"{job.name}: {text}"
        for job in failing[:_NAMED_JOBS]
        for text in problems(job)
    ]
    acceptable = [job.verdict for job in failing if job.verdict and is_acceptable(job)]
    if acceptable and not any(verdict.baseline.shared for verdict in acceptable):
        lines.append(f"To accept these results: {accept_command(acceptable[0], summary.folder)}")
    return lines
