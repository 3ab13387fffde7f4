"""Measure how well a judge agrees with people, and correct its mean with their labels.

HUMAN   people's labels: judgments, or a query column and a column named after a measure
JUDGED  another such table, or a run folder

The correction needs the labelled rows to be a random sample, which
`recoeval export RUN --format labels` draws.
"""

import argparse
import logging
import math
from collections.abc import Sequence
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.cli.output import chosen_format, print_page
from recoeval.core.errors import Exit
from recoeval.evaluation.label_scales import Cuts
from recoeval.records.calibration import calibrations_json
from recoeval.render.calibration import calibration_page
from recoeval.studies.calibrate import calibrate

logger = logging.getLogger(__name__)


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
    options = parser.parse_with_format(arguments)
    cuts = Cuts(options.relevant_from, options.judge_relevant_from)
    found = calibrate(options.human, options.judged, cuts, options.measure)
    form = chosen_format(options.format)
    blocks = [block for own in found for block in calibration_page(own)]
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
