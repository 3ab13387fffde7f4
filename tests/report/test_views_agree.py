"""Every view of one run says the same. Each is read by its own parser, and held to the JSON."""

import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from recoeval.config.library import Library
from recoeval.model.records.report import Definition
from recoeval.report.page import caveat_adder
from recoeval.report.sentences import first_sentence
from tests import rag_service
from tests.report.runs import Page, ranked, regression, write_lines
from tests.support import commit_all

GITHUB = MarkdownIt("commonmark").enable("table")
VIEWS = ("summary.md", "summary.html", "junit.xml")


def from_html(source, headline):
    """The headline, and each table as rows of cells by the heading in front of it."""
    source = re.sub(r"(?s)<(script|style|svg)\b.*?</\1>|<wbr>", "", source)
    tables = {}
    for part in re.split(r"<h[1-5]>", source)[1:]:
        rows = re.findall(r"(?s)<tr>(.*?)</tr>", part)
        cells = (re.findall(r"(?s)<td(?! class=\"plot)[^>]*>(.*?)</td>", row) for row in rows)
        tables[part.partition("<")[0]] = [[plain(c) for c in row] for row in cells if row]
    return plain(re.search(rf"<{headline}>(.*?)(<br>|</{headline}>)", source)[1]), tables


def plain(source):
    return re.sub(r"<.*?>", "", source).strip()


def from_terminal(text):
    tables = {}
    for part in text.split("\n\n"):
        above, _, body = re.split(r"(─+\n)", part + "─\n", maxsplit=1)
        tables[above.partition("\n")[0]] = [re.split(r"  +", row) for row in body[:-2].split("\n")]
    return " ".join(text.partition("\nqrels/")[0].split()), tables


def test_four_views_of_a_failed_gate_have_the_same_verdict_figures_and_worst_queries(cli):
    run = regression(cli, "drift=gate", "output.format=table", code=1)
    measures = run.verdict["comparison"]["measures"]
    figures = [
        [name, own["status"], f"{own['before']:.4f}", f"{own['after']:.4f}"]
        for name, own in measures.items()
    ]
    worst = [
        [own["query"], own["measure"], f"{own['before']:.4f}", f"{own['after']:.4f}"]
        for own in run.verdict["comparison"]["worst_queries"]
    ]
    assert figures[0] == ["mrr", "regressed", "1.0000", "0.8283"] and worst[0][0] == "q7"
    case = ElementTree.fromstring(run.read("junit.xml")).find(".//testcase")
    verdict, output = case.find("failure").get("message"), case.findtext("system-out")
    assert verdict.startswith("Gate failed. Regressed: mrr and ndcg@3")
    assert re.findall(r"(?m)^(\S+) ([\d.]+)$", output) == [(f[0], f[3]) for f in figures]
    lines = re.findall(r"query (.*), measure (.*), baseline (.*), now (.*)", output)
    assert list(map(list, lines)) == worst
    views = {
        "terminal": from_terminal(run.out),
        "markdown": from_html(GITHUB.render(run.read("summary.md")), "h2"),
        "html": from_html(run.read("summary.html"), "h1"),
    }
    for name, (headline, tables) in views.items():
        assert headline == verdict, name
        assert [row[:4] for row in tables["Measures against the baseline"]] == figures, name
    assert views["terminal"][1]["Queries that lost most"] == worst
    assert views["markdown"][1]["Queries that lost most"] == worst
    opened = [[row[0].split()[0], row[2], row[1]] for row in views["html"][1]["Queries"]]
    assert opened[: len(worst)] == [[query, before, after] for query, _, before, after in worst]


def answered(cli, text):
    questions = [
        {"id": n, "question": "Is faithfulness red?", "relevant": ["d"]} for n in range(30)
    ]
    write_lines(cli, "corpus.jsonl", [{"id": "d", "text": "The lamp is red and bright."}])
    write_lines(cli, "questions.jsonl", questions)
    write_lines(cli, "said.jsonl", [{"query": n, "items": ["d"], "text": text} for n in range(30)])
    job = ["case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl", "judge=proxy"]
    return [*job, "strategy=file", "strategy.path=said.jsonl", "measures=[faithfulness]"]


def assert_labelled(text, name="faithfulness"):
    """A line that names the measure, other than as a key or in the data, has its caveat."""
    text = re.sub(r"(?s)<(script|style)\b.*?</\1>|<h2>Provenance.*?</section>", "", text)
    lines = re.sub(r"</(p|li|td|th|dt|h\d|title|option)>", "\n", text).splitlines()
    naming = [line for line in lines if re.search(rf"(?<![.\[';=\x22])\b{name}\b(?! red)", line)]
    assert naming and [line for line in naming if f"{name} (proxy" not in line] == []


def test_a_caveat_travels_with_its_measure_and_users_text_is_left_alone(cli):
    gate = "drift.measures=[faithfulness]"
    cli(*answered(cli, "The lamp is red and bright."), gate)
    cli("accept")
    commit_all(cli.home)
    worse = [*answered(cli, "Ships sail tomorrow."), gate, "drift=gate"]
    run = cli(*worse, code=1)
    assert "Is faithfulness red?" in run.read("summary.md")
    for text in (run.err, *map(run.read, VIEWS)):
        assert_labelled(text)
    for form in ("csv", "latex"):
        assert_labelled(cli("export", run.folder, "--format", form).out)
    terminal = " ".join(cli(*worse, "output.format=table", code=1).out.split())
    assert_labelled(terminal.replace(". ", "\n"))
    accepted = cli("accept", "--reason", "It is cheaper")
    assert_labelled(accepted.out + accepted.err)
    commit_all(cli.home)
    for form in ("html", "csv"):
        assert_labelled(cli("history", "--format", form).out)


