"""Measure how well a judge agrees with people, and correct its mean with their labels.

HUMAN   people's labels: judgments, or a query column and a column named after a measure
JUDGED  another such table, or a run folder

The correction needs the labelled rows to be a random sample, which
`recoeval export RUN --format labels` draws.
"""

import argparse
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.io.runs.judgments import read_labels
from recoeval.measures.families.judged import NAMES
from recoeval.model.errors import Exit, InputError
from recoeval.model.records.report import STATISTICS, Calibration, calibrations_json
from recoeval.pipeline.evaluation.calibration import Cuts, Labelled, calibration_of
from recoeval.pipeline.evaluation.judging import estimate_sentence
from recoeval.pipeline.evaluation.labels import FEWEST_LABELS, with_run, with_table
from recoeval.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    number,
    printable,
    titled_table,
)
from recoeval.store.job_folder import read_job
from recoeval.store.run_folder import job_folders

logger = logging.getLogger(__name__)

_TITLES = {"kappa": "Cohen's kappa", "alpha": "Krippendorff's alpha", "auc": "AUC"}


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("calibrate", __doc__)
    parser.add_argument("human", type=Path, metavar="HUMAN")
    parser.add_argument("judged", type=Path, metavar="JUDGED")
    parser.add_argument(
        "--relevant-from",
        type=_number,
        metavar="N",
        help="count a grade of N or more as yes, and the rest as no",
    )
    parser.add_argument(
        "--judge-relevant-from",
        type=_number,
        metavar="N",
        help="a different threshold for the judge, if it uses another scale",
    )
    parser.add_argument(
        "--measure", metavar="NAME", help="the measure to check (default: all that have labels)"
    )
    parser.add_argument(
        "--column",
        type=_naming,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column of HUMAN that has the query, item, answer, grade or a measure's labels",
    )
    options = parser.parse_with_format(arguments)
    cuts = Cuts(options.relevant_from, options.judge_relevant_from)
    found = _calibrate(options.human, options.judged, cuts, options.measure, dict(options.column))
    form = chosen_format(options.format)
    blocks = [block for own in found for block in _page(own)]
    print_page(blocks, calibrations_json(found), form)
    for own in found if form == "json" else ():
        logger.info("%s", own.summary)
        for note in own.notes:
            logger.info("%s", note)
    return Exit.DONE


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")


def _naming(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    if not role or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=NAME")
    return role, name


def _calibrate(
    human: Path, judged: Path, cuts: Cuts, measure: str | None, columns: Mapping[str, str]
) -> list[Calibration]:
    """Calibrate the judge on each measure that has enough labels."""
    if human.is_dir():
        fix = "give people's labels first, and the run second"
        raise InputError("people's labels must be a table, not a folder", str(human), fix)
    if judged.is_dir():
        results = read_job(_only_job(judged))
        labels = read_labels(
            human, results.report.measure_names, results.questions.ids, columns, "--column "
        )
        matched = with_run(labels, results, measure)
    else:
        names = [*NAMES, *filter(None, [measure])]
        labels = read_labels(human, names, (), columns, "--column ")
        matched = with_table(labels, read_labels(judged, names), measure)
    enough = [labelled for labelled in matched if len(labelled.rows) >= FEWEST_LABELS]
    if not enough:
        raise _too_few(matched[0], labels.queries[0], human)
    return [calibration_of(labelled, cuts) for labelled in enough]


def _only_job(folder: Path) -> Path:
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if len(jobs) != 1:
        fix = f"name the job whose answers were labelled, such as {jobs[0]}" if jobs else "run it"
        raise InputError(f"this sweep has {len(jobs)} finished jobs", str(folder), fix)
    return jobs[0]


def _too_few(labelled: Labelled, example: str, human: Path) -> InputError:
    cause = (
        f"{len(labelled.rows)} of the labels match rows that the judge scored, which is too few."
    )
    fix = "label a sheet from `recoeval export RUN --format labels`"
    if not labelled.stale and len(queries := labelled.scores.queries):
        fix = f"label more rows, with the judge's ids: it has {queries[0]!r}, and you {example!r}"
    return InputError(" ".join([cause, *labelled.notes]), str(human), fix)


def _page(found: Calibration) -> list[Block]:
    figures = [
        [_TITLES.get(name, name), number(getattr(found, name)), _range(found.intervals[name])]
        for name in STATISTICS
    ]
    confusion = [
        [grade, *(f"{n:,}" for n in row.values())] for grade, row in found.confusion.items()
    ]
    worst = [
        [
            " ".join(filter(None, [entry.query, entry.item])),
            *(f"{entry.human:.3g}", f"{entry.judge:.3g}", printable(entry.reason or "", 200)),
        ]
        for entry in found.disagreements
    ]
    header = ["row", "people", "judge", "the judge's reason"][: 3 + any(row[3] for row in worst)]
    return [
        Heading(found.summary, 1, "good" if found.better_than_chance else "bad"),
        Paragraph(estimate_sentence(found)),
        *titled_table("Agreement with people", ["statistic", "value", "95% interval"], figures),
        *titled_table(
            "Confusion", ["people", *(f"judge {grade}" for grade in found.confusion)], confusion
        ),
        *titled_table(
            "Worst disagreements", header, [r[: len(header)] for r in worst], len(header)
        ),
        Heading("Notes", 3),
        Bullets(found.notes),
    ]


def _range(bounds: tuple[float, float] | None) -> str:
    return "" if bounds is None else f"{bounds[0]:.3f} to {bounds[1]:.3f}"
