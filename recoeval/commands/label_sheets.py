"""Sheets for people to label. They hold what the judge saw, and nothing of what it said."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from recoeval.config.groups import settings_class
from recoeval.config.interpolation import resolve
from recoeval.io.runs.judgments import RELEVANCE, STAMP, is_label_sheet
from recoeval.io.spreadsheets import Cell, csv_text
from recoeval.measures.contexts import ABOUT_CONTEXTS, Passage, contexts_of
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Queries, Run, stored_messages, transcript
from recoeval.model.components import CaseSettings
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.ids import Ids, encode
from recoeval.model.records.results import IdRows, Results
from recoeval.pipeline.evaluation.labels import (
    answer_stamp,
    answer_text,
    judged_measures,
    row_stamp,
    seen_by_judge,
)
from recoeval.pipeline.evaluation.unjudged import holes_by_influence, moved_by_holes, pool_of
from recoeval.pipeline.prepare import CaseStore
from recoeval.store.job_folder import read_job
from recoeval.store.run_folder import job_folders

logger = logging.getLogger(__name__)
_Evidence = Mapping[str, Any] | None
_Sheet = list[list[Cell]]

_SAMPLE = 100
_LONGEST_CELL = 32_000  # Excel holds 32,767 UTF-16 units.
_FROM_ITS_FOLDER = "export from the folder in which the job ran, with its data unchanged"


def label_sheet(
    folder: Path, to: Path | None, sample: int | None, seed: int | None, unjudged: bool
) -> bytes:
    if to is not None and to.exists() and _has_labels(to):
        raise InputError("this file already holds labels", str(to), "name another file")
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if not jobs or (len(jobs) > 1 and not unjudged):
        fix = f"name the job whose answers are to be labelled, as {jobs[0]}" if jobs else "run it"
        raise InputError(f"this sweep has {len(jobs)} finished jobs", str(folder), fix)
    runs = list(map(read_job, jobs))
    if any(results.report.is_dry for results in runs):
        raise InputError("a dry run has nothing to label", str(folder), "name a run that answered")
    draw = np.random.default_rng(seed or 0)
    sheet = _holes(runs, sample) if unjudged else _sample(runs[0], sample or _SAMPLE, draw)
    sheet = [[_fitting(c) if isinstance(c, str) else c for c in row] for row in sheet]
    if to is not None and to.suffix.lower() == ".xlsx":
        from recoeval.io.spreadsheets import workbook_bytes

        return workbook_bytes(sheet)
    # Without the byte order mark, Excel reads a file in its user's old code page.
    return csv_text(sheet).encode("utf-8" if to is None else "utf-8-sig")


def is_blank_sheet(path: Path) -> bool:
    """Whether this is a sheet that recoeval wrote, and in which nobody has put a label."""
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as book:
            is_sheet = f">{STAMP}<".encode() in book.read("xl/sharedStrings.xml")
    except (BadZipFile, KeyError):
        is_sheet = is_label_sheet(path)
    return is_sheet and not _has_labels(path)


def _has_labels(path: Path) -> bool:
    from recoeval.io.runs.judgments import read_labels

    try:
        columns = read_labels(path, ()).columns if path.is_file() else {}
    except InputError:
        return False
    return any(not np.isnan(values).all() for values in columns.values())


def _fitting(text: str) -> str:
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * _LONGEST_CELL:
        return text
    logger.warning("Some texts are longer than a spreadsheet's cell, and were cut.")
    return units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + " [cut]"


def _sample(results: Results, size: int, draw: np.random.Generator) -> _Sheet:
    """Make a sheet of randomly drawn answers or items.

    The order is random, so a sheet that is filled in only from the top is a sample too.
    """
    own, questions = results.responses, results.questions
    if own.texts is None:
        graded = [sorted(labels) for labels in own.model_labels] or own.items.rows()
        pairs = [(row, item) for row, items in enumerate(graded) for item in dict.fromkeys(items)]
        chosen = [pairs[at] for at in draw.permutation(len(pairs))[:size].tolist()]
        return _items(results, _case_of(results), chosen)
    measures = [name for name in judged_measures(results.report) if name not in ABOUT_CONTEXTS]
    seen = [seen_by_judge(results, name) for name in measures] or [np.asarray(own.has_text)]
    rows = draw.permutation(np.flatnonzero(np.any(seen, axis=0)))[:size].tolist()
    if not rows:
        raise InputError("this run has no answer to label", fix="name a run that answered")
    measures = measures or ["faithfulness"]
    contexts = _contexts(results, rows)
    logger.info(
        "%s answers to label under %s: 1 for yes and 0 for no, or by a rubric's own scale. Leave "
        "%s as it is.",
        *(f"{len(rows):,}", ", ".join(measures), STAMP),
    )
    header: list[Cell] = ["query", "question", "answer", "references", "contexts", *measures, STAMP]
    return [header] + [
        [
            *(questions.ids[row], _asked(results, row)),
            answer_text(own, row),
            "\n".join(questions.answers[row]) if questions.answers else None,
            "\n\n".join(f"[{p.id or at}] {p.text}" for at, p in enumerate(passages, 1)),
            *[None] * len(measures),
            answer_stamp(questions.ids[row], own, row),
        ]
        for row, passages in zip(rows, contexts, strict=True)
    ]


def _asked(results: Results, row: int) -> str | None:
    texts, history = results.questions.texts, stored_messages(results.questions.further, row)
    return transcript(history, texts[row]) if texts else None


def _contexts(results: Results, rows: list[int]) -> list[list[Passage]]:
    own = results.responses
    evidence = [own.evidence[row] if own.evidence else None for row in rows]
    case = _case_of(results)
    found = _passages(case, [own.items.row(row) for row in rows], evidence)
    if case is None and not all(found):
        raise InputError("the documents of this run cannot be read again", fix=_FROM_ITS_FOLDER)
    return found


def _passages(
    case: Case | None, lists: Sequence[Sequence[str]], evidence: Sequence[_Evidence] | None = None
) -> list[list[Passage]]:
    part = Case(Queries(Ids(map(str, range(len(lists))))), None if case is None else case.corpus)
    listed = IdRows.of(lists)
    codes, extra = encode(listed.flat, part.item_ids)
    return contexts_of(part, Run(Ragged(listed.offsets, codes), extra, evidence=evidence))


def _holes(runs: list[Results], most: int | None) -> _Sheet:
    """Make a sheet of the unjudged documents in the runs' lists, most influential first."""
    first = runs[0]
    if len({results.report.fingerprints.inputs for results in runs}) > 1:
        raise InputError(
            "the jobs of this sweep have different inputs", fix="name one job's folder"
        )
    case = _case_of(first)
    pool = first.questions.pool or (None if case is None else pool_of(case))
    if pool is None:
        fix = _FROM_ITS_FOLDER if case is None else "leave out --unjudged, for a random sample"
        raise InputError("found no judgments of this run", fix=fix)
    measures = [
        moved_by_holes(*own, first.report.dialect) for own in first.report.definitions.items()
    ]
    cutoffs = [measure.cutoff or 0 for measure in measures if measure is not None]
    depth = max(cutoffs) if cutoffs and all(cutoffs) else None
    holes = holes_by_influence(pool, [results.responses.items for results in runs], depth)
    logger.info("Unjudged documents in the stored lists: %s.", f"{len(holes):,}")
    sheet = _items(first, case, [(hole.row, hole.item) for hole in holes[:most]])
    ranks: list[Cell] = ["rank", *(hole.rank for hole in holes[:most])]
    return [[*row[:-1], rank, row[-1]] for row, rank in zip(sheet, ranks, strict=True)]


