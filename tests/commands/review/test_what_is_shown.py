"""A person can judge what the page shows, and nothing on it gives a system away."""

import io
import json
import re
import shlex
import wave
from base64 import b64decode

import httpx
import pytest

from recoeval.commands.review import rounds, server
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair
from tests.browser import serious_faults
from tests.commands.review.reviewing import NASTY, complete_round, likes, reviewed, run_lists
from tests.support import ROOT

GIF = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
TRACKS = """
    id,title,artist,genres,track_url,cover,preview_url
    1,Seed,First Band,pop,,,
    2,Near,Second Band,pop,https://shop.invalid/2,art/2.gif,art/2.wav
    3,Odd,Third Band,pop,javascript:alert(1),../secret.txt,art/gone.mp3
"""
CATALOG = ("case=catalog", "case.path=music/tracks.csv", "case.seed_items=[1]", "drift=none")


def write_tracks(cli):
    cli.write("music/tracks.csv", TRACKS)
    cli.write("music/art/2.gif", "").write_bytes(GIF)
    sound = io.BytesIO()
    with wave.open(sound, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16000))
    cli.write("music/art/2.wav", "").write_bytes(sound.getvalue())


@pytest.mark.slow
def test_the_manuals_first_example_is_blind_and_can_be_judged(cli, page):
    commands = re.findall(r"(?m)^recoeval (.*?)(?: +#.*)?$", (ROOT / "docs/review.md").read_text())
    first, second, review = map(shlex.split, commands[:3])
    printed = "".join(cli(*job, "output.format=table").out for job in (first, second))

    def work(url):
        page.goto(url)
        page.get_by_text("Two systems answered 8 queries").wait_for()
        tasks = page.evaluate("fetch('state').then(reply => reply.json())")["tasks"]
        cited = {
            item["title"] for t in tasks for r in t["responses"].values() for item in r["citations"]
        }
        assert cited and not any(title in printed for title in cited)
        assert not any(task["question"] in printed for task in tasks)
        assert all(t["responses"]["A"]["text"] != t["responses"]["B"]["text"] for t in tasks)
        for one, other in (task["responses"].values() for task in tasks):
            assert all(len(one[k]) == len(other[k]) for k in ("citations", "items", "passages"))
        assert page.get_by_role("heading", name="Cited").count() == 1
        assert page.locator(".shared .title").all_text_contents() == [
            item["title"] for item in tasks[0]["responses"]["B"]["citations"]
        ]
        assert all(task["reference_answers"] or task["unanswerable"] for task in tasks)
        assert page.locator(".request .text").text_content() == tasks[0]["question"]
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert serious_faults(page) == []

    reviewed(cli, *review[1:], work=work)
    pair = ReviewPair.with_run(*(read_job(cli.home / review[at]) for at in (1, 3)), "")
    complete_round(rounds.review_for(pair, 8), pair, likes(""))
    said = cli("review", review[1], "--tally").json["description"]
    assert said.endswith("blind, because the comparison system abstained on 5 of 8 queries.")


@pytest.mark.slow
def test_artists_show_and_media_load_only_when_asked(cli, page):
    write_tracks(cli)
    cli(*CATALOG)
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    def work(url):
        page.goto(url)
        page.get_by_text("Second Band").wait_for()
        assert "First Band" in page.locator(".request").text_content()
        (link,) = page.get_by_role("link").all()
        assert link.get_attribute("href") == "https://shop.invalid/2"
        assert "noreferrer" in link.get_attribute("rel")
        assert page.get_by_role("button", name="Show picture").count() == 1
        assert all(address.startswith(url) and "media/" not in address for address in asked)
        page.get_by_role("button", name="Show picture: Near").click()
        page.locator("img").evaluate("picture => picture.decode()")
        page.get_by_role("button", name="Play audio: Near").click()
        length = "sound => sound.play().then(() => sound.duration)"
        assert page.locator("audio").evaluate(length) == 1
        page.get_by_role("button", name="Play audio: Odd").click()
        page.get_by_text("The file could not be loaded.").wait_for()
        assert serious_faults(page) == []
        with httpx.Client(base_url=url, trust_env=False) as client:
            assert "art/" not in client.get("state").text
            part = client.get(server.route_of("art/2.gif"), headers={"Range": "bytes=1-2"})
            assert (part.status_code, part.content) == (206, b"IF")
            cli.write("music/art/unnamed.gif", "")
            assert client.get(server.route_of("art/unnamed.gif")).status_code == 404
            (cli.home / "music/art/gone.mp3").symlink_to(cli.write("secret.txt", "secret"))
            assert client.get(server.route_of("art/gone.mp3")).status_code == 404

    reviewed(cli, "--alone", work=work)


