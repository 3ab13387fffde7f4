"""Every key of every option either changes a fingerprint or is listed with the reason why not.

A new key fails `test_every_key_is_classified` until it stands in one of the tables below. An entry
is the value to try, followed by any overrides that the key needs on both sides.
"""

import csv
import json
import sqlite3
import typing
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import BaseModel

from recoeval.config import groups
from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.config.validation import _TopLevel
from recoeval.model.job import DriftSettings, OutputSettings, RequireSettings
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import identify
from recoeval.pipeline.evaluation.fingerprints import system_parts
from recoeval.pipeline.evaluation.proxying import in_its_host
from recoeval.pipeline.prepare import CaseStore
from tests.release.small_cases import CASES, write_data

_RULE = "case.constraints=[{field:price,min:1,max:15}]"
_LABELS = "case.constraints=[{field:genre,max_per_value:9}]"
_SIGNALS = ("sonic", "popularity", "style", "genre", "era", "novelty")
_WEIGHTS = {f"weights.{signal}": "0.9" for signal in _SIGNALS}
_WIDE = "case.path=wide.jsonl measures=[context_words]"
_CORPUS = ("id", "title", "text")
_QUESTION = ("id", "question", "relevant", "source", "answers", "expected_output")
_OF_A_KIND = {
    **dict.fromkeys(("quotes", "reference_contexts"), "said"),
    "reference_context_ids": "alt",
    "unanswerable": "yes",
    "answerable": "no",
}
# A case is hashed by the data that it loads, so a key that several cases inherit is tried on one.
FINGERPRINTED_BY_CASE = {
    "beir": {
        **{f"columns.corpus_{role}": "alt case.path=wide" for role in _CORPUS},
        **{f"columns.queries_{role}": "alt case.path=wide" for role in ("id", "text")},
        **{f"columns.{role}": "alt case.path=wide" for role in ("query", "item")},
        "columns.grade": "second case.path=wide",
        "grades": "{1:3}",
        "path": "moved",
        "subset": "dev",
        "keep_self_matches": "true",
    },
    "catalog": {
        "path": "fewer.csv",
        "seed_items": "[t1]",
        **{f"columns.{role}": "twin" for role in ("id", "title")},
        **{f"columns.{role}": "alt" for role in ("artist", "styles", "genres", "playlist")},
        **{f"columns.{role}": "count" for role in ("popularity", "plays")},
        "columns.year": "remaster",
        "columns.vector": "[x1,x2]",
    },
    "impressions": {
        "path": "more_shown.csv",
        "sql": "'select*from(shown)limit(6)' case.path=shown.db",
        "cutoff": "0.5",
        "position_bias": "[1,0.5]",
        **{f"columns.{role}": "twin" for role in ("query", "text", "item")},
        "columns.request": "none",
        "columns.user": "twin case.columns.query=none",
        "columns.context": "[twin]",
        "columns.position": "late",
        "columns.reward": "share",
        "columns.propensity": "share",
        "columns.event": "deed case.path=events.csv",
        "columns.time": "late case.cutoff=0.5",
    },
    "interactions": {
        "limit": "5",
        "max_queries": "3",
        "allow_seen": "true",
        "forbidden_tools": "[drop]",
        "constraints.0.field": f"x1 {_RULE}",
        "constraints.0.min": f"2 {_RULE}",
        "constraints.0.max": f"14 {_RULE}",
        "constraints.0.exclude": f"[x] {_LABELS}",
        "constraints.0.include": f"[x] {_LABELS}",
        "constraints.0.max_per_value": f"2 {_LABELS}",
        "constraints.0.match_user": f"taste {_LABELS} case.users=users.csv",
        "constraints.0.min_user": f"size {_RULE} case.users=sizes.csv",
        "constraints.0.max_user": f"size {_RULE} case.users=sizes.csv",
        "part": "validation",
        "judged_only": "true",
        "diversity_over": "[genre]",
        "split": "leave_last",
        "cutoff": "0.7",
        "min_rating": "3",
        "graded": "true",
        "sample": "3",
        "since": "-8d",
        "until": "-2d",
        "folds": "2 case.horizon=2d",
        "horizon": "1d",
        "events": "[buy]",
        "users": "users.csv",
        "path": "later.csv",
        "sql": "'select*from(log)where(rowid>3)' case.path=log.db",
        "test": "later.csv case.allow_seen=true",
        "anonymous": "drop case.path=guests.csv",
        "items": "null",
        "columns.user": "payer",
        "columns.item": "gift",
        "columns.rating": "liking",
        "columns.time": "shipped",
        "columns.session": "visit case.split=leave_last",
        "columns.event": "deed case.events=[buy]",
        "columns.id": "twin",
        "columns.title": "genre",
        "columns.vector": "[x1,x2]",
        "columns.users_id": "twin case.users=users.csv",
        "columns.available_from": "x1",
        "columns.available_until": "end case.items=stock.csv",
        "stock": "stock.csv",
        "columns.stock_item": "twin case.stock=stock.csv",
        "columns.stock_date": "start case.stock=stock.csv",
        "columns.stock": "left case.stock=stock.csv",
    },
    "playlist_fixture": {
        "library": "sparse",
        "seed_items": "[2]",
        "year_min": "1990",
        "year_max": "2010",
        "artist_max": "1",
        "min_score": "0.1",
        "mode": "frequency",
        "per_seed_limit": "3",
        **_WEIGHTS,
    },
    "protocol": {
        "path": "overlay.yaml case=protocol case.path=duo.yaml",
        "constraints.0.exclude": "[war]",
        "prompt": "Choose",
        "occasion": "Lunch",
        **{f"people.sam.{key}": "Kim" for key in ("name", "reference", "tone")},
        "people.sam.signals": "[kinetic,stylish,energetic,loud]",
        **{f"candidates.0.{key}": "Other" for key in ("title", "id", "description", "traits")},
        "candidates.0.fields": "{year:1}",
        "candidates.0.role": "valid",
        **{
            f"checks.own.{key}": "50 case.checks.own.any_of=a"
            for key in ("any_of", "all_of", "none_of", "min_characters", "max_characters")
        },
    },
    "python": {"target": "own:other_case", "params": "{text:blue}", "relevant_from": "2"},
    "qa": {
        **{f"columns.corpus_{role}": f"alt case.corpus=wide.jsonl {_WIDE}" for role in _CORPUS},
        **{f"columns.{role}": f"alt {_WIDE}" for role in _QUESTION},
        **{f"columns.{role}": f"{name} {_WIDE}" for role, name in _OF_A_KIND.items()},
        "grades": "{1:3} case.path=wide.jsonl case.columns.relevant=marks",
        "columns.history": "chat case.path=wide.jsonl case.columns.relevant=alt",
        "columns.expected_tools": "output case.path=wide.jsonl case.columns.relevant=alt",
        "fields": "[said] case.path=wide.jsonl case.columns.relevant=alt",
        "path": "fewer.jsonl",
        "corpus": "corpus.jsonl",
        "holdout": "0.5",
    },
    "qrels": {
        "path": "beir/qrels/dev.tsv",
        "relevant_from": "2",
        "queries": "topics.tsv",
        "columns.query": "asker",
        "columns.item": "alt",
        "columns.grade": "second",
        "columns.queries_id": "alt case.queries=wide.tsv",
        "columns.queries_text": "alt case.queries=wide.tsv",
        "grades": "{1:3}",
    },
    "speech": {
        "columns.id": "text case.columns.text=3",
        "columns.text": "id case.columns.id=1",
        "columns.audio": "id case.columns.id=1",
        "path": "fewer_clips.csv",
    },
    "synthetic": {"tracks": "70", "requests": "6", "seeds_per_request": "2"},
    "traces": {
        "path": "fewer_traces.jsonl",
        "columns.reference_contexts": "alt",
        "columns.reference_context_ids": "alt",
        "columns.unanswerable": "yes case.path=wide.jsonl",
        "columns.history": "said case.path=said.jsonl",
        "columns.expected_tools": "tool case.path=said.jsonl",
        **{f"columns.{role}": "alt" for role in ("id", "question", "reference")},
    },
}
# These are tried on every option that has them.
_OF_A_SYSTEM = {
    **dict.fromkeys(("depth", "chunk_size", "chunks_per_document", "factors", "iterations"), "70"),
    **dict.fromkeys(("l2", "alpha", "k1", "rrf_k", "neighbors", "shrink", "window"), "7"),
    **dict.fromkeys(("history", "starts", "rounds", "passages", "candidates", "version"), "7"),
    **dict.fromkeys(("block", "max_weights"), "70000"),
    **dict.fromkeys(("b", "backward", "decay", "prune", "diversity", *_WEIGHTS), "0.45"),
    **dict.fromkeys(("distance_decay", "source_damping", "target_damping", "age_decay"), "0.45"),
    **dict.fromkeys(("dedupe", "send_history", "send_candidates", "shuffle"), "true"),
    **dict.fromkeys(("path", "users", "items", "user_ids", "item_ids", "triples"), "users.csv"),
    **dict.fromkeys(("prompt", "assess_prompt", "answer_prompt"), "topics.tsv"),
    **dict.fromkeys(("params", "body", "query", "headers"), "{size:a}"),
    **{f"reply.{part}": "hits" for part in ("items", "scores", "text", "passages", "citations")},
    **{f"reply.{part}": "hits" for part in ("abstained", "tool_calls", "cost", "done")},
    **{f"columns.{role}": "2" for role in ("query", "item", "score", "rank")},
    **{f"columns.{role}": "2" for role in ("text", "evidence", "error", "system")},
    **{f"columns.{role}": "2" for role in ("user_id", "user_vector", "item_id", "item_vector")},
    **{f"columns.{role}": "2" for role in ("id", "subject", "relation", "object")},
    "system": "other",
    "chunk_overlap": "2 SECTION.chunk_size=9",
    "hops": "3",
    "order": "rank",
    "similarity": "cosine",
    "target": "own:find_more",
    "argv": "[other]",
    "url": "http://127.0.0.1:9/other",
    "method": "PUT",
}
_OF_A_MODEL = {"model": "other", "temperature": "0.5", "options": "{seed:1}"}
FINGERPRINTED = {
    "retriever": _OF_A_SYSTEM,
    "strategy": _OF_A_SYSTEM,
    "provider": {
        **_OF_A_MODEL,
        **dict.fromkeys(("embedding_model", "transcription_model", "rerank_model"), "other"),
        **dict.fromkeys(("query_prefix", "passage_prefix", "language"), "de"),
        "max_tokens": "77",
        "max_tokens_field": "max_tokens",
    },
    "judge": {
        **_OF_A_MODEL,
        "embedding_model": "other",
        "max_tokens": "77",
        "rubric": "rubric.yaml",
        "fill": "true",
        "fill_depth": "3 judge.fill=true",
    },
    "": {"measures": "[mrr]", "dialect": "lenskit"},
}

