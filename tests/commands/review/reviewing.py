"""Runs to review, and raters who know which system they like."""

import json
import signal
import threading
from contextlib import contextmanager
from socketserver import BaseServer
from unittest.mock import patch

from recoeval.commands.review import rounds
from recoeval.commands.review.server import ReviewServer
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair

NASTY = '<img src=x onerror="document.title=1"> =1+1'
QUERIES = [f"q{number}" for number in range(30)]


def run_lists(cli, name, lists, *overrides):
    """`lists` gives a query's items, or its whole response. Returns the run's folder."""
    cli.write("qrels.txt", "".join(f"{query} 0 new1 1\n" for query in QUERIES))
    lines = []
    for query in QUERIES:
        response = lists(query)
        response = response if isinstance(response, dict) else {"items": response}
        lines.append(json.dumps({"query": query, **response}))
    cli.write(f"{name}.jsonl", "\n".join(lines))
    job = ("case=qrels", "case.path=qrels.txt", "measures=[mrr]", "drift=none", "strategy=file")
    return cli(*job, f"strategy.path={name}.jsonl", f"output.dir={name}", *overrides).folder


def two_runs(cli, *overrides):
    """The folder `challenger` lists items named new, and `incumbent` fewer, named old."""
    run_lists(cli, "incumbent", lambda query: ["old1", "old2", "old3"], *overrides)
    run_lists(cli, "challenger", lambda query: ["new1", NASTY, "new3", "new4"], *overrides)
    ours, theirs = (read_job(cli.home / name) for name in ("challenger", "incumbent"))
    return ReviewPair.with_run(ours, theirs, "incumbent")


def likes(prefix, decision=None):
    """Answers by what the lists hold, as a blind rater would."""

    def rate(task, label):
        return task.responses[label].items[0].id.startswith(prefix)

    return rate, decision


def complete_round(review, review_pair, taste, rater="owner", *, automated=False, finish=True):
    """Below the server, the only place where a test can stand in for a person."""
    rate, decision = taste
    round_ = rounds.open_round(review, review_pair, rater, automated=automated)
    for index, task in enumerate(round_.tasks):
        liked = [label for label in task.responses if rate(task, label)]
        given = {"reason": f"about {task.query}"}
        if len(task.responses) == 2:
            given["preference"] = liked[0] if len(liked) == 1 else "tie"
        for label in task.responses:
            for number, question in enumerate(review.setup.questionnaire.questions):
                good, bad = (5, 2) if question.low else ("yes", "no")
                given[f"{label}.question.{number}"] = good if label in liked else bad
            if decision and label in liked:
                given[f"{label}.decision"] = decision
            elif review.setup.needs_decision:
                given[f"{label}.decision"] = "reject"
        for field, value in given.items():
            rounds.answer(review, round_.number, index, field, value, automated=automated)
    if finish:
        rounds.finish(review, round_.number, automated=automated)
    return round_


def reviewed(cli, *arguments, work=lambda url: None):
    """Runs the command in this process, and stops its server once `work` has used the address."""

    def serve(server):
        threading.Thread(target=BaseServer.serve_forever, args=(server, 0.01), daemon=True).start()
        try:
            work(server.url)
        except BaseException as error:
            failures.append(error)
        server.shutdown()

    failures = []
    with patch.object(ReviewServer, "serve_forever", serve):
        outcome = cli("review", *arguments)
    if failures:
        raise failures[0]
    return outcome


def saved(page):
    page.get_by_role("status").get_by_text("Saved", exact=True).wait_for()


def fill_in(page, decision="accept"):
    """Gives the first answer to each question of the query on the page, and this decision."""
    page.locator("fieldset").first.wait_for()
    page.evaluate(
        """decision => {
            for (const set of document.querySelectorAll("fieldset"))
                (set.querySelector(`[value=${decision}]`) ?? set.querySelector("input")).click();
        }""",
        decision,
    )
    page.get_by_label("Why?").fill("A scripted answer.")


def finish(page):
    page.get_by_role("button", name="Finish the round").click()
    page.get_by_role("button", name="Make my answers final").click()
    page.get_by_role("heading", name="Round finished").wait_for()


def show_tally(page):
    page.get_by_role("button", name="Show the tally").click()
    return page.locator(".verdict").text_content()


@contextmanager
def serving(cli, *arguments):
    """The real command. Gives its address, and stops it as a user would."""
    with cli.start("review", *arguments) as child:
        try:
            url = child.stdout.readline().strip()
            assert url, child.stderr.read()
            yield url
            child.send_signal(signal.SIGTERM)
            assert child.wait(30) == 0
            assert "Traceback" not in child.stderr.read()
        finally:
            child.kill()
