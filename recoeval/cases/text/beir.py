"""Reads BEIR's layout. Only the queries that a subset judges belong to it."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recoeval.cases.text.documents import corpus_of, read_documents
from recoeval.cases.text.questions import Grades, Names
from recoeval.cases.text.records import json_in, records_from, table_records
from recoeval.io.tables.schema import Schema
from recoeval.io.text import read_bytes
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Judgments, Queries
from recoeval.model.errors import InputError, suggest
from recoeval.model.id_matching import explain_mismatch
from recoeval.model.ids import Ids, encode

logger = logging.getLogger(__name__)

_QUERIES = Schema(
    "queries file",
    {"id": ("id", "query_id", "qid"), "text": ("text", "query", "question")},
    required=("id", "text"),
    layouts=(("id", "text"),),
    text="text",
    ids=("id",),
)
_PLAIN_QRELS = re.compile(rb"query-id\tcorpus-id\tscore((?:\r?\n[\w.-]+\t[\w.-]+\t\d{1,9})++)\s*")


def read_beir(
    folder: Path,
    subset: str,
    keep_self_matches: bool = False,
    columns: Names | None = None,
    words: Grades | None = None,
) -> Case:
    if not folder.is_dir():
        fix = "set case.path to the folder that holds corpus.jsonl, queries.jsonl and qrels/"
        raise InputError("this is not a folder", str(folder), fix)
    qrels, corpus_path = _file(folder / "qrels", subset, "case.subset="), _file(folder, "corpus")
    queries, items, judged, assumed = _read_qrels(qrels, columns or {}, words)
    texts = _query_texts(_file(folder, "queries"), queries, qrels, columns)
    documents, notes = read_documents(corpus_path, items.tolist(), columns)
    corpus, observations = corpus_of(documents, corpus_path)
    observations += [*assumed, *notes]
    if self_matches := int((queries.codes_in(corpus.ids) >= 0).sum()):
        outcome = "it is left out of that query's list, as in BEIR (case.keep_self_matches)"
        if keep_self_matches:
            outcome = "it may be retrieved for that query, although BEIR leaves it out"
        observations.append(
            f"For {self_matches:,} of {len(queries):,} queries, a document has the query's id; "
            f"{outcome}."
        )
        logger.warning(observations[-1])
    codes, absent = encode(items.tolist(), corpus.ids)
    if len(absent):
        observations.append(_absent_documents(absent, len(items), corpus.ids, qrels))
    grades = Ragged.from_pairs(len(queries), judged.owners(), codes[judged.codes], judged.values)
    return Case(
        Queries(queries, texts),
        corpus,
        judgments=Judgments(grades, absent),
        details={"documents": len(corpus)},
        observations=observations,
        skips_own_id=bool(self_matches) and not keep_self_matches,
    )


def _file(folder: Path, stem: str, setting: str = "") -> Path:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    by_stem = {Path(file.name.removesuffix(".gz")).stem: file for file in reversed(files)}
    for usual in (f"{stem}.jsonl", f"{stem}.tsv"):
        if folder / usual in files:
            return folder / usual
    if stem in by_stem:
        return by_stem[stem]
    fix = "a BEIR folder holds corpus.jsonl, queries.jsonl and qrels/<subset>.tsv"
    fix = suggest(stem, by_stem, setting) if setting and by_stem else fix
    raise InputError(f"there is no {stem}.{'tsv' if setting else 'jsonl'}", str(folder), fix)


def _read_qrels(
    path: Path, columns: Names, words: Grades | None
) -> tuple[Ids, Ids, Ragged, Sequence[str]]:
    """Read the qrels. A file as BEIR publishes it is read without polars, which loads slowly."""
    if not (words or any(columns.values())) and (plain := _PLAIN_QRELS.fullmatch(read_bytes(path))):
        cells = plain[1].decode().split()
        asked, named = cells[0::3], cells[1::3]
        if len(set(zip(asked, named, strict=True))) == len(asked):
            queries, items = Ids.in_tie_order(asked), Ids.in_tie_order(named)
            grades = np.array(cells[2::3], np.float64)
            pairs = Ragged.from_pairs(len(queries), queries.find(asked), items.find(named), grades)
            return queries, items, pairs, ()
    from recoeval.io.runs.judgments import read_judgments

    judged = read_judgments(path, columns, words=words)
    return judged.queries, judged.items, judged.grades, judged.observations


def _query_texts(path: Path, queries: Ids, qrels: Path, columns: Names | None) -> tuple[str, ...]:
    schema, values = _QUERIES.naming(columns, "case.columns.queries_"), json_in(path) or []
    is_lines = len(values) > 1 and isinstance(values[0][1], dict) and schema.fits([*values[0][1]])
    texts: dict[str, str] = {}
    records = records_from(values, schema, str(path)) if is_lines else table_records(path, schema)
    for record in records:
        query, text = record.text("id"), record.text("text")
        if texts.setdefault(query, text) != text:
            raise record.error("id", f"query {query!r} has two texts", "keep one")
    if missing := [query for query in queries if not texts.get(query)]:
        cause = explain_mismatch(missing, texts)
        noun, have = ("queries", "have") if missing[1:] else ("query", "has")
        raise InputError(
            f"{len(missing):,} {noun} of {qrels.name} {have} no text, such as {missing[0]!r}",
            str(path),
            f"the ids differ by {cause}" if cause else "add them, or remove their judgments",
        )
    return tuple(texts[query] for query in queries)


def _absent_documents(absent: Ids, judged: int, known: Ids, qrels: Path) -> str:
    """Note judged documents that the corpus lacks.

    Published sets have a few, so they count as misses and do not stop the run.
    """
    cause = explain_mismatch(absent, known)
    are = "is" if len(absent) == 1 else "are"
    remark = f"{len(absent):,} of {judged:,} judged documents {are} not in the corpus"
    if cause or len(absent) == judged:
        fix = f"the ids differ by {cause}" if cause else "use the corpus that was judged"
        raise InputError(f"{remark}, such as {absent[0]!r}", str(qrels), fix)
    logger.warning("%s: %s, such as %r; they count as misses.", qrels, remark, absent[0])
    return f"{remark}; they count as misses."