_PRICES = "prices.input prices.output prices.embedding prices.audio_minute"
_MODEL_PRICES = _PRICES.replace("prices.", "model_prices.")
_SENDING = "timeout concurrency retries batch_size"
# By reason, the keys that need be in no fingerprint. `section=option` names one option's.
NOT_FINGERPRINTED = {
    "It chooses an option, whose keys are tried in turn, or the defaults of other keys.": {
        **dict.fromkeys(("retriever", "strategy", "provider", "judge"), "type"),
        "case": "type default",
    },
    "It names, groups, writes or shows the results, or says how they are tested.": {
        "case": "name slices slices_id cluster item_groups write_split slice_by version questions "
        "human_measure",
        "case=impressions": "columns.arm",
        "judge": "labels columns relevant_from",
        "drift": "type dir name measures also primary tolerance tolerances min_effect alpha exact "
        "max_unanswered max_drop queries allow anchor against setup python url latency blame",
        "output": "dir file redact format provenance resume compact",
        "require": "min max",
        "": "references",
    },
    "It can make a job fail, or make it slower or dearer, and does nothing else.": {
        "case": "timeout candidates.signals",
        "retriever": _SENDING,
        "strategy": _SENDING,
        "retriever=full": "depth",
        "": "shards",
        "provider": f"{_SENDING} {_PRICES} {_MODEL_PRICES} max_calls max_usd api_key_env "
        "embedding_batch cache",
        "judge": f"{_PRICES} api_key_env",
        "judge=llm": "max_tokens embedding_model",
    },
    "It says where a model's replies come from, and a replayed job must match the live one.": {
        "provider": "base_url cassette reuse proxy",
        "judge": "base_url",
    },
    "It picks or cuts a system's own output, which the `results` fingerprint covers.": {
        "case": "similar_ids columns.contexts columns.answer "
        "columns.retrieved_context_ids columns.abstained columns.tool_calls columns.tokens "
        "columns.feedback columns.latency columns.cost latency_unit",
        "output": "keep",
    },
    "It draws again from the same system. The baseline records the seeds and the repeats.": {
        "provider": "repeats",
        "drift": "seeds",
        "": "seed repeats",
    },
}
# Keys of the first three kinds that a quick job can try. Its results must stay the same.
HARMLESS = {
    f"{CASES['interactions']} case.users=users.csv": """
        case.name=other case.slices=[taste] case.cluster=taste case.item_groups=[genre]
        case.write_split=split references=[] require.min.coverage=0
        require.max.coverage=1 drift.dir=there drift.name=other drift.measures=[coverage]
        drift.also=[gini] drift.primary=coverage drift.tolerance=0.2 drift.tolerances.gini=0.2
        drift.min_effect=0.1 drift.alpha=0.2 drift.exact=true drift.max_unanswered=5%
        drift.max_drop=0.3 drift.queries=shared drift.allow=[corpus] drift.blame=true
        output.dir=there output.file=report.json output.redact=false output.compact=true
        output.provenance=true output.resume=true
    """,
    CASES["traces"]: "case.slice_by=[topic]",
    "case=duo retriever=full strategy=bridge_fit provider=offline": """
        case.version=9 case.questions=[Good] case.human_measure=joy
    """,
    f"{CASES['python']} strategy=python strategy.target=own:find": """
        case.timeout=99 strategy.timeout=99 strategy.concurrency=2 strategy.batch_size=1
    """,
}
_NEEDED = {
    "file": "path=run.txt",
    "vectors": "users=run.txt items=run.txt",
    "python": "target=own:find",
    "command": "argv=[serve]",
    "http": "url=http://127.0.0.1:9/",
}
_ANSWERING = "case=golden_qa case.max_queries=2 strategy=agentic provider=dry"


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def keys_of(model):
    """Each dotted key, with the class that declares its first part."""
    for name, field in model.model_fields.items():
        owner = next(own for own in model.__mro__ if name in vars(own).get("__annotations__", ()))
        inner = [] if name == "default" else list(models_in(field.annotation))
        for key in [f"{name}.{key}" for own in inner for key in keys_of_all(own)] or [name]:
            yield key, owner


