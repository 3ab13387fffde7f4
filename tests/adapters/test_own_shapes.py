"""Services and programs with requests and replies of their own, and faults that pass."""

import json
import socket
import sys
import time
from email.utils import formatdate
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from recoeval import Query
from recoeval.adapters.replies import MalformedError
from recoeval.adapters.service_options import HttpStrategySettings
from recoeval.model.ids import Ids
from tests.adapters.test_http import Handler, server  # noqa: F401

HITS = [("b", 3.0), ("b", 2.5), ("a", 2.0), ("b", 1.0)]
FOUND = {
    "took": 3,
    "timed_out": False,
    "_shards": {"total": 1, "successful": 1, "skipped": 0, "failed": 0},
    "hits": {
        "total": {"value": 4, "relation": "eq"},
        "max_score": 3.0,
        "hits": [
            {"_index": "i", "_id": f"c{n}", "_score": s, "_source": {"doc": d, "text": f"part {n}"}}
            for n, (d, s) in enumerate(HITS)
        ],
    },
}
MAPPING = "{items: 'hits.hits[]._source.doc', scores: 'hits.hits[]._score'}"
EXPERIMENT = f"""
# @package _global_
defaults:
  - override /retriever: http
retriever.body: {{search: {{for: $text}}, size: $depth}}
retriever.reply: {MAPPING}
retriever.retries: 3
retriever.dedupe: true
"""
ODD_TEXTS = ["$depth", 'say "hi"\\\nagain', "a&b=c #ü/+%20", "$$text", ".."]


class Search(Handler):
    """Elasticsearch's reply, after the faults that the test has queued."""

    def do_POST(self):  # noqa: N802
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, json.loads(sent) if sent else None))
        self.server.times.append(time.time())
        fault = self.server.faults.pop(0) if self.server.faults else None
        fault(self) if fault else self.reply(json.dumps(FOUND).encode())

    do_GET = do_POST  # noqa: N815


@pytest.fixture
def search(cli, server):  # noqa: F811
    server.RequestHandlerClass, server.faults, server.times = Search, [], []
    cli.write("experiments/search.yaml", EXPERIMENT)
    cli.write("qrels.txt", "\n".join(f"q{n} 0 a 1" for n in range(5)))
    rows = (json.dumps({"id": f"q{n}", "text": text}) for n, text in enumerate(ODD_TEXTS))
    cli.write("queries.jsonl", "\n".join(rows))
    server.case = (
        "case=qrels",
        "case.path=qrels.txt",
        "case.queries=queries.jsonl",
        "measures=[mrr@10]",
    )

    def run(*overrides, path="/_search", experiment="experiment=search", **options):
        url = f"retriever.url='http://{server.address}{path}'"
        return cli(experiment, *server.case, url, *overrides, **options)

    server.run = run
    return server


def status(code, **headers):
    return lambda handler: handler.reply(b"busy", code, **headers)


@pytest.mark.slow
def test_passing_faults_leave_the_report_as_it_is_without_them(search):
    calm = search.run("retriever.retries=0")
    assert calm.measures["mrr@10"] == 0.5
    assert (calm.queries[0]["items"], calm.queries[0]["scores"]) == (["b", "a"], [3, 2])
    sent = [body for _, _, body in search.requests]
    assert sent == [{"search": {"for": text}, "size": 1000} for text in ODD_TEXTS]
    search.faults += [
        *(status(code, Retry_After=0) for code in (429, 502, 504)),
        None,
        lambda handler: handler.connection.shutdown(socket.SHUT_RDWR),
        None,
        lambda handler: handler.server.is_over.wait(),
        None,
        status(503, Retry_After=1),
        None,
        lambda handler: status(503, Retry_After=formatdate(time.time() + 2, usegmt=True))(handler),
    ]
    shaken = search.run("retriever.timeout=0.8")
    assert shaken.read("report.json") == calm.read("report.json")
    assert search.times[-1] - search.times[-2] > 0.95 and search.times[-3] - search.times[-4] > 0.95
    provenance = json.loads(shaken.read("provenance.json"))
    assert provenance["retries"] == {"system": 7} and provenance["retry_seconds"]["system"] > 2
    assert provenance["latency_p95_ms"]["system"] < 800 and "7 retries" in shaken.err


@pytest.mark.parametrize(
    ("faults", "retries", "message", "requests"),
    [
        ([status(503)], 0, "raise retriever.retries", 5),
        ([status(500)], 3, "HTTP 500", 5),
        ([status(422)], 3, "retriever.body", 5),
        ([status(429, Retry_After=3600)], 3, "a wait of more than 120 s", 5),
        ([status(503, Retry_After=0)] * 99, 1, "HTTP 503", 6),
    ],
)
def test_other_faults_fail_their_query(search, faults, retries, message, requests):
    search.faults += faults
    errors = search.run(f"retriever.retries={retries}", code=3).json["system"]["errors"]
    assert message in errors[0]["message"] and len(search.requests) == requests


