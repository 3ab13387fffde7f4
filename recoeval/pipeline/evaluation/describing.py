"""Describes a case in a job's results: its report section, its questions and the items shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

from recoeval.model.case import Case
from recoeval.model.corpus import Corpus, Field, Numbers
from recoeval.model.hashing import Digest, canonical
from recoeval.model.ids import Ids
from recoeval.model.job import Job
from recoeval.model.progress import stage
from recoeval.model.records.report import (
    FEW_QUERIES,
    CaseReport,
)
from recoeval.model.records.results import (
    MEDIA_TYPES,
    IdRows,
    ItemDetails,
    Questions,
    Responses,
    is_web_address,
)
from recoeval.pipeline.evaluation.fingerprints import (
    PreparedCase,
)
from recoeval.pipeline.evaluation.scoring import SystemResult
from recoeval.pipeline.evaluation.unjudged import pooled_judgments

_LISTED_SLICES = 200
_ITEMS_IN_THE_SALT = 100

_CREDITS = ("artist", "artists", "artist_name", "author", "authors", "book_author")
_KIND_BY_NAME = {
    "picture": re.compile("image|img|picture|photo|cover|poster|thumb|artwork"),
    "audio": re.compile("audio|preview|mp3|clip"),
    "link": re.compile("url|uri|link|href|website|path|file|location"),
}


def case_report(job: Job, case: Case) -> CaseReport:
    request = case.request
    described = {
        "limit": request.limit,
        "constraints": [asdict(rule) for rule in request.constraints],
        "allow_seen": request.allow_seen,
        "min_score": request.min_score,
        **(asdict(request.playlist) if request.playlist else {}),
        **request.controls,
        **({"forbidden_tools": request.forbidden_tools} if request.forbidden_tools else {}),
    }
    return CaseReport(
        job.case_name,
        case.version,
        job.seed,
        len(case.queries),
        canonical(described),
        dict(sorted(case.checks.items())),
        tuple(case.review_questions),
        {name: len(case.slices[name]) for name in sorted(case.slices)[:_LISTED_SLICES]},
        canonical(case.details),
        unnamed_slices=tuple(
            column
            for column in sorted(job.case.unnamed_columns(case))
            if any(label.startswith(f"{column}=") for label in case.slices)
        ),
        # A baseline of few queries needs it, also after the case has grown.
        salt=_salt(case) if len(case.queries) < FEW_QUERIES or job.redact else None,
    )


def _salt(case: Case) -> str:
    """Hash the start of the corpus, as a secret for redacting a case with few queries."""
    digest = Digest("salt")
    if (corpus := case.corpus) is not None:
        rows = range(min(len(corpus), _ITEMS_IN_THE_SALT))
        digest.texts([corpus.ids[row] for row in rows])
        for texts in (corpus.titles, corpus.texts):
            digest.texts(texts and [texts[row] for row in rows])
        for _, column in sorted(corpus.fields.items()):
            digest.data([column.value_of(row) for row in rows])
        digest.array(None if corpus.vectors is None else corpus.vectors[: len(rows)], "<f4")
    return digest.hex()[:32]


@stage("making the report")
def stored_questions(prepared: PreparedCase, scored: SystemResult, keep: int) -> Questions:
    case = prepared.case
    queries, judgments = case.queries, case.judgments
    seen = queries.seed_items
    transcripts = [(text,) for text in judgments.transcripts or ()]
    return Questions(
        queries.ids.tolist(),
        queries.texts,
        None if seen is None else IdRows.decoded(seen.head(keep), case.item_ids, Ids()),
        judgments.answers or transcripts or None,
        case.slices,
        scored.weights,
        prepared.clusters,
        judgments.unanswerable,
        prepared.digests,
        pooled_judgments(case),
        _stored_columns(case),
    )


def _stored_columns(case: Case) -> dict[str, list[Any]]:
    rows, items = range(len(case.queries)), case.items
    return {
        name: [canonical(column.type.plain(case.column(name), row, items)) for row in rows]
        for name, column in (case.queries.filled() | case.judgments.filled()).items()
        if column.stored
    }


def item_titles(
    case: Case, questions: Questions, systems: Mapping[str, Responses]
) -> dict[str, str]:
    if case.corpus is None or (titles := case.corpus.titles) is None:
        return {}
    ids = _stored_ids(questions, systems)
    codes = case.corpus.ids.find(ids).tolist()
    return {
        i: titles[code] for i, code in zip(ids, codes, strict=True) if code >= 0 and titles[code]
    }


def item_details(
    case: Case, questions: Questions, systems: Mapping[str, Responses]
) -> dict[str, ItemDetails]:
    """Return what a person needs beside a title to judge an item. None of it is fingerprinted.

    It covers the items of the stored lists, or all the candidates of a protocol.
    """
    if (corpus := case.corpus) is None or not len(corpus):
        return {}
    if case.judgments.rubrics is not None:
        return {item: _candidate(corpus, code) for code, item in enumerate(corpus.ids)}
    credit = next(filter(_has_names, map(corpus.fields.get, _CREDITS)), None)
    columns = _address_columns(corpus)
    if credit is None and not columns:
        return {}
    ids, details = _stored_ids(questions, systems), {}
    for item, code in zip(ids, corpus.ids.find(ids).tolist(), strict=True):
        if code >= 0:
            artist = "" if credit is None else ", ".join(_cells(credit, code))
            if own := ({"artist": artist} if artist else {}) | _addresses(columns, code):
                details[item] = own
    return details


def _stored_ids(questions: Questions, systems: Mapping[str, Responses]) -> list[str]:
    lists = (rows for own in systems.values() for rows in (own.items, own.missed))
    shown = [questions.seed_items, *lists]
    return sorted(set().union(*(rows.flat for rows in shown if rows is not None)))


def _has_names(column: Field | None) -> bool:
    """Whether a column holds names. Artists' numbers tell a person nothing."""
    if column is None or isinstance(column, Numbers):
        return False
    return not all(name.isdigit() for name in column.names)