def keys_of_all(model):
    return [key for key, _ in keys_of(model)]


def options():
    for group in groups.COMPONENT_GROUPS:
        for kind in sorted(groups.types_of(group)):
            if model := groups.settings_class(group, kind):
                yield group, kind, model
    yield "drift", "", DriftSettings
    yield "output", "", OutputSettings
    yield "require", "", RequireSettings
    yield "", "", _TopLevel


def exempt(section, kind):
    tables = NOT_FINGERPRINTED.values()
    listed = (table.get(name, "") for table in tables for name in (section, f"{section}={kind}"))
    sections = [] if section else [group for group, _, _ in options()]
    return {*" ".join(listed).split(), *sections}


def without_entry(key):
    """`people.sam.name` tries the key `people.name`."""
    parts = key.split(".")
    return ".".join(parts[::2] if len(parts) == 3 else parts)


def test_every_key_is_classified():
    tried = {
        (without_entry(key), dict(keys_of(groups.settings_class("case", kind)))[without_entry(key)])
        for kind, keys in FINGERPRINTED_BY_CASE.items()
        for key in keys
    }
    unclassified = [
        f"{section}={kind}: {key}"
        for section, kind, model in options()
        for key, owner in keys_of(model)
        if key not in exempt(section, kind)
        and key not in FINGERPRINTED.get(section, ())
        and (key, owner) not in tried
    ]
    assert unclassified == []


