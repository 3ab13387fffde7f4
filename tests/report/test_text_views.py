import io
import os
import re
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from recoeval.report.blocks import (
    Bullets,
    Command,
    Heading,
    Paragraph,
    TableBlock,
    numbers,
    titled_table,
)
from recoeval.report.leaderboards import short_names
from recoeval.report.terminal import show
from recoeval.report.views import markdown
from tests.report.runs import MARKUP, PROSE, awkward, ranked, regression

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
WORDS = st.text("ab_+/ 漢é|*`<>&[]()#!-1.\\~=:@", max_size=45)


def drawn(*blocks):
    stream = io.StringIO()
    show(blocks, stream)
    return stream.getvalue()


def positions(text, *parts):
    return [text.index(part) for part in parts]


def is_ordered(text, *parts):
    return positions(text, *parts) == sorted(positions(text, *parts))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([118.0, 108.0], ["118", "108"]),
        ([1.0, 0.0], ["1.0000", "0.0000"]),
        ([6.0, 5.5], ["6.0000", "5.5000"]),
        ([40.166, None], ["40.17", "n/a"]),
        ([12345.6], ["12,346"]),
        ([0.00002], ["2e-05"]),
    ],
)
def test_counts_have_no_decimals_and_nothing_rounds_to_zero(values, expected):
    assert numbers(values) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["c/a+x/seed-7", "c/b+x/seed-7"], ["a", "b"]),
        (["c/a+x/seed-7", "d/a+y/seed-7"], ["c+x", "d+y"]),
        (["c/a+x/seed-7 r.path=p/1", "c/a+x/seed-7 r.path=p/2"], ["path=p/1", "path=p/2"]),
        (["c/a+x/seed-1 r.k=1", "c/a+x/seed-1 s.k=1"], ["r.k=1", "s.k=1"]),
        (["c/a+x/seed-1", "c/a+x/seed-1 r.k=1"], ["(default)", "k=1"]),
        (["c/a+x/seed-1"], ["c/a+x/seed-1"]),
    ],
)
def test_short_names_keep_what_sets_jobs_apart(names, expected):
    assert list(short_names(names).values()) == expected


@given(st.lists(WORDS, min_size=1, max_size=12), WORDS, st.integers(1, 3))
def test_a_table_of_any_width_fits_and_keeps_every_number(header, name, text_columns):
    figures = [f"{index}.1234" for index in range(len(header))][text_columns:]
    row = [name] * (len(header) - len(figures)) + figures
    text = drawn(TableBlock(header, [row], text_columns))
    assert all(cell_len(line) <= 80 and line == line.rstrip() for line in text.splitlines())
    assert set(figures) <= set(text.split())


def test_rows_that_are_left_out_are_counted():
    blocks = titled_table("T", ["n"], [[f"row{n}"] for n in range(45)])
    for text in (drawn(*blocks), markdown(blocks)):
        assert "row39" in text and "row40" not in text and "5 more rows left out." in text


def test_the_terminal_follows_the_order_of_the_page(cli):
    text = regression(cli, "output.format=table").out
    assert text.startswith("Regressed: mrr and ndcg@3 are worse")
    sections = (
        "Measures against",
        "Slices, worst",
        "Config diff",
        "Queries that lost",
        "Provenance",
    )
    assert is_ordered(text, *sections)
    assert re.search(r"^q7 +mrr +1\.0000 +0\.2000$", text, re.M)
    lines = [line for line in text.splitlines() if not line.startswith("  python -m")]
    assert all(cell_len(line) <= 80 and line == line.rstrip() for line in lines)


def test_a_response_cannot_steer_the_terminal(cli):
    text = awkward(cli, "output.format=table").out
    assert "\x1b" not in text and "\u202e" not in text
    assert "[link](http://a.example)" in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_colour_unless_it_says_no(monkeypatch, no_colour):
    monkeypatch.setenv("NO_COLOR", no_colour)
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = os.openpty()
    with os.fdopen(writer, "w") as terminal:
        show([Heading("Regressed.", 1, "bad")], terminal)
        written = os.read(reader, 1000)
    os.close(reader)
    assert b"Regressed." in written and (b"\x1b[" in written) == (not no_colour)


def test_the_rag_sweep_has_its_systems_side_by_side(cli):
    outcome = cli("experiment=rag", "output.format=table", "drift=none")
    table = outcome.out.partition("Side by side")[2]
    for measure in ("recall@10", "precision@5", "ndcg@10", "mrr", "token_f1", "p50 latency, ms"):
        assert re.search(rf"^{measure}( +([\d.,]+|n/a)){{4}}$", table, re.M), measure
    assert "faithfulness (proxy)" in table and "faithfulness (proxy)" in outcome.read("summary.md")