def plain(search, *overrides, **options):
    """The service with no key set but those that read its reply."""
    keys = "retriever.reply.items=hits.hits[]._source.doc", "retriever.dedupe=true"
    return search.run(*keys, *overrides, experiment="retriever=http", **options)


def test_transient_faults_are_retried_by_default_and_their_time_counts(search):
    def slow_504(handler):
        time.sleep(0.3)
        handler.reply(b"busy", 504, Retry_After=0)

    calm = plain(search).read("report.json")
    search.faults += [status(503), None, *(status(code, Retry_After=0) for code in (408, 429, 502))]
    search.faults += [None, lambda handler: handler.connection.shutdown(socket.SHUT_RDWR), None]
    search.faults += [slow_504]
    shaken = plain(search)
    assert shaken.read("report.json") == calm and "6 retries" in shaken.err
    assert json.loads(shaken.read("provenance.json"))["latency_p95_ms"]["system"] > 200
    search.faults += [status(503, Retry_After=0)]
    limited = plain(search, "require.max={latency_p95_ms:60000}")
    assert "waits between attempts" in limited.read("verdict.json")


@pytest.mark.parametrize(
    ("fault", "timeout", "requests"),
    [
        (status(503, Retry_After=0), 60, 12),
        (status(503, Retry_After=90), 60, 3),
        (lambda handler: handler.server.is_over.wait(), 0.3, 3),
    ],
)
def test_a_service_that_is_down_is_given_up_on_by_default(search, fault, timeout, requests):
    search.faults += [fault] * 99
    errors = plain(search, f"retriever.timeout={timeout}", code=3).json["system"]["errors"]
    assert len(search.requests) == requests and "gave up" in errors[-1]["message"]


def test_a_get_from_the_command_line_encodes_each_value(search):
    query = "retriever.query={n:$depth,boost:$params.boost,tags:[x,$id],none:$min_score,p:$$id}"
    settings = "retriever.method=get", query, "retriever.params.boost=1.5", "retriever.dedupe=true"
    mapped = "retriever.reply.items=hits.hits[]._source.doc"
    path = "/$text/$metadata?q=$text&$top=a%20b"
    outcome = search.run(*settings, mapped, path=path, experiment="retriever=http")
    assert outcome.measures["mrr@10"] == 0.5
    for n, (text, (method, path, body)) in enumerate(zip(ODD_TEXTS, search.requests, strict=True)):
        assert (method, body) == ("GET", None)
        assert list(map(unquote, urlsplit(path).path.split("/"))) == ["", text, "$metadata"]
        fixed = {"$top": ["a b"], "n": ["1000"], "boost": ["1.5"], "p": ["$id"]}
        assert parse_qs(urlsplit(path).query) == {"q": [text], "tags": ["x", f"q{n}"], **fixed}


def test_the_suggested_mapping_reads_the_reply(search):
    errors = search.run(experiment="retriever=http", code=3).json["system"]["errors"]
    assert "hits.hits[]._source.text" in errors[0]["message"]
    assert errors[0]["message"].endswith(f"try retriever.reply: {MAPPING}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["retriever.body.q=$txet"], "did you mean $text?"),
        (["retriever.body.q='find $text'"], "never replaced"),
        (["retriever.query.q=$candidates"], "a retriever has no $candidates"),
        (["retriever.body.q=$params.boost"], "set retriever.params.boost"),
        (["retriever.body.search.for=shoes"], "no placeholder for the query"),
        (["retriever.reply.items='hits[.x'"], "is not JMESPath"),
        (["retriever.reply.item=x"], "items"),
    ],
)
def test_bad_shapes_are_refused_before_any_request(search, settings, message):
    assert message in search.run(*settings, code=2).err and not search.requests


def test_typed_secrets_reach_the_service_and_no_file(cli, search):
    typed = "retriever.body.auth={pass:s3cret-one}", "retriever.query.api_key=s3cret-two"
    search.faults.append(lambda h: h.reply(json.dumps(h.server.requests[0]).encode(), 401))
    outcome = search.run("-m", *typed, "retriever.body.filter.key=colour,weight", code=3)
    assert "s3cret-one" in str(search.requests[0]) and "s3cret-two" in str(search.requests[0])
    files = [path.read_text() for path in (cli.home / "outputs").rglob("*") if path.is_file()]
    assert not any("s3cret" in text for text in [outcome.out, outcome.err, *files])
    assert len(search.requests) == 10 and any("colour" in text for text in files)


def settings(**keys):
    usual = {"type": "http", "url": "http://127.0.0.1/", "headers": {}, "params": {}}
    return HttpStrategySettings(**usual, timeout=1, concurrency=1, send_candidates=False, **keys)