def _candidate(corpus: Corpus, code: int) -> ItemDetails:
    cells = {name: ", ".join(_cells(column, code)) for name, column in corpus.fields.items()}
    return {
        "title": corpus.titles[code] if corpus.titles else "",
        "description": corpus.texts[code] if corpus.texts else "",
        "facts": "; ".join(f"{name}: {cell}" for name, cell in cells.items() if cell),
        **_addresses(_address_columns(corpus), code),
    }


def _cells(column: Field, code: int) -> list[str]:
    value = column.value_of(code)
    return value if isinstance(value, list) else [] if value is None else [str(value)]


def _address_columns(corpus: Corpus) -> list[tuple[str, Field]]:
    """Find the columns that may hold addresses, each with the kind that its name suggests."""
    columns: list[tuple[str, Field]] = []
    for name, column in sorted(corpus.fields.items()):
        kind = next((kind for kind, words in _KIND_BY_NAME.items() if words.search(name)), None)
        if kind and not isinstance(column, Numbers):
            columns.append((kind, column))
    if _kind_of(corpus.ids[0], "link"):
        columns.append(("link", corpus.column("id")))
    return columns


def _addresses(columns: Sequence[tuple[str, Field]], code: int) -> ItemDetails:
    found: ItemDetails = {}
    for suggested, column in columns:
        for cell in _cells(column, code):
            if kind := _kind_of(cell, suggested):
                found.setdefault(kind, cell)
    return found


def _kind_of(cell: str, suggested: str) -> str | None:
    """Return what an address points to. Its suffix decides, and a local file must have one."""
    is_web = is_web_address(cell)
    ending = PurePosixPath(cell.partition("?")[0] if is_web else cell).suffix.lower()
    if ending in MEDIA_TYPES:
        return "picture" if MEDIA_TYPES[ending].startswith("image/") else "audio"
    return suggested if is_web else None
