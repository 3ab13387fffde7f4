"""No answer is lost or misreported: two tabs, a restart, a double click, Back."""

import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from recoeval.commands.review import rounds
from tests.browser import serious_faults
from tests.commands.review.reviewing import (
    complete_round,
    fill_in,
    finish,
    likes,
    reviewed,
    saved,
    show_tally,
    two_runs,
)

PAIR = ("challenger", "--against", "incumbent", "--queries", "5")
expect.set_options(timeout=20_000)


@pytest.fixture
def pair(cli):
    review_pair = two_runs(cli)
    return rounds.review_for(review_pair, 5), review_pair


def preference(page, value):
    return page.locator(f"[name=preference][value={value}]")


def out_of_date_tab(page, url):
    """A tab that does not hear of changes until it writes, as one in the background."""
    tab = page.context.new_page()
    tab.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    tab.goto(url)
    saved(tab)
    return tab


@pytest.mark.slow
def test_two_tabs_show_the_same_and_neither_overwrites_the_other_unawares(cli, page, pair):
    review, _ = pair

    def work(url):
        page.goto(url)
        other = out_of_date_tab(page, url)
        preference(page, "A").check()
        saved(page)
        preference(other, "B").click()
        other.get_by_text("yours (“B”) was not saved").wait_for()
        expect(preference(other, "A")).to_be_checked()
        assert review.round(1).answers[0] == {"preference": "A"}
        other.get_by_role("button", name="Use mine").click()
        expect(preference(page, "B")).to_be_checked()
        page.get_by_text("Another tab has changed some answers").wait_for()
        assert review.round(1).answers[0] == {"preference": "B"}

    reviewed(cli, *PAIR, work=work)


@pytest.mark.slow
def test_a_round_is_finished_only_with_the_answers_that_are_on_the_screen(cli, page, pair):
    review, _ = pair
    complete_round(*pair, likes("new"), finish=False)

    def work(url):
        tab = out_of_date_tab(page, f"{url}#5")
        late = out_of_date_tab(page, url)
        rounds.answer(review, 1, 4, "preference", "tie", automated=False)
        tab.get_by_role("button", name="Finish the round").click()
        tab.get_by_role("button", name="Make my answers final").click()
        tab.get_by_text("The round is not finished: another tab").wait_for()
        expect(preference(tab, "tie")).to_be_checked()
        assert not review.round(1).finished
        finish(tab)
        preference(late, "tie").click()
        late.get_by_text("your last changes to query 1 do not count").wait_for()

    reviewed(cli, *PAIR, work=work)
    assert [given["preference"] for given in review.round(1).answers].count("tie") == 1


@pytest.mark.slow
@pytest.mark.parametrize("then", ["waits", "is closed", "moves"])
def test_answers_given_while_the_server_is_away_are_saved_after_a_restart(cli, page, pair, then):
    review, _ = pair
    tab = page.context.new_page()
    first = reviewed(cli, *PAIR, work=lambda url: (tab.goto(url), saved(tab))).out.strip()
    fill_in(tab)
    tab.get_by_role("button", name="Query 1, not saved").wait_for()
    assert "✓" not in tab.locator("nav").text_content()
    expect(tab.get_by_role("alert")).to_be_in_viewport()
    if then == "is closed":
        tab.close()

    def work(url):
        assert (url == first) == (then != "moves")
        if then == "is closed":
            page.goto(url)
        elif then == "moves":
            tab.get_by_text("The command printed another address").click()
            tab.get_by_label("Address").fill(url)
            tab.get_by_role("button", name="Continue there").click()
        (page if tab.is_closed() else tab).get_by_role(
            "button", name="Query 1, answered"
        ).wait_for()

    with socket.socket() as squatter:
        if then == "moves":
            squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            squatter.bind(("127.0.0.1", urlsplit(first).port))
            squatter.listen()
        reviewed(cli, *PAIR, work=work)
    assert review.round(1).answers[0]["reason"] == "A scripted answer."
    assert rounds.is_answered(review.setup, review.round(1), 0)