def test_only_keys_that_change_results_join_the_fingerprint():
    plain = settings().identity()
    assert set(plain) == {"type", "url", "headers", "params", "version", "send_candidates"}
    assert settings(retries=3, method="post").identity() == plain
    keys = {"body": "$text", "reply": {"text": "a"}, "dedupe": True, "method": "PUT"}
    for key, value in (keys | {"query": {"q": 1}}).items():
        assert settings(**{key: value}).identity() != plain


def test_variables_of_graphql_and_operators_are_text():
    body = {"query": "query($text: String)", "variables": {"text": "$text"}, "$eq": "$5"}
    sent = json.loads(settings(body=body).wire().request({"text": "x"}))
    assert sent == body | {"variables": {"text": "x"}}


def read(document, **mapping):
    return settings(reply=mapping).wire().reply(document, Query("q"), Ids())


def test_nulls_never_put_items_and_scores_out_of_step():
    hits = [{"id": "a", "s": None}, {"id": None, "s": 2}, {"id": "c", "s": 1}]
    with pytest.raises(MalformedError, match="hit 2 of 3"):
        read(hits, items="[].id", scores="[].s")
    reply = read(hits, items="[?id].id", scores="[?id].s")
    assert reply.ids == ["a", "c"] and str(reply.scores.tolist()) == "[nan, 1.0]"
    assert read(hits[:1], items="[].id", scores="[].s").scores is None


@pytest.mark.parametrize(
    "mapping",
    [
        {"items": "hits.hits[].doc"},
        {"items": "hits[].doc"},
        {"items": "results[].doc"},
        {"items": "hits.hits[]._id", "scores": "hits.hits[].score"},
        {"text": "answer"},
    ],
)
def test_a_wrong_path_is_no_empty_answer(mapping):
    with pytest.raises(MalformedError, match=r"finds nothing; its keys are hits\.hits"):
        read(FOUND, **mapping)


def test_an_empty_answer_is_no_wrong_path():
    for hits in ([], None):
        reply = read({"hits": hits, "answer": None}, items="hits[].id", text="answer")
        assert (reply.ids, reply.text) == ([], None)
    assert read({}, items="hits[].id || `[]`").ids == []


def test_passages_get_the_ids_of_their_hits():
    source = "hits.hits[]._source."
    paired = read(FOUND, items=source + "doc", passages=source + "text")
    spelt_out = read(FOUND, passages=source + "{id: doc, text: text}")
    assert paired.evidence == spelt_out.evidence and spelt_out.ids == ["b", "a"]
    assert paired.evidence["passages"][2] == {"id": "a", "text": "part 2"}


PROGRAM = """
import json, pathlib, sys
for line in sys.stdin:
    if not (mark := pathlib.Path("crashed")).exists():
        mark.touch()
        sys.exit(1)
    asked = json.loads(line)
    used = [{"doc": doc} for doc in asked["among"][::-1] * 2]
    print(json.dumps({"id": "reply-1", "out": asked["ask"], "used": used}), flush=True)
"""


def test_a_command_as_a_strategy_takes_the_same_keys(cli, shop):
    cli.write("serve.py", PROGRAM)
    cli.write("run.csv", "query,item,score\nq1,a,1\nq1,b,2")
    first = shop(
        *("retriever=file", "retriever.path=run.csv", "strategy=command"),
        f"strategy.argv=[{sys.executable},serve.py]",
        "strategy.body={ask:$text,among:$candidates}",
        "strategy.reply={text:out,items:'used[].doc',citations:'used[:1].doc'}",
        *("strategy.retries=1", "strategy.dedupe=true"),
    ).queries[0]
    assert (first["items"], first["text"]) == (["a", "b"], "drink 1")
    assert first["evidence"] == {"citations": ["a"]}


FORMS = """
def target(query, candidates, form):
    return {
        "ids": {"text": "x", "sources": ["b", "b", "a"], "took_ms": 3},
        "objects": {"text": "x", "sources": [{"id": "a", "text": "pale ale"}]},
        "links": {"text": "x", "sources": ["https://example.com/a"]},
        "texts": {"text": "x", "contexts": ["pale ale"]},
        "answer": {"items": ["b", "b", "a"], "answer": "x"},
    }[form]
"""


@pytest.mark.slow
def test_a_key_of_another_name_is_read_or_named(quick_plugin):
    forms = "strategy.params.form=ids,objects,links,texts,answer"
    outcome = quick_plugin("strategy", FORMS, "-m", forms, "strategy.dedupe=true")
    reports = [json.loads(p.read_text()) for p in sorted(outcome.folder.glob("0*/report.json"))]
    assert [r["system"]["measures"]["mrr@10"] for r in reports] == [0.5, 1, 0, 0, 0.5]
    said = ['"sources" was read'] * 2 + [
        f'"{k}" was ign' for k in ("sources", "contexts", "answer")
    ]
    for report, words in zip(reports, said, strict=True):
        assert words in " ".join(report["observations"]) and "took_ms" not in str(report)