def test_jobs_that_share_a_baseline_are_explained_once(cli):
    cli("case=dense")
    text = cli("-m", "case=dense", "strategy.weights.sonic=0,0.01", "output.format=table").out
    assert text.startswith("Regressed: 2 jobs") and text.count("Measures against") == 1
    assert re.search(r"^strategy.weights.sonic +null +0.01$", text, re.M)


def test_many_leaderboards_become_one_table(cli):
    cases = "case=dense,sparse,large_seed_set"
    text = cli("-m", cases, "retriever=full,bounded", "references=[]", "output.format=table").out
    assert "Leaderboard:" not in text and "all systems tie" in text
    assert re.search(r"^large_seed_set +\w+ +full ", text, re.M)


def test_a_comment_leads_with_the_verdict_and_the_config_diff(cli):
    text = regression(cli).read("summary.md")
    assert text.startswith("## Regressed")
    assert is_ordered(text, "Config diff", "Measures against", "Slices, worst", "Queries that lost")
    assert "| retriever.order | score | rank |" in text
    assert "| group=cold | mrr | **regressed** | 20 | 1.0000 | -0.5150 |" in text


def test_a_regression_of_one_slice_alone_is_named_in_the_verdict(cli):
    groups = "".join(f"q{n},{'cold' if n < 20 else 'warm'}\n" for n in range(60))
    cli.write("slices.csv", f"query,group\n{groups}")
    cli(*ranked(cli, lambda n: 2 if n >= 40 else 1), "case.slices=slices.csv")
    outcome = cli(*ranked(cli, lambda n: 2 if n < 20 else 1), "case.slices=slices.csv")
    assert "worse for group=cold (mrr and ndcg@3), though no overall mean" in outcome.err


@given(WORDS.filter(str.strip))
def test_any_text_stays_text_in_markdown(text):
    blocks = [Heading(text), Paragraph(text), Bullets([text]), TableBlock([text], [[text]])]
    inlines = [token for token in GITHUB.parse(markdown(blocks)) if token.type == "inline"]
    assert len(inlines) == 5
    for inline in inlines:
        assert {child.type for child in inline.children} == {"text"}
        shown = "".join(child.content for child in inline.children)
        assert shown.replace("\u200b", "") == " ".join(text.split())


def test_a_command_after_a_list_is_still_code():
    tokens = GITHUB.parse(markdown([Bullets(["a"]), Command("accept '```'")]))
    assert (tokens[-1].type, tokens[-1].content) == ("fence", "accept '```'\n")


def test_a_comment_mentions_and_links_nobody(cli):
    html = GITHUB.render(awkward(cli).read("summary.md"))
    assert set(re.findall(r"<(\w+)", html)) <= {
        *("h2", "h5", "h4", "p", "sub", "br", "ul", "li", "pre", "code", "strong"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    assert "onerror" in html
    assert not any(live in html for live in ("@someone", "#12", "http://"))


def test_a_comment_stays_within_the_limit_and_keeps_its_end():
    text = markdown([Paragraph("漢" * 500)] * 200, [Paragraph("The end.")])
    assert len(text.encode()) < 65_536
    assert "left out to fit a comment" in text and text.endswith("The end.\n")


def test_what_gets_posted_of_a_redacted_job_holds_no_id_title_or_text(cli):
    outcome = awkward(cli, "output.redact=true")
    assert "Queries that lost most" in outcome.read("summary.md")
    for name in ("summary.md", "junit.xml"):
        assert not any(word in outcome.read(name) for word in ("onerror", "Two", "star"))


def test_junit_fails_with_the_gate(cli):
    root = ElementTree.fromstring(regression(cli, "drift=gate", code=1).read("junit.xml"))
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("1", "1", "0")
    failure = root.find("testsuite/testcase/failure")
    assert failure.get("message").startswith("Gate failed. Regressed") and "cold" in failure.text


def test_junit_never_passes_what_checked_nothing(cli):
    root = ElementTree.fromstring(cli("case=duo").read("junit.xml"))
    assert root[0].get("skipped") == "1" and root.find(".//skipped") is not None


def test_ids_stay_text_in_junit(cli):
    cli.write("own.py", f"def select(query, candidates):\n    return [{MARKUP + PROSE!r}]\n")
    outcome = cli("strategy=python", "strategy.target=own:select", code=1)
    assert MARKUP in ElementTree.fromstring(outcome.read("junit.xml")).find(".//failure").text