def test_a_tab_never_writes_into_another_round_on_its_port(cli, page, pair):
    review, _ = pair
    first = reviewed(cli, *PAIR, work=lambda url: (page.goto(url), saved(page))).out.strip()

    def work(url):
        with page.expect_response(lambda response: response.status == 403):
            preference(page, "A").check()
        page.get_by_text("Not saved").wait_for()

    reviewed(cli, *PAIR, "--rater", "guest", "--port", urlsplit(first).port, work=work)
    assert not any(given for round_ in review.rounds() for given in round_.answers)
    assert (review.folder / "addresses").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_finish_warns_and_a_double_click_finishes_once(cli, page, pair):
    review, _ = pair
    complete_round(*pair, likes("new"), finish=False)

    def work(url):
        page.goto(f"{url}#5")
        page.get_by_role("button", name="Finish the round").dblclick()
        expect(page.get_by_role("dialog")).to_contain_text("you cannot change any answer")
        assert serious_faults(page) == []
        page.get_by_role("button", name="Keep reviewing").click()
        assert not review.round(1).finished
        page.get_by_role("button", name="Finish the round").click()
        page.get_by_role("button", name="Make my answers final").dblclick()
        page.get_by_role("heading", name="Round finished").wait_for()
        assert page.get_by_role("alert").count() == 0

    reviewed(cli, *PAIR, work=work)
    finished = review.round(1)
    rounds.finish(review, 1, automated=False)
    assert (review.round(1), review.unblinded()) == (finished, ())


@pytest.mark.slow
def test_gaps_are_named_on_the_screen_and_back_stays_in_the_review(cli, page, pair):
    page.set_viewport_size({"width": 320, "height": 600})

    def work(url):
        page.goto(url)
        page.get_by_role("button", name="Next").click()
        page.get_by_role("button", name="Query 5").click()
        page.go_back()
        page.get_by_role("heading", name="Query 2 of 5").wait_for()
        page.go_forward()
        page.get_by_role("button", name="Finish the round").click()
        expect(page.get_by_role("alert")).to_have_text("Query 1 still needs 6 answers.")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.locator(".missing").first).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        fill_in(page)
        expect(page.get_by_role("alert")).to_have_count(0)

    reviewed(cli, *PAIR, work=work)


@pytest.mark.slow
def test_other_arguments_name_the_unfinished_round_and_its_command_resumes_it(cli, page, pair):
    cli.write("mine.yaml", "questions: [Is it in stock?]")
    mine = (*PAIR, "--questions", "mine.yaml", "--rater", "guest")

    def answer_one(url):
        page.goto(url)
        fill_in(page)
        saved(page)

    def resume(url):
        page.goto("about:blank")
        page.goto(url)
        page.get_by_role("heading", name="Query 2 of 5").wait_for()

    reviewed(cli, *mine, work=answer_one)
    said = reviewed(cli, "challenger", "--alone").err
    assert "by guest is unfinished, with 1 of 5 queries answered" in said
    command = said.partition("To continue it: recoeval review ")[2].splitlines()[0]
    assert tuple(command.split()) == mine
    assert "unfinished" not in reviewed(cli, *command.split(), work=resume).err


@pytest.mark.slow
def test_the_tally_names_the_comparison_system_and_says_which_letter_was_which(cli, page, pair):
    review, _ = pair
    round_ = complete_round(*pair, likes("new"), finish=False)

    def work(url):
        page.goto(f"{url}#5")
        finish(page)
        show_tally(page)
        table = page.get_by_role("group", name="Which letter was which system")
        assert "comparison system: none+file with strategy.path=incumbent" in table.get_attribute(
            "aria-label"
        )
        rows = [row.split("\t") for row in table.locator("tbody tr").all_inner_texts()]
        for task, (_, _, query, a, _) in zip(round_.tasks, rows, strict=True):
            is_ours = task.responses["A"].items[0].id == "new1"
            assert a == ("this run" if is_ours else "comparison system")
            is_held_out = task.query in review.setup.sample.held_out
            assert query == ("(held out)" if is_held_out else task.query)
        assert serious_faults(page) == []

    reviewed(cli, *PAIR, work=work)
    assert "Which letter" in cli("review", "challenger", "--tally", "--format=table").out
    assert "Which letter" in (cli.home / "challenger/summary.html").read_text()