def test_tuning_on_a_proxy_says_so_everywhere(cli):
    job = ["case=golden_qa", "judge=proxy", "measures=[context_precision]", "retriever.k1=0.5,2"]
    run = cli("tune", *job, "case.holdout=0.5", "output.dir=tuned")
    for text in (run.err, (cli.home / "tuned/summary.html").read_text()):
        assert_labelled(text, "context_precision")
    assert run.json["definitions"]["context_precision"]["label"] == "proxy"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f fell, and f is low.", "f (proxy) fell, and f is low."),
        ("Worse on f.", "Worse on f (proxy)."),
        ("f (proxy, lower is better) fell", None),
        ('Set require.min.f or {f:10%} or `x f`, as "f" or f@5 or f_b or f.csv.', None),
    ],
)
def test_a_caveat_is_added_once_and_never_to_a_key_or_a_quotation(text, expected):
    say = caveat_adder([{"f": Definition(0, "higher", True, True, None, "proxy")}])
    assert say(text) == (expected or text)


@pytest.mark.parametrize("reason", ["Cheaper. And faster", "It is cheaper. " * 30])
def test_the_headline_of_an_accepted_loss_is_one_short_sentence(cli, reason):
    cli(*ranked(cli, lambda n: 1))
    cli("accept")
    commit_all(cli.home)
    worse = [*ranked(cli, lambda n: 3), "drift=gate", "drift.against=HEAD"]
    cli(*worse, code=1)
    cli("accept", "--reason", reason)
    page = Page(cli(*worse))
    (headline,) = page.texts["h1"]
    assert headline.startswith("A loss was accepted") and len(headline) <= 160
    assert first_sentence(headline) == headline and reason.strip() in page.texts["header"][0]


def test_the_top_of_the_fixtures_says_what_each_system_and_case_is(cli):
    run = cli("experiment=fixtures", "output.format=table")
    tops = Page(run).texts["header"][0], run.read("summary.md"), run.out
    for top in (" ".join(text.partition("Leaders")[0].replace("\\", "").split()) for text in tops):
        assert "bounded (retriever): A lossy shortcut" in top and "bounded loses to full" in top
        for name in {
            job["report"]["case"]["name"] for job in json.loads(run.read("sweep.json"))["jobs"]
        }:
            assert re.search(rf"{name}: [A-Z]", top)


@pytest.mark.parametrize("group", ["case", "retriever", "strategy", "provider"])
def test_every_option_is_described(cli, group):
    library = Library(cli.home, ())
    described = [library.load(f"{group}/{name}").about for name in library.options(group)]
    assert described and all(len(first_sentence(text).split()) > 2 for text in described)


def test_a_service_is_named_after_a_retriever_only_if_it_gets_its_candidates(cli):
    with rag_service.serving(lambda *request: ("application/json", ['{"items": []}'])) as url:
        job = ["case=golden_qa", "case.max_queries=3", "strategy=http", f"strategy.url={url}"]
        run = cli(*job)
        assert not any("bm25" in run.read(name) for name in ("summary.md", "junit.xml"))
        assert run.verdict["baseline"]["name"] == "golden_qa/none+http/seed-7"
        for way in ("strategy.send_candidates=true", "+strategy.body={q:$text,c:$candidates}"):
            assert "/bm25+http/" in cli(*job, way).verdict["baseline"]["name"]


def test_a_baseline_that_is_named_after_an_ignored_retriever_is_still_the_gate(cli):
    job = [*answered(cli, "The lamp is red."), "drift.measures=[faithfulness]"]
    cli(*job)
    cli("accept")
    (new,) = cli.home.glob("experiments/baselines/*/none+file")
    old = new.rename(new.with_name("bm25+file")) / "seed-7.json"
    old.write_text(old.read_text().replace("none+file", "bm25+file"))
    commit_all(cli.home)
    assert cli(*job, "drift=gate").verdict["status"] == "unchanged"
    answered(cli, "Ships sail tomorrow.")
    assert cli(*job, "drift=gate", code=1).verdict["status"] == "regressed"
    cli("accept", "--reason", "It is cheaper")
    assert not new.exists() and "It is cheaper" in old.read_text()


def test_a_gate_that_passes_gives_no_order_that_was_meant_for_one_that_failed(cli):
    job = [word for word in ranked(cli, lambda n: 1) if not word.startswith("retriever")]
    job += ["retriever=none", "strategy=python", "strategy.target=own:select"]
    source = "def select(query, _):\n    return [open('model.txt').read() + query.id[1:]]\n"
    cli.write("own.py", source)
    cli.write(".gitignore", "model.txt\noutputs\n__pycache__\n")
    cli.write("model.txt", "good")
    cli(*job)
    cli("accept")
    commit_all(cli.home)
    cli.write("model.txt", "bad")
    cli.write("qrels.txt", "".join(f"r{n} 0 good{n} 1\n" for n in range(60)))
    gate = [*job, "drift=gate"]
    failed = Page(cli(*gate, code=1))
    assert "drift.setup" in failed.texts["header"][0] and "drift.setup" not in failed.texts["h1"][0]
    cli("accept", "--reason", "A new model")
    passed = cli(*gate, "drift.against=HEAD")
    assert "drift.setup" not in passed.read("summary.md").partition("\n")[0] + passed.err
