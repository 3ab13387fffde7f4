"""Measure how well a judge agrees with people, and correct its mean with their labels.

HUMAN   people's labels: judgments, or a query column and a column named after a measure
JUDGED  another such table, or a run folder

The correction needs the labelled rows to be a random sample, which
`recoeval export RUN --format labels` draws. What is found about a run's judge is stored
beside the run, and leads its summaries if the judge cannot be trusted.
"""

import argparse
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.io.own_files import is_page, replace_own
from recoeval.io.runs.judgments import read_labels
from recoeval.measures.families.judged import NAMES
from recoeval.model.errors import Exit, InputError
from recoeval.model.records.report import STATISTICS, Calibration, Definition, calibrations_json
from recoeval.model.records.results import Results
from recoeval.pipeline.evaluation.calibration import WEAK_BELOW, Cuts, Labelled, calibration_of
from recoeval.pipeline.evaluation.judging import estimate_sentence, lasting_caveats, measures_behind
from recoeval.pipeline.evaluation.labels import FEWEST_LABELS, answer_text, with_run, with_table
from recoeval.pipeline.publish import refresh_views
from recoeval.report.blocks import (
    Block,
    Bullets,
    Facts,
    Heading,
    Paragraph,
    Partial,
    Tone,
    number,
    printable,
    titled_table,
)
from recoeval.report.page import Page, caveat_adder, with_caveats
from recoeval.store.job_folder import add_judge_checks, read_job
from recoeval.store.run_folder import job_folders

logger = logging.getLogger(__name__)

_TITLES = {"kappa": "Cohen's kappa", "alpha": "Krippendorff's alpha", "auc": "AUC"}
_MEANINGS = {
    "agreement": "the share of rows with equal grades",
    "kappa": "agreement beyond chance: 0 is guessing, and 1 is perfect",
    "alpha": "the same, where a near grade counts in part",
    "sensitivity": "the share of people's yes that the judge agrees with",
    "specificity": "the share of people's no that the judge agrees with",
    "auc": "how often a yes scores above a no: 0.5 is guessing",
}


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
    parser.add_argument("--to", type=Path, metavar="FILE", help="also write a page, as .html")
    options = parser.parse_with_format(arguments)
    if options.to and options.to.suffix.lower() not in (".html", ".htm"):
        fix = "end it in .html; a sheet to label comes from `recoeval export RUN --format labels`"
        raise InputError("--to names the page to write", str(options.to), fix)
    cuts = Cuts(options.relevant_from, options.judge_relevant_from)
    results = read_job(_only_job(options.judged)) if options.judged.is_dir() else None
    matched = _matched(
        options.human, results or options.judged, options.measure, dict(options.column)
    )
    found = [calibration_of(labelled, cuts) for labelled in matched]
    if results is not None:
        _store(
            results,
            {
                n: own
                for m, own in zip(matched, found, strict=True)
                for n in measures_behind(m, results)
            },
        )
    printed = calibrations_json(found)
    found.sort(key=lambda own: (own.better_than_chance, own.auc or 0))
    if options.to:
        page = _html(found, f"{options.human} against {options.judged}", results)
        replace_own(options.to, page, is_page, "--to")
    form = chosen_format(options.format)
    say = caveat_adder(_definitions(results))
    print_page(with_caveats([b for own in found for b in _blocks(own)], say), printed, form)
    for own in found if form == "json" else ():
        logger.info("%s", say(own.summary))
        for note in own.notes:
            logger.info("%s", note)
    if options.to:
        logger.info("Wrote %s", options.to)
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


def _matched(
    human: Path, judged: Results | Path, measure: str | None, columns: Mapping[str, str]
) -> list[Labelled]:
    """Match the labels with the judge's scores, for each measure that has enough of them."""
    if human.is_dir():
        fix = "give people's labels first, and the run second"
        raise InputError("people's labels must be a table, not a folder", str(human), fix)
    if isinstance(judged, Results):
        labels = read_labels(
            human, judged.report.measure_names, judged.questions.ids, columns, "--column "
        )
        matched = with_run(labels, judged, measure)
    else:
        names = [*NAMES, *filter(None, [measure])]
        labels = read_labels(human, names, (), columns, "--column ")
        matched = with_table(labels, read_labels(judged, names), measure)
    enough = [labelled for labelled in matched if len(labelled.rows) >= FEWEST_LABELS]
    if not enough:
        raise _too_few(matched[0], labels.queries[0], human)
    return enough