@pytest.fixture
def data(cli):
    home = cli.home
    write_data(home)
    for name, whole in {
        "fewer.csv": "tracks.csv",
        "fewer.jsonl": "questions.jsonl",
        "fewer_clips.csv": "clips.csv",
        "fewer_traces.jsonl": "traces.jsonl",
        "moved/corpus.jsonl": "beir/corpus.jsonl",
    }.items():
        cli.write(name, "\n".join((home / whole).read_text().splitlines()[:-1]))
    for name in ("queries.jsonl", "qrels/test.tsv"):
        cli.write(f"moved/{name}", (home / "beir" / name).read_text())
    corpus = [json.loads(line) for line in (home / "beir/corpus.jsonl").read_text().splitlines()]
    # Each record is a document, a question and a trace, with a second column for each role.
    wide = [
        own
        | {
            "question": f"Why {at}?",
            "output": "So",
            "reference_answer": "So",
            "alt": other["_id"],
            "said": own["text"],
            "chat": [{"role": "user", "content": "Hello"}],
        }
        | {"yes": at == 0, "no": at > 0, "marks": {own["_id"]: 1}}
        for at, (own, other) in enumerate(zip(corpus, corpus[::-1], strict=True))
    ]
    for name in ("wide.jsonl", "wide/corpus.jsonl", "wide/queries.jsonl"):
        cli.write(name, "\n".join(map(json.dumps, wide)))
    cli.write("wide/qrels/test.tsv", "query\tdoc\tscore\talt\tsecond\nd0\td1\t1\td2\t2\n")
    cli.write(
        "said.jsonl",
        json.dumps({"question": "Why?", "answer": "So.", "said": [["A?", "B."]], "tool": "find"}),
    )
    shown = "request_id,query,item,position,click,time,twin,share,late\n" + "".join(
        f"{n // 2},q{n // 4},i{n % 3},{n % 2},{int(n % 3 == 0)},{n},t{n // 2},0.{n + 1},{9 - n}\n"
        for n in range(8)
    )
    cli.write("shown.csv", shown)
    for name in ("log", "shown"):
        with closing(sqlite3.connect(home / f"{name}.db")) as database, database:
            header, *rows = csv.reader((home / f"{name}.csv").read_text().splitlines())
            database.execute(f"CREATE TABLE {name} ({','.join(header)})")
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(header))})", rows)
    cli.write("sizes.csv", "user_id,size\n" + "".join(f"u{n},{n}\n" for n in range(12)))
    stock = (f"i{n},{n},{n % 2},i{19 - n},{n + 1},{n % 3},2030-01-01\n" for n in range(20))
    cli.write("stock.csv", "item_id,date,stock,twin,start,left,end\n" + "".join(stock))
    cli.write("more_shown.csv", f"{shown}9,q9,i1,0,0,9,t9,0.5,0\n")
    events = "1,a,1,impression,impression\n1,b,2,impression,impression\n1,a,1,click,hover\n"
    cli.write("events.csv", f"request_id,item,position,action,deed\n{events}")
    cli.write("wide.tsv", "id\ttext\talt\nq0\tone\tq1\nq1\ttwo\tq0\n")
    duo = Library(home).load("case/duo").body
    cli.write("duo.yaml", json.dumps(duo))
    cli.write("overlay.yaml", json.dumps(duo | {"occasion": "Lunch"}))
    cli.write("rubric.yaml", "criteria: The answer is polite.\n")
    return cli


