import csv
import io
import re

import pytest
import pytrec_eval

from recoeval.io.spreadsheets import csv_text
from recoeval.report.exports import latex_text
from tests.commands.history.past import commit
from tests.report.runs import ranked, write_lines


def table(outcome):
    return list(csv.DictReader(io.StringIO(outcome.out)))


def with_ids(cli, query, item):
    write_lines(cli, "qrels.jsonl", [{"query": query, "item": item, "relevance": 1}])
    write_lines(cli, "run.jsonl", [{"query": query, "items": ["first", item]}])
    return ["case=qrels", "case.path=qrels.jsonl", "measures=[mrr]", "drift=none"]


def test_a_sweeps_table_has_every_job_with_its_exact_values(cli):
    sweep = cli("-m", "case=dense", "retriever=full,bm25", "case.limit=5,10")
    rows = table(cli("export", "--format", "csv"))
    assert [row["name"] for row in rows] == [job["name"] for job in sweep.json["jobs"]]
    assert [row["status"] for row in rows] == ["complete"] * 2 + ["skipped"] * 2
    assert [row["case.limit"] for row in rows] == ["5", "10"] * 2
    for name, value in sweep.json["jobs"][1]["report"]["system"]["measures"].items():
        assert float(rows[1][name]) == value and rows[2][name] == ""


def test_a_jobs_table_has_its_references(cli):
    cli("case=dense", "references=[bounded]")
    assert [row["name"] for row in table(cli("export"))] == ["full+current", "bounded (reference)"]


def test_the_commit_the_time_and_the_settings_follow_the_released_columns(cli):
    head = commit(cli.home)
    cli("case=dense", "measures=[fill]", "references=[bounded]", "strategy.weights.era=0.5")
    own, reference = table(cli("export"))
    released = ["name", "status", "queries", "fill", "latency_p50_ms"]
    assert list(own)[:8] == [*released, "commit", "dirty", "time"]
    assert own["commit"] == head and re.fullmatch(r"\d{4}-.*T.*Z", own["time"])
    assert (own["retriever"], own["strategy.weights.era"], own["seed"]) == ("full", "0.5", "7")
    assert (reference["retriever"], reference["strategy.weights.era"]) == ("bounded", "")


def test_a_swept_value_is_no_formula(cli):
    cli("-m", "case=dense", "case.name='=1+1','@sum'")
    rows = table(cli("export"))
    assert [row["case.name"] for row in rows] == ["'=1+1", "'@sum"]
    assert all(row["name"].startswith("'") for row in rows)


@pytest.mark.parametrize("text", ["=A1", "+1", "-1+A1", "@x", "\t=A1", "\r=A1", " =A1", "＝A1"])
def test_a_cell_that_a_spreadsheet_would_run_gets_an_apostrophe(text):
    assert list(csv.reader(io.StringIO(csv_text([[text]]), newline=""))) == [[f"'{text}"]]


def test_numbers_and_plain_text_stay_as_they_are():
    assert csv_text([[-0.5, "-3", "a-b", None]]) == "-0.5,-3,a-b,\r\n"
    assert csv_text([["a;=A1", 2]]) == '"a;=A1",2\r\n'


def test_the_latex_table_has_a_cell_for_each_column(cli):
    sweep = cli("-m", "case=dense", "case.name='a&b_1','c%d'")
    cli("export", "--to", "table.tex")
    lines = (cli.home / "table.tex").read_text().splitlines()
    rows = [re.split(r"(?<!\\)&", line) for line in lines if line.endswith(r"\\")]
    assert {len(row) for row in rows} == {len(re.search(r"\{([lr]+)\}", lines[1])[1])}
    assert [row[0].strip() for row in rows] == ["system", r"a\&b\_1", r"c\%d"]
    score = sweep.json["jobs"][0]["report"]["system"]["measures"]["mean_score"]
    assert rows[1][rows[0].index(r" mean\_score ")] == f" {score:.4f} "


