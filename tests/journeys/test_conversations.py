"""Conversations and who is asking, through the real command."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.commands.review.reviewing import reviewed
from tests.measures.judges.judging import verdicts
from tests.model_server import ModelServer

DOCUMENTS = {
    "acme/ferry.md": "The Acme ferry leaves at noon. A ticket costs five pounds.",
    "acme/train.md": "The Acme train leaves at dawn. A ticket costs nine pounds.",
    "globex/ferry.md": "The Globex ferry leaves at midnight. A secret ticket costs one pound.",
}
FERRY = [
    {"role": "user", "content": "When does the ferry leave?"},
    {"role": "assistant", "content": "At noon."},
]
TRAIN = [{"role": "user", "content": "When does the train leave?"}, FERRY[1]]
PRICE = "What does a ticket cost?"
QUESTIONS = [
    {"id": "a1", "question": FERRY[0]["content"], "relevant": ["acme/ferry.md"]},
    {"id": "a2", "question": PRICE, "history": FERRY, "relevant": ["acme/ferry.md"]},
    {"id": "b2", "question": PRICE, "history": TRAIN, "relevant": ["acme/train.md"]},
    {"id": "c1", "question": "Acme train?", "relevant": ["globex/ferry.md"], "tenant": "globex"},
]
JOB = ("case=qa", "case.path=q.jsonl", "case.corpus=docs.jsonl", "drift=none", "references=[]")
RULE = "case.constraints=[{field:tenant,match_user:tenant}]"
ECHO = """
def select(query, candidates):
    seen = {"history": query.history, "fields": query.user_fields}
    return {"items": [], "text": "So.", "evidence": seen}
