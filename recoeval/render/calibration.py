"""A judge's calibration as a page."""

from recoeval.evaluation.judging import estimate_sentence
from recoeval.records.calibration import STATISTICS, Calibration
from recoeval.render.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    number,
    printable,
    titled_table,
)

_TITLES = {"kappa": "Cohen's kappa", "alpha": "Krippendorff's alpha", "auc": "AUC"}


def calibration_page(found: Calibration) -> list[Block]:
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