def unmoved(base, section, changes, fingerprints):
    """The keys whose change leaves the fingerprints as they were."""
    found = []
    for key, entry in changes.items():
        value, *needed = entry.replace("SECTION", section).split()
        before = [*base.split(), *needed]
        if any(word.startswith("case=") for word in needed):
            before = needed
        after = [*before, f"{section}.{key}={value}".lstrip(".")]
        old, new = (fingerprints(one_job(own, Library(Path.cwd()))) for own in (before, after))
        found += [key] * (old == new)
    return found


def all_parts(job):
    prepared = CaseStore().prepare(job.case, job.seed)
    return identify(job, design(job, prepared.case), prepared)


@pytest.mark.parametrize("kind", FINGERPRINTED_BY_CASE)
def test_a_key_of_a_case_changes_its_inputs_or_its_measures(data, kind):
    def of_the_case(job):
        return replace(all_parts(job), system={})

    job = (CASES | {"impressions": "case=impressions case.path=shown.csv"})[kind]
    assert unmoved(job, "case", FINGERPRINTED_BY_CASE[kind], of_the_case) == []


@pytest.mark.parametrize(
    ("section", "kind", "model"),
    [pytest.param(*own, id="=".join(own[:2])) for own in options() if own[0] in FINGERPRINTED],
)
def test_any_other_key_changes_the_system_or_the_measures(data, section, kind, model):
    keys = set(keys_of_all(model)) - exempt(section, kind)
    changes = {key: entry for key, entry in FINGERPRINTED[section].items() if key in keys}
    base = f"{section}={kind}" if section else ""
    if section in ("judge", ""):
        base, fingerprints = f"{_ANSWERING} {base}", all_parts
    else:
        base += "".join(f" {section}.{word}" for word in _NEEDED.get(kind, "").split())
        fingerprints = in_its_host(lambda job: system_parts(job, with_provider=True))
    assert unmoved(base, section, changes, fingerprints) == []


@pytest.mark.parametrize("job", HARMLESS, ids=lambda job: job.split()[0])
def test_keys_outside_the_fingerprints_leave_the_results_alone(data, job):
    before = data(*job.split()).json
    after = data(*job.split(), *HARMLESS[job].split()).json
    assert after["fingerprints"] == before["fingerprints"]
    assert after["system"]["measures"] == before["system"]["measures"]