"""


def write(cli, questions=QUESTIONS):
    usual = {"tenant": "acme", "note": "hidden", "answer": "five pounds"}
    documents = [{"id": i, "text": t, "tenant": i.split("/")[0]} for i, t in DOCUMENTS.items()]
    cli.write("docs.jsonl", "\n".join(map(json.dumps, documents)))
    cli.write("q.jsonl", "\n".join(json.dumps(usual | question) for question in questions))


def by_id(outcome):
    return {line["query"]: line for line in outcome.queries}


@pytest.fixture
def service():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((body, self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"text": "So."}')

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.job = ("strategy=http", f"strategy.url=http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "system",
    [
        *(f"retriever={name}" for name in ("bm25", "naive", "hybrid", "pathrag")),
        "retriever=full strategy=rerank",
        "strategy=agentic retriever.chunk_size=20",
    ],
)
def test_built_in_systems_use_the_history_and_keep_to_the_tenant(cli, system):
    write(cli)
    lines = by_id(cli(*JOB, RULE, *system.split()))
    assert [lines[query]["items"][0] for query in ("a2", "b2")] == list(DOCUMENTS)[:2]
    for query, line in lines.items():
        assert all(item.startswith("globex" if query == "c1" else "acme") for item in line["items"])


def test_turns_are_sliced_clustered_and_fingerprinted(cli):
    write(cli)
    first = cli(*JOB)
    lines = by_id(first)
    assert first.json["case"]["slices"] == {"turn=first": 2, "turn=follow-up": 2}
    assert len({line["cluster"] for line in lines.values()}) == 3
    assert lines["a1"]["cluster"] == lines["a2"]["cluster"]
    assert lines["a2"]["conversation"] == FERRY
    write(cli, [q | {"history": FERRY[:1]} if q["id"] == "a2" else q for q in QUESTIONS])
    edited = cli(*JOB)
    assert edited.json["fingerprints"]["inputs"] != first.json["fingerprints"]["inputs"]
    assert [q for q, line in by_id(edited).items() if line["digest"] != lines[q]["digest"]] == [
        "a2"
    ]
    write(cli, [q | {"thread_id": q["id"][1]} for q in QUESTIONS])
    assert [line["cluster"] for line in cli(*JOB).queries] in ([0, 1, 1, 0], [1, 0, 0, 1])


@pytest.mark.parametrize(
    "form",
    [
        {"messages": [*FERRY, {"role": "user", "content": [{"type": "text", "text": PRICE}]}]},
        {"messages": [*FERRY, {"role": "user", "content": PRICE}, FERRY[1] | {"content": "5"}]},
        {"question": PRICE, "messages": [*FERRY, {"role": "user", "content": PRICE}, FERRY[1]]},
        {"question": PRICE, "chat_history": [[message["content"] for message in FERRY]]},
        {"question": PRICE, "history": json.dumps([FERRY[0], FERRY[1] | {"role": "AI"}])},
    ],
)
def test_other_forms_of_a_conversation(cli, form):
    write(cli, [form | {"relevant": ["acme/ferry.md"]}])
    (line,) = cli(*JOB).queries
    assert (line["question"], line["conversation"]) == (PRICE, FERRY)


@pytest.mark.parametrize(
    ("question", "setting", "message"),
    [
        ({"history": "We spoke of ferries."}, "seed=0", "not a list of messages"),
        ({"history": [{"content": "Hi"}]}, "seed=0", "has no role"),
        ({"history": [{"role": "user", "body": "Hi"}]}, "seed=0", "has no content"),
        ({}, "case.fields=[tennant]", "tenant"),
        ({}, "case.fields=[answer]", "no system may see it"),
    ],
)
def test_bad_conversations_and_fields_are_refused(cli, question, setting, message):
    write(cli, [QUESTIONS[0] | question])
    assert message in cli(*JOB, setting, code=2).err


def test_python_gets_the_history_and_only_the_named_columns(cli):
    write(cli, [question | {"groups": ["b", "a"], "tier": 2} for question in QUESTIONS])
    cli.write("mine.py", ECHO)
    job = [*JOB, "strategy=python", "strategy.target=mine:select"]
    hidden = cli(*job)
    assert by_id(hidden)["a2"]["evidence"] == {"history": FERRY, "fields": {}}
    passed = cli(*job, RULE, "case.fields=[groups,tier]")
    fields = {"groups": ["a", "b"], "tier": 2, "tenant": "acme"}
    assert by_id(passed)["a1"]["evidence"] == {"history": [], "fields": fields}
    inputs = [cli(*JOB, f"case.fields=[{n}]").json["fingerprints"]["inputs"] for n in ("", "tier")]
    assert inputs[0] != inputs[1]


def test_a_service_gets_them_by_default_and_through_placeholders(cli, service):
    write(cli)
    cli(*JOB, *service.job, "case.fields=[tenant]")
    sent = {body["id"]: body for body, _ in service.requests}
    assert (sent["a1"]["history"], sent["a2"]["history"]) == ([], FERRY)
    assert sent["c1"]["user_fields"] == {"tenant": "globex"} and "hidden" not in str(sent)
    service.requests.clear()
    body = "strategy.body={id:$id,past:$history,messages:[$history,{role:user,content:$text}]}"
    cli(*JOB, *service.job, body, "strategy.headers={X-Tenant:$user_fields.tenant}")
    sent = {body["id"]: (body, headers["X-Tenant"]) for body, headers in service.requests}
    messages = [*FERRY, {"role": "user", "content": PRICE}]
    assert sent["a2"] == ({"id": "a2", "past": FERRY, "messages": messages}, "acme")
    assert sent["c1"][1] == "globex"


def test_the_agent_and_the_judge_are_shown_the_history(cli):
    write(cli, QUESTIONS[1:2])
    shown, chat = [], verdicts()

    def noting(body):
        shown.append(json.loads(body["messages"][1]["content"]))
        return chat(body)

    with ModelServer(chat=noting) as server:
        cli(*JOB, "strategy=agentic", "judge=llm", *server.live(max_calls=99))
    assert {"searches", "passages", "passage", "references"} <= {
        key for one in shown for key in one
    }
    assert all(material["history"] == FERRY for material in shown)


LEAKED = "A secret ticket costs one pound."


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ({"passages": [{"id": "globex/ferry.md", "text": "Boats."}]}, "user_mismatch"),
        ({"passages": [{"id": "globex/ferry.md#3", "text": "Boats."}]}, "user_mismatch"),
        ({"passages": [{"id": "c9", "doc_id": "globex/ferry.md", "text": "So"}]}, "user_mismatch"),
        ({"passages": [{"id": "c9", "text": LEAKED}]}, "user_mismatch"),
        ({"passages": [{"id": "acme/ferry.md", "text": f"It sails. {LEAKED}"}]}, "user_mismatch"),
        ({"passages": [LEAKED.upper()]}, "user_mismatch"),
        ({"citations": ["globex/ferry.md"]}, "user_mismatch"),
        ({"citations": ["globex/ferry_chunk_2"]}, "user_mismatch"),
        ({"citations": ["https://kb.invalid/globex/ferry.md?page=2"]}, "user_mismatch"),
        ({"text": "One pound [globex/ferry.md]."}, "user_mismatch"),
        ({"passages": [{"id": "c9", "text": "Words from nowhere at all."}]}, "unknown_items"),
        ({"passages": [{"id": "acme/train.md::1", "text": "Trains."}], "citations": [1]}, None),
        ({"passages": ["A ticket costs nine pounds."], "citations": ["ferry.md"]}, None),
    ],
)
def test_rules_are_checked_on_passages_and_citations(cli, reply, rule):
    write(cli, QUESTIONS[:1])
    text = reply.pop("text", "So.")
    line = {"query": "a1", "items": ["acme/ferry.md"], "text": text, "evidence": reply}
    cli.write("run.jsonl", json.dumps(line))
    outcome = cli(*JOB, RULE, "strategy=file", "strategy.path=run.jsonl", code=1 if rule else 0)
    broken = {name: count for name, count in outcome.json["system"]["violations"].items() if count}
    assert broken == ({rule: 1} if rule else {})
    if rule == "user_mismatch":
        assert outcome.queries[0]["violations"] == [[rule, "globex/ferry.md"]]


def test_bm25_finds_more_of_mtrag_un_with_the_history(cli, public_data):
    path = public_data("mtrag-un") / "reference.jsonl"
    job = ["case=qa", "drift=none", "measures=[recall@5]"]
    turns = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    cli.write("last.jsonl", "\n".join(json.dumps(t | {"input": t["input"][-1:]}) for t in turns))
    alone, whole = (cli(*job, f"case.path={p}").measures["recall@5"] for p in ("last.jsonl", path))
    assert whole >= 0.81 > alone


@pytest.mark.slow
def test_the_page_and_the_review_show_the_history_as_text(cli, page):
    history = [FERRY[0], {"role": "assistant", "content": "<b>At noon.</b>"}]
    write(cli, [QUESTIONS[1] | {"history": history}])
    passages = [{"id": "acme/ferry.md", "text": text} for text in ("First part.", "Second part.")]
    line = {"query": "a2", "items": ["acme/ferry.md"], "text": "So."}
    job = [*JOB, RULE, "strategy=file", "strategy.path=run.jsonl"]
    cli.write("run.jsonl", json.dumps(line | {"evidence": {"passages": passages}}))
    cli(*job)

    def work(url):
        page.goto(url)
        page.get_by_text("The conversation so far").wait_for()
        assert "assistant: <b>At noon.</b>" in page.locator(".request").text_content()

    reviewed(cli, work=work)
    evidence = {"passages": passages, "citations": ["globex/ferry.md"]}
    cli.write("run.jsonl", json.dumps(line | {"evidence": evidence}))
    page.goto((cli(*job, code=1).folder / "summary.html").as_uri())
    pane = page.locator(".opened").text_content()
    for text in ("<b>At noon.</b>", "First part.", "Second part.", "ferry.md shares no value"):
        assert text in pane