def test_text_holds_no_latex_command():
    assert latex_text("[\\input{x}] ~$1--2\n") == (
        r"{[}\textbackslash{}input\{x\}{]} \textasciitilde{}\$1-{}-2"
    )


def test_a_run_reads_back_to_the_same_values_here_and_in_trec_eval(cli):
    # Tied and rising scores would each reorder a list that was exported with them.
    source = """
        def select(query, candidates):
            good = "good" + query.id[1:]
            items = ["a", "z", "b"]
            items.insert(int(query.id[1:]) % 4, good)
            return list(zip(items, [1.0, 1.0, 2.0, 1.0]))
    """
    cli.write("own.py", source)
    arguments = ranked(cli, lambda n: 1, queries=9)
    own = ["retriever=none", "strategy=python", "strategy.target=own:select"]
    first = cli(*(word for word in arguments if not word.startswith("retriever")), *own)
    (cli.home / "run.trec").unlink()
    cli("export", first.folder, "--format", "trec", "--to", "run.trec")
    again = cli(*arguments)
    assert [line["items"] for line in again.queries] == [line["items"] for line in first.queries]
    assert again.measures == first.measures
    with (cli.home / "qrels.txt").open() as qrels, (cli.home / "run.trec").open() as run:
        evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), {"recip_rank"})
        theirs = evaluator.evaluate(pytrec_eval.parse_run(run))
    for line in first.queries:
        assert theirs[line["query"]]["recip_rank"] == pytest.approx(line["values"]["mrr"])


def test_cut_lists_are_refused_and_the_named_fix_works(cli):
    arguments = ranked(cli, lambda n: 25, depth=30)
    cli(*arguments)
    refused = cli("export", "--format", "trec", "--to", "out.trec", code=2)
    assert "mrr could read back differently" in refused.err and "output.keep=30" in refused.err
    assert not (cli.home / "out.trec").exists()
    whole = cli(*arguments, "output.keep=30")
    assert not cli("export", "--to", "out.trec").err
    assert cli(*arguments, "retriever.path=out.trec").measures == whole.measures


def test_cut_lists_are_exported_with_a_warning_where_no_measure_looks_deeper(cli):
    cli(*ranked(cli, lambda n: 2, depth=30), "measures=[ndcg@10]")
    exported = cli("export", "--format", "trec")
    assert "output.keep=30" in exported.err and len(exported.out.splitlines()) == 60 * 20


def test_lists_as_long_as_what_is_kept_are_whole(cli):
    cli(*ranked(cli, lambda n: 2, depth=20))
    assert not cli("export", "--format", "trec").err


@pytest.mark.parametrize(
    ("query", "item"), [("red shoes", "phone 12"), ("007", "é,ü"), ("q", "a'b")]
)
def test_odd_ids_read_back(cli, query, item):
    arguments = with_ids(cli, query, item)
    cli(*arguments, "retriever.path=run.jsonl")
    assert ("trec_eval does not" in cli("export", "--to", "out.trec").err) == (" " in item)
    (line,) = cli(*arguments, "retriever.path=out.trec").queries
    assert (line["query"], line["items"]) == (query, ["first", item])


@pytest.mark.parametrize(("query", "item"), [("q", "a\tb"), ("q", "a\nb"), ("q", "a\x1bb")])
def test_ids_that_the_format_cannot_hold_are_refused(cli, query, item):
    cli(*with_ids(cli, query, item), "retriever.path=run.jsonl")
    refused = cli("export", "--format", "trec", code=2)
    assert "queries.jsonl" in refused.err and not refused.out


def test_a_trec_run_needs_one_job_that_has_lists(cli):
    cli("-m", "case=dense,sparse")
    assert "recoeval export outputs" in cli("export", "--format", "trec", code=2).err
    cli("case=duo")
    assert "no lists" in cli("export", "--format", "trec", code=2).err
