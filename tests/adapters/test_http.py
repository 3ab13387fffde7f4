import base64
import gzip
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recoeval.adapters import service
from recoeval.model.secrets import hide_settings, without_login

GOOD = b'{"items": ["b", "a"], "scores": [2, 1], "text": "two beers"}'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((query, self.headers))
        (self.server.fault if query["id"] == "q3" else Handler.reply)(self)

    def reply(self, body=GOOD, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def drip(self):
        self.reply(b"", Content_Length=100_000)
        while not self.server.is_over.wait(0.05):
            self.wfile.write(b" ")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault, server.is_over = [], Handler.reply, threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_over.set()
        server.shutdown()


def over(server, role="retriever"):
    return f"{role}=http", f"{role}.url=http://{server.address}/search"


def test_a_retriever_is_sent_the_query_and_nothing_else(quick_shop, server):
    rule = "case.constraints=[{field:tags,exclude:[soft]}]"
    outcome = quick_shop(*over(server), rule, "retriever.params.boost=2", "retriever.concurrency=3")
    assert outcome.measures["mrr@10"] == 0.5
    assert min((query for query, _ in server.requests), key=lambda query: query["id"]) == {
        "id": "q1",
        "text": "drink 1",
        "seed_items": [],
        "limit": 10,
        "depth": 10,
        "constraints": [{"field": "tags", "exclude": ["soft"]}],
        "allow_seen": False,
        "min_score": None,
        "profiles": None,
        "audio": None,
        "params": {"boost": 2},
    }


def test_a_strategy_is_sent_candidates_on_request(cli, quick_shop, server):
    outcome = quick_shop(*over(server, "strategy"))
    assert outcome.queries[0]["text"] == "two beers" and "candidates" not in server.requests[0][0]
    cli.write("run.csv", "query,item,score\nq1,c,1\nq1,b,2")
    first_stage = ("retriever=file", "retriever.path=run.csv")
    quick_shop(*over(server, "strategy"), *first_stage, "strategy.send_candidates=true")
    assert [query["candidates"] for query, _ in server.requests[5:7]] == [["b", "c"], []]


FAULTS = {
    "HTTP 500: 'boom'": lambda h: h.reply(b"boom", 500),
    "redirects are not followed": lambda h: h.reply(b"", 307, Location="/other"),
    "not JSON": lambda h: h.reply(b"<html>"),
    "neither": lambda h: h.reply(b'{"status": 200}'),
    "reported an error: busy": lambda h: h.reply(b'{"items": [], "error": "busy"}'),
    "2 items and 1 scores": lambda h: h.reply(b'{"items": [1, 2], "scores": [1]}'),
    "larger than": lambda h: h.reply(gzip.compress(b" " * 9000), Content_Encoding="gzip"),
    "no reply from the service": lambda h: h.connection.shutdown(socket.SHUT_RDWR),
    "timed out": lambda h: h.server.is_over.wait(),
    "no reply within": Handler.drip,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_names_its_query_and_keeps_the_others(quick_shop, server, message, monkeypatch):
    monkeypatch.setattr(service, "MAX_RESPONSE_BYTES", 8000)
    server.fault = FAULTS[message]
    outcome = quick_shop(*over(server, "strategy"), "strategy.timeout=0.6", code=3)
    [error] = outcome.json["system"]["errors"]
    assert error["query"] == "q3" and message in error["message"]
    retries = 3 if message == "no reply from the service" else 0
    assert outcome.measures["mrr@10"] == 0.4 and len(server.requests) == 5 + retries


def test_nan_on_the_wire_is_a_violation(quick_shop, server):
    server.fault = lambda h: h.reply(b'{"items": ["a", "b"], "scores": [NaN, null]}')
    assert quick_shop(*over(server), code=1).json["system"]["violations"]["non_finite"] == 2


def test_a_service_that_is_down_is_given_up_on(quick_shop):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"retriever.url=http://127.0.0.1:{unheard.getsockname()[1]}"
        errors = quick_shop("retriever=http", url, code=3).json["system"]["errors"]
    assert "ConnectError" in errors[0]["message"] and "not asked" in errors[4]["message"]


BASIC = "Basic " + base64.b64encode(b"ann:s3cret-word").decode()


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    ("user", "setting", "sent"),
    [
        ("", "retriever.headers.Authorization='Bearer ${oc.env:TOKEN}'", "Bearer s3cret-word"),
        ("", "retriever.headers={Authorization:'Bearer s3cret-typed'}", "Bearer s3cret-typed"),
        ("ann:s3cret-word@", "seed=1", BASIC),
    ],
)
def test_secrets_reach_the_service_and_no_file(
    cli, quick_shop, server, monkeypatch, user, setting, sent, status
):
    monkeypatch.setenv("TOKEN", "s3cret-word\n")

    def echo(handler):
        echoed = f"{handler.headers['Authorization']} {handler.path}"
        body = {"text": echoed, "items": ["a"], "evidence": {"request": [echoed]}}
        handler.reply(json.dumps(body).encode(), status)

    server.fault = echo
    url = f"retriever.url='http://{user}{server.address}/?api_key=s3cret-key'"
    outcome = quick_shop("-m", "retriever=http", url, setting, "case.limit=2,3", code=None)
    assert outcome.code == (0 if status == 200 else 3)
    assert server.requests[0][1]["Authorization"] == sent
    files = [path for path in (cli.home / "outputs").rglob("*") if path.is_file()]
    for text in [outcome.out, outcome.err, *(path.read_text() for path in files)]:
        assert "s3cret" not in text and BASIC not in text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("retriever.url=ann:s3cret-word@localhost/search", "not an http or https address"),
        ("retriever.headers.X-Key='s3cret-wörd'", "HTTP cannot carry"),
        ("retriever.headers.X-Key=${oc.env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(quick_shop, server, setting, message):
    usual = [] if setting.startswith("retriever.url") else over(server)[1:]
    err = quick_shop("retriever=http", *usual, setting, code=2).err
    assert message in err and "s3cret" not in err and not server.requests


def test_only_credentials_are_hidden_in_a_stored_url():
    given = "https://ann:p%40ss@example.com/a@b?keyword=x&sort_key=y&key=1&access_token=2"
    stored = "https://example.com/a@b?keyword=x&sort_key=y&key=[hidden]&access_token=[hidden]"
    assert hide_settings(without_login(given)) == stored


def test_a_proxy_is_not_asked_for_this_machine(quick_shop, server, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert quick_shop(*over(server)).json["status"] == "complete"
