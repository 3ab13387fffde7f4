"""The four fingerprints, each a hash over named parts so that a difference can be named."""

from collections.abc import Mapping
from dataclasses import asdict

from recoeval.core.arrays import Floats, Ragged
from recoeval.core.case import Case
from recoeval.core.corpus import Corpus, Field, Interactions, Labels, Numbers
from recoeval.core.hashing import Digest, hash_path
from recoeval.core.job import Job
from recoeval.core.prefixes import Prefixes
from recoeval.core.request import Request
from recoeval.formats.text.quotes import plain
from recoeval.measures.measure import Measure
from recoeval.records.report import FingerprintParts, Fingerprints
from recoeval.records.results import Responses

# The part of `inputs` that only a job with `case.keep_self_matches` has.
SELF_MATCHES_KEPT = {"self_matches": Digest("self_matches").hex()}


def combined(parts: FingerprintParts) -> Fingerprints:
    return Fingerprints(**{name: Digest(name).data(own).hex() for name, own in vars(parts).items()})


def _with_rows(digest: Digest, rows: Ragged | Prefixes | None) -> Digest:
    if rows is None:
        return digest.data(None)
    if isinstance(rows, Prefixes):
        return _with_rows(digest, rows.whole).array(rows.sources, "<i8").array(rows.lengths, "<i8")
    return digest.array(rows.offsets, "<i8").array(rows.codes, "<i4").array(rows.values, "<f8")


def corpus_hash(corpus: Corpus | None) -> str:
    digest = Digest("corpus")
    if corpus is None:
        return digest.hex()
    digest.texts(corpus.ids.tolist()).texts(corpus.titles).texts(corpus.texts)
    return _with_fields(digest, corpus.fields).array(corpus.vectors, "<f4").hex()


def _with_fields(digest: Digest, fields: Mapping[str, Field]) -> Digest:
    for name, column in sorted(fields.items()):
        digest.data([name, type(column).__name__])
        if isinstance(column, Numbers):
            digest.array(column.values, "<f8")
        elif isinstance(column, Labels):
            digest.texts(column.names.tolist()).array(column.codes, "<i4")
        else:
            _with_rows(digest.texts(column.names.tolist()), column.rows)
    return digest


def split_hash(interactions: Interactions | None) -> str:
    digest = Digest("split")
    if interactions is not None:
        _with_rows(digest.texts(interactions.users.tolist()), interactions.histories)
        digest.array(interactions.times, "<f8")
    return digest.hex()


def queries_hash(case: Case) -> str:
    queries = case.queries
    digest = Digest("queries").texts(queries.ids.tolist()).texts(queries.texts)
    # Format 1 covers no order, so only the splits that it lacks may add theirs.
    if (history := queries.history) is not None and history.turns is not None:
        _with_rows(digest, history.items).array(history.events.times, "<f8")
    for fold in case.folds:
        digest.data([split_hash(fold.interactions), queries_hash(fold)])
    _with_fields(digest, queries.user_fields)
    audio = [hash_path(path) if path else None for path in queries.audio or ()]
    return _with_rows(digest, queries.seed_items).texts(audio).data(queries.profiles).hex()


def request_hash(request: Request) -> str:
    digest = Digest("request").data([request.limit, request.allow_seen, request.min_score])
    rules = sorted({Digest("constraint").data(asdict(rule)).hex() for rule in request.constraints})
    return digest.texts(rules).data(request.playlist and asdict(request.playlist)).hex()


def judgments_hash(case: Case) -> str:
    judgments = case.judgments
    digest = _with_rows(Digest("judgments"), judgments.grades).texts(judgments.extra_ids.tolist())
    digest.data(float(judgments.relevant_from)).array(judgments.unanswerable, "u1")
    return (
        digest.texts(judgments.answers).texts(judgments.transcripts).data(judgments.rubrics).hex()
    )


def measure_hash(measure: Measure, case: Case) -> str:
    """Format 1 kept quotes out of `inputs`, so they are the second half of their measures' hash."""
    own = Digest("measure").data([measure.name, measure.definition]).hex()
    if "quotes" not in measure.needs:
        return own
    quotes = Digest("quotes").data(plain_quotes(case)).hex()
    return definition_part(own) + quotes[len(own) // 2 :]


def definition_part(hashed: str) -> str:
    """The part of a measure's hash that stays when its quotes change."""
    return hashed[: len(hashed) // 2]


def plain_quotes(case: Case) -> list[list[list[str]]]:
    """Each query's quotes, without the case, spacing and punctuation that no measure reads."""
    rows = case.judgments.quotes or ()
    return [sorted([plain(part) for part in quote.parts] for quote in own) for own in rows]


def system_parts(job: Job, with_provider: bool) -> dict[str, str]:
    parts = {**job.system.parts, **({"provider": job.provider} if with_provider else {})}
    return {group: Digest(group).data(part.identity()).hex() for group, part in parts.items()}


def results_parts(query_ids: list[str], responses: Responses) -> dict[str, str]:
    return {
        "responses": responses_hash(query_ids, responses),
        "values": values_hash(responses.values),
    }


def responses_hash(query_ids: list[str], responses: Responses) -> str:
    digest = Digest("responses").texts(query_ids).array(responses.items.offsets, "<i8")
    digest.texts(responses.items.flat).array(responses.scores, "<f8").texts(responses.texts)
    return digest.data(sorted(responses.errors)).hex()


def values_hash(values: Mapping[str, Floats]) -> str:
    digest = Digest("values")
    for name, per_query in sorted(values.items()):
        digest.data(name).array(per_query, "<f8")
    return digest.hex()
