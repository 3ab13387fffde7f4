"""Prints a command's result. Standard output carries JSON or a table, and nothing else."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from recoeval.model.hashing import pretty_json
from recoeval.model.records.outcome import Summary
from recoeval.model.records.record import Json
from recoeval.report.blocks import Block, Paragraph, printable
from recoeval.report.sentences import accept_command, headline, is_acceptable, problems
from recoeval.report.summary import footer, markdown, page

_NAMED_JOBS = 20


def chosen_format(asked: str | None) -> str:
    return asked or ("table" if sys.stdout.isatty() else "json")


def print_page(blocks: Sequence[Block], printed: Json, form: str) -> None:
    # A reader that stops early, such as `head`, must not change the exit code.
    with suppress(BrokenPipeError):
        if form == "json":
            sys.stdout.write(pretty_json(printed).decode())
        elif form == "markdown":
            sys.stdout.write(markdown(blocks))
        else:
            from recoeval.report.terminal import show

            show(blocks, sys.stdout)
        sys.stdout.flush()


def print_summary(summary: Summary, printed: Json, asked: str | None) -> None:
    place = f"Files: {summary.folder}"
    if chosen_format(asked) == "table":
        blocks = [*page(summary, public=False), *footer(summary), Paragraph(place)]
        print_page(blocks, printed, "table")
        return
    print_page([], printed, "json")
    reasons = (note.text for note in summary.reasons)
    for line in [headline(summary), *reasons, *_failures(summary), place]:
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
