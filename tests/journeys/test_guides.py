"""What a reader of the guides to RAG and search is told, at the gates that those lead to."""

import json
import shutil

import pytest

from tests.support import commit_all

QUESTIONS = "experiments/data/rag/questions.jsonl"
RAG, SEARCH = "experiments/my_rag.yaml", "experiments/my_search.yaml"
GATE = ("experiment=my_rag", "drift=gate")


def start(cli, kind):
    cli("init", "--kind", kind)
    cli(f"experiment=my_{kind}")
    cli("accept")
    cli.write(".gitignore", "outputs\n.recoeval\n__pycache__\n")
    commit_all(cli.home)


def edit(cli, name, old, new):
    text = (cli.home / name).read_text()
    assert old in text
    (cli.home / name).write_text(text.replace(old, new))


def append(cli, name, line):
    with (cli.home / name).open("a") as file:
        print(line, file=file)


def raise_the_bar(cli):
    edit(cli, RAG, "min_match: 0.6", "min_match: 0.9")


def replace_the_data(cli):
    for n in range(24):
        answer = f"The gadget{n} warranty lasts {n + 3} months."
        cli.write(f"docs/{n}.md", f"# Product\n\n{answer}\n")
        question = {"question": f"How long gadget{n} warranty lasts?", "relevant": [f"{n}.md"]}
        append(cli, "own.jsonl", json.dumps(question | {"answer": answer}))
    edit(cli, RAG, QUESTIONS, "own.jsonl")
    edit(cli, RAG, "experiments/data/rag/handbook", "docs")


def test_the_largest_harm_leads_and_the_table_agrees(cli):
    start(cli, "rag")
    edit(cli, RAG, "primary: token_f1", "primary: abstention")
    raise_the_bar(cli)
    comment = cli(*GATE, code=1).read("summary.md")
    assert "**What happened:** token_f1 fell by 67%" in comment
    assert "citation_validity has no value for 32" in comment
    assert "| citation_validity | incomparable |" in comment
    assert "came before" not in comment and comment.count("not yet a cause") == 1


def test_only_a_loss_from_an_earlier_commit_is_said_to_have_come_before(cli):
    start(cli, "rag")
    raise_the_bar(cli)
    commit_all(cli.home)
    edit(cli, RAG, "documents: 3", "documents: 2")
    assert "whole loss of 0.6667 in token_f1 came before this change." in cli(*GATE, code=1).err


def test_a_loss_is_told_once_and_not_put_down_to_an_added_product(cli):
    start(cli, "search")
    append(cli, "experiments/data/search/products.csv", "red-canoe,Red canoe,A canoe for two.")
    query = {"id": "q73", "query": "red canoe", "kind": "specific", "relevant": {"red-canoe": 3}}
    append(cli, "experiments/data/search/queries.jsonl", json.dumps(query))
    assert "may be the cause" not in cli("experiment=my_search", "drift=gate").err
    edit(cli, SEARCH, "title_weight: 3.0", "title_weight: 0.0")
    comment = cli("experiment=my_search", "drift=gate", code=1).read("summary.md")
    assert "**What happened:** ndcg@10 fell by 55%" in comment
    assert "The gate found 9 regressions" in comment
    assert "Against HEAD: ndcg" not in comment and "may be the cause" not in comment
    assert comment.count("Not tested: 1 added") == 1


def test_new_data_passes_as_a_new_baseline_and_never_as_unchanged(cli):
    start(cli, "rag")
    replace_the_data(cli)
    refused = cli(*GATE, code=1).err
    assert "48 problems in the questions, such as: question 'q01'" in refused
    assert "q02" not in refused
    said = cli("accept").out
    assert "q02" not in said and "recoeval accept" not in said
    comment = cli(*GATE).read("summary.md")
    assert comment.startswith("## New baseline: this change was not fully compared")
    assert "Nothing needs doing" not in comment
    commit_all(cli.home)
    assert cli(*GATE).err.startswith("Unchanged")


def test_new_data_does_not_hide_a_harm(cli):
    start(cli, "rag")
    replace_the_data(cli)
    shutil.rmtree(cli.home / "experiments/baselines")
    raise_the_bar(cli)
    assert "Regressed: token_f1" in cli(*GATE, code=1).err
    assert "needs a reason" in cli("accept", code=2).err


@pytest.mark.parametrize("is_harmed", [True, False])
def test_a_deleted_document_does_not_excuse_a_change_from_the_old_questions(cli, is_harmed):
    start(cli, "rag")
    raise_the_bar(cli)
    declined = cli("experiment=my_rag", "drift=none").queries
    hard = {own["query"] for own in declined if own["text"] == "I don't know"}
    if not is_harmed:
        edit(cli, RAG, "min_match: 0.9", "min_match: 0.6")
    lines = (cli.home / QUESTIONS).read_text().splitlines()
    easy = [own for own in lines if json.loads(own)["id"] not in hard and "lima.md" not in own]
    cli.write(QUESTIONS, "\n".join(easy))
    (cli.home / "experiments/data/rag/handbook/lima.md").unlink()
    cli("experiment=my_rag")
    accepted = cli("accept", code=2 * is_harmed)
    assert ("token_f1 went from 1.0000 to 0.3333" in accepted.err) == is_harmed
    assert "could not be judged" not in cli(*GATE, code=int(is_harmed)).err


def test_a_chosen_judge_never_does_nothing_in_silence(cli):
    cli("init", "--kind", "rag")
    append(cli, RAG, "measures: [token_f1]")
    assert cli("experiment=my_rag", "judge=proxy").measures["faithfulness"] > 0
    refused = cli("experiment=my_rag", "judge=llm", "provider=dry", code=2).err
    assert "judge=llm would grade nothing" in refused and "faithfulness" in refused

    edit(cli, RAG, "defaults:", "defaults:\n  - override /judge: proxy")
    narrowed = ("experiment=my_rag", "measures=[token_f1,mrr]")
    cli(*narrowed)
    cli("accept")
    run = cli(*narrowed)
    assert "faithfulness" not in run.measures and "judge=proxy graded nothing" in run.err
    assert "**Next:** judge=proxy graded nothing" in run.read("summary.md")


def test_a_cases_own_judge_is_no_choice(cli):
    cli.write("traces.jsonl", json.dumps({"question": "Where?", "answer": "In Leeds."}))
    run = cli("case=traces", "case.path=traces.jsonl", "measures=[answer_rate]")
    assert "answer_relevancy" not in run.measures and "graded nothing" not in run.err