@pytest.mark.parametrize("kind", server.KINDS)
@pytest.mark.parametrize(
    "cell", ["javascript:alert(1)", "data:text/html,x", "ftp://h/a.png", "//h/a.png", "a.svg"]
)
def test_an_unsafe_address_never_reaches_the_page(kind, cell):
    assert server.for_page(kind, cell) is None


def test_details_that_only_one_run_stored_are_not_shown(cli):
    write_tracks(cli)
    ours, theirs = (cli(*CATALOG, f"output.dir={name}").folder for name in ("ours", "theirs"))
    assert (
        ReviewPair.with_run(read_job(ours), read_job(theirs), "").item("2").artist == "Second Band"
    )
    stored = json.loads((theirs / "titles.json").read_text())
    (theirs / "titles.json").write_text(json.dumps({"format": 1, "titles": stored["titles"]}))
    item = ReviewPair.with_run(read_job(ours), read_job(theirs), "").item("2")
    assert (item.title, item.artist, item.audio) == ("Near", None, None)


def answering(query):
    passages = [{"id": "a", "text": f"About a. {NASTY}"}, {"text": "Of no document."}]
    evidence = {"passages": passages, "citations": ["a"]}
    return {"items": ["a", "b"], "text": "Yes.", "evidence": evidence}


@pytest.mark.slow
def test_an_answer_shows_its_citations_and_passages_though_an_item_has_none(cli, page):
    def work(url):
        page.goto(url)
        assert page.locator("h3 + .sources .passage").text_content() == f"About a. {NASTY}"
        page.get_by_text("Retrieved documents (2)").click()
        assert page.locator(".items .title").all_inner_texts() == ["a", "b"]
        assert page.locator(".items .passage").count() == 1
        page.get_by_text("Passages that it read (1)").click()
        assert page.get_by_text("Of no document.").is_visible()

    reviewed(cli, run_lists(cli, "run", answering), work=work)


@pytest.mark.slow
def test_an_abstention_is_shown_as_one(cli, page):
    def work(url):
        page.goto(url)
        page.get_by_text("The system abstained").wait_for()

    abstains = {"items": [], "text": "", "evidence": {"abstained": True}}
    reviewed(cli, run_lists(cli, "run", lambda query: abstains), work=work)


def test_evidence_that_only_one_system_gives_is_not_shown(cli):
    ours = run_lists(cli, "ours", answering)
    theirs = run_lists(cli, "theirs", lambda query: {"items": ["c", "d"], "text": "No."})
    for shown in ReviewPair.with_run(read_job(ours), read_job(theirs), "theirs").shown(0):
        assert shown.text and not shown.citations and not shown.passages
        assert not any(item.passage for item in shown.items)
    run_lists(cli, "ranks", lambda query: ["c"])
    assert (
        "The comparison system writes no answers" in reviewed(cli, "ours", "--against", "ranks").err
    )


def test_after_a_sweep_the_suggested_job_writes_answers(cli, page):
    job = ("case=golden_qa", "case.max_queries=6", "provider=offline", "drift=none")
    cli("-m", *job, "strategy=as_is,agentic")
    (suggested,) = shlex.split(cli("review", code=2).err.partition("such as ")[2].splitlines()[0])

    def work(url):
        page.goto(url)
        page.locator(".answer, .abstention").wait_for()

    reviewed(cli, suggested, work=work)