def _store(results: Results, found: dict[str, Calibration]) -> None:
    assert results.folder is not None
    try:
        add_judge_checks(results.folder, results, found)
    except InputError as error:
        logger.warning("The run's summaries do not show this: %s", error.cause)
    else:
        refresh_views(results.folder, "the judge's check")


def _only_job(folder: Path) -> Path:
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if len(jobs) != 1:
        fix = f"name the job whose answers were labelled, such as {jobs[0]}" if jobs else "run it"
        raise InputError(f"this sweep has {len(jobs)} finished jobs", str(folder), fix)
    return jobs[0]


def _too_few(labelled: Labelled, example: str, human: Path) -> InputError:
    cause = (
        f"the judge cannot be trusted yet: {len(labelled.rows)} of the labels match rows that it "
        "scored, which is too few."
    )
    fix = "label a sheet from `recoeval export RUN --format labels`"
    if not labelled.stale and len(queries := labelled.scores.queries):
        fix = f"label more rows, with the judge's ids: it has {queries[0]!r}, and you {example!r}"
    return InputError(" ".join([cause, *labelled.notes]), str(human), fix)


def _tone(found: Calibration) -> Tone:
    if not found.better_than_chance:
        return "bad"
    return "plain" if (found.auc or 0) < WEAK_BELOW else "good"


def _blocks(found: Calibration) -> list[Block]:
    worst = [
        [
            " ".join(filter(None, [entry.query, entry.item])),
            *(f"{entry.human:.3g}", f"{entry.judge:.3g}", printable(entry.reason or "", 200)),
        ]
        for entry in found.disagreements
    ]
    header = ["row", "people", "judge", "the judge's reason"][: 3 + any(row[3] for row in worst)]
    return [
        Heading(found.summary, 1, _tone(found)),
        Paragraph(estimate_sentence(found)),
        *_tables(found),
        *titled_table(
            "Worst disagreements", header, [r[: len(header)] for r in worst], len(header)
        ),
        Heading("Notes", 3),
        Bullets(found.notes),
    ]


def _tables(found: Calibration, suffix: str = "") -> list[Block]:
    figures = [
        [_TITLES.get(name, name), number(getattr(found, name)), _range(found.intervals[name])]
        for name in STATISTICS
    ]
    confusion = [
        [grade, *(f"{n:,}" for n in row.values())] for grade, row in found.confusion.items()
    ]
    grades = ["people", *(f"judge {grade}" for grade in found.confusion)]
    caption = "Each cell counts the rows with people's grade on the left and the judge's above."
    return [
        *titled_table(
            f"Agreement with people{suffix}", ["statistic", "value", "95% interval"], figures
        ),
        *titled_table(f"Confusion{suffix}", grades, confusion, caption=caption),
    ]


def _html(found: Sequence[Calibration], subject: str, results: Results | None) -> bytes:
    """Draw the judge's page. The first calibration is the worst, and gives the headline."""
    from recoeval.report.views import html

    headline, _, rest = found[0].summary.partition(". ")
    blocks: list[Block] = [Paragraph(own.summary) for own in found[1:]]
    for own in found:
        suffix = f": {own.measure}" * (len(found) > 1)
        worst = [(entry, _texts(results, entry.query, entry.item)) for entry in own.disagreements]
        blocks += [
            *_tables(own, suffix),
            Heading(f"Worst disagreements{suffix}", 3),
            Partial("disagreements.html", {"worst": worst}),
            Heading(f"Corrected mean{suffix}", 3),
            *(Paragraph(estimate_sentence(own)), Bullets(own.notes)),
        ]
    terms = Facts([(_TITLES.get(name, name), text) for name, text in _MEANINGS.items()])
    blocks += [Heading("What the figures mean", 3), terms]
    tone, definitions = _tone(found[0]), _definitions(results)
    return html(Page(f"{headline}.", tone, [rest], subject, blocks, definitions=definitions))


def _definitions(results: Results | None) -> list[dict[str, Definition]]:
    """Return the run's definitions, without what an earlier check of the judge found."""
    known = results.report.definitions if results else {}
    return [{n: replace(own, label=", ".join(lasting_caveats(own))) for n, own in known.items()}]


def _texts(results: Results | None, query: str, item: str | None) -> dict[str, str | None]:
    """Return what was judged, where the run has it."""
    if results is None:
        return {}
    row, asked = results.questions.ids.index(query), results.questions.texts
    judged = results.titles.get(item) if item else answer_text(results.responses, row)
    return {"Question": asked[row] if asked else None, "Item" if item else "Answer": judged}


def _range(bounds: tuple[float, float] | None) -> str:
    return "" if bounds is None else f"{bounds[0]:.3f} to {bounds[1]:.3f}"
