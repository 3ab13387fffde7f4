import threading
from http.client import HTTPConnection

import httpx
import pytest

from recoeval.commands.review import rounds
from recoeval.commands.review.server import PageActions, ReviewServer, is_automated
from tests.commands.review.reviewing import two_runs

ANSWER = {"task": 0, "field": "preference", "value": "A"}


@pytest.fixture
def server(cli):
    review_pair = two_runs(cli)
    review = rounds.review_for(review_pair, 5)
    rounds.open_round(review, review_pair, "owner", automated=False)
    with ReviewServer(PageActions(review, 1, review_pair.results, list)) as started:
        threading.Thread(target=started.serve_forever, args=(0.01,), daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False) as opened:
        yield opened


def status_of_get(server, path):
    """httpx would tidy the path."""
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", path)
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_listens_on_loopback_and_needs_its_own_token(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"
    assert status_of_get(server, f"/{server.token}/state") == 200
    with ReviewServer(server.actions) as other:
        for path in ("/", "/state", "//state", f"/{server.token[:-1]}/", f"/{other.token}/state"):
            assert status_of_get(server, path) == 403


def test_it_serves_no_other_file(server):
    folder = server.actions.review.folder
    for name in (
        "keys/1.json",
        f"{folder}/keys/1.json",
        "../server.py",
        "%2e%2e/server.py",
        "tally",
    ):
        assert status_of_get(server, f"/{server.token}/{name}") == 404


@pytest.mark.parametrize(
    "headers",
    [{"Host": "site.invalid"}, {"Origin": "http://site.invalid"}, {"Origin": "null"}],
)
def test_it_refuses_other_hosts_and_origins(server, client, headers):
    assert client.get("state", headers=headers).status_code == 403
    assert client.post("answer", json=ANSWER, headers=headers).status_code == 403
    assert not any(server.actions.review.round(1).answers)


def test_bad_requests_are_refused_and_the_tally_stays_closed(server, client):
    as_json = {"Content-Type": "application/json"}
    for content in (b"{", b"[]", b'{"task": "0"}'):
        assert client.post("answer", content=content, headers=as_json).status_code == 400
    assert client.post("answer", data=ANSWER).status_code == 400
    for action in ("finish", "tally"):
        assert client.post(action, json={}).status_code == 400
    assert server.actions.review.unblinded() == ()


def test_a_script_is_not_a_person(server, client):
    assert client.post("answer", json=ANSWER).status_code == 200
    saved = server.actions.review.round(1)
    assert (saved.answers[0], saved.automated) == ({"preference": "A"}, True)


def test_what_passes_for_a_person():
    browser = {"Sec-Fetch-Site": "same-origin", "User-Agent": "Mozilla/5.0 Firefox/140.0"}
    assert not is_automated(browser, {"webdriver": False})
    assert is_automated(browser, {"webdriver": True})
    assert is_automated(browser, {})
    assert is_automated(browser | {"User-Agent": "HeadlessChrome/140"}, {"webdriver": False})
    assert is_automated(browser | {"Sec-Fetch-Site": None}, {"webdriver": False})