def _items(results: Results, case: Case | None, pairs: list[tuple[int, str]]) -> _Sheet:
    questions = results.questions
    texts = _passages(case, [[item] for _, item in pairs])
    if case is None:
        logger.warning("The sheet lacks the documents' texts: %s.", _FROM_ITS_FOLDER)
    header: list[Cell] = ["query", "item", RELEVANCE, "question", "text", STAMP]
    return [header] + [
        [
            *(questions.ids[row], item, None, _asked(results, row)),
            own[0].text if own else results.titles.get(item),
            row_stamp(questions.ids[row], item),
        ]
        for (row, item), own in zip(pairs, texts, strict=True)
    ]


def _case_of(results: Results) -> Case | None:
    """Load the run's case again, as its folder holds no documents. None if the data changed."""
    try:
        tree = resolve(
            {"case": results.config["case"]}, lambda _: "config.yaml", call_resolvers=True
        )
        kind = settings_class("case", tree["case"]["type"])
        settings = None if kind is None else kind.model_validate(tree["case"])
        if not isinstance(settings, CaseSettings):
            return None
        if getattr(settings, "write_split", None) is not None:
            settings = settings.model_copy(update={"write_split": None})
        prepared = CaseStore().prepare(settings, results.report.case.seed)
    except (RecoevalError, ValidationError):
        return None
    then = results.report.fingerprint_parts.inputs
    is_same = all(prepared.input_parts[p] == then[p] for p in ("corpus", "queries", "judgments"))
    return prepared.case if is_same else None
