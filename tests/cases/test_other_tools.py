"""Test sets in the shapes that Ragas, DeepEval and LlamaIndex save."""

import json

import pytest

from recoeval.cases.text.assembly import read_case
from recoeval.model.errors import InputError
from tests.cases.test_qa import lines, relevant, table, whole

KITES, FERRY = "Red kites nest in oak trees.", "The ferry leaves at noon."
ASKED, ANSWER = "Where do kites nest, and when does the ferry leave?", "In oaks; at noon"
HOPS = [f"<1-hop>\n\n{KITES}", f"<2-hop>\n\n{FERRY}"]
RAGAS = {"user_input": ASKED, "reference_contexts": HOPS, "reference": ANSWER}
GOLDEN = {"input": ASKED, "actual_output": None, "expected_output": ANSWER}
JOINED = GOLDEN | {"retrieval_context": None, "context": f"{KITES}|{FERRY}"}
EXAMPLE = {"query": ASKED, "reference_contexts": [KITES, FERRY], "reference_answer": ANSWER}
NODES = {"queries": {"q": ASKED}, "corpus": {"n1": KITES, "n2": FERRY, "n3": "Other."}}
SHAPES = {
    "ragas jsonl": (lines, [RAGAS]),
    "ragas csv": (table, [RAGAS | {"synthesizer_name": "multi_hop"}]),
    "ragas chunk ids": (lines, [RAGAS | {"reference_context_ids": ["c1", "c2"]}]),
    "ragas annotated": (whole, [{"eval_sample": RAGAS, "synthesizer_name": "multi_hop"}]),
    "ragas 0.1": (table, [{"question": ASKED, "contexts": [KITES, FERRY], "ground_truth": ANSWER}]),
    "deepeval json": (whole, [GOLDEN | {"context": [KITES, FERRY], "source_file": None}]),
    "deepeval jsonl": (lines, [JOINED]),
    "deepeval csv": (table, [JOINED | {"source_file": None}]),
    "llamaindex json": (whole, {"examples": [EXAMPLE | {"query_by": {"type": "ai"}}]}),
    "llamaindex csv": (table, [EXAMPLE]),
    "llamaindex nodes": (
        whole,
        NODES | {"relevant_docs": {"q": ["n1", "n2"]}, "responses": {"q": ANSWER}},
    ),
}


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    for name, text in {"a": f"{KITES} They lay three eggs.", "b": FERRY, "c": "Bread."}.items():
        (folder / f"{name}.txt").write_text(text)
    return folder


def quotes(case):
    return [[part for quote in own for part in quote.parts] for own in case.judgments.quotes]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_labels(tmp_path, docs, shape):
    write, content = SHAPES[shape]
    case = read_case(write(tmp_path / "set", content), docs)
    assert (case.queries.texts, case.judgments.answers) == ((ASKED,), ((ANSWER,),))
    assert (relevant(case), quotes(case)) == ([["a.txt", "b.txt"]], [[KITES, FERRY]])


def test_llamaindex_pairs_bring_their_corpus(tmp_path):
    case = read_case(whole(tmp_path / "set", NODES | {"relevant_docs": {"q": ["n2"]}}), None)
    assert (len(case.corpus), relevant(case)) == (3, [["n2"]])


def test_ids_and_source_files_name_documents(tmp_path, docs):
    for row in ({"reference_context_ids": ["b.txt"]}, {"source_file": "C:\\data\\docs\\b.txt"}):
        assert relevant(read_case(lines(tmp_path / "set", [GOLDEN | row]), docs)) == [["b.txt"]]
    with pytest.raises(InputError, match="'c9', which is not in the corpus"):
        read_case(lines(tmp_path / "set", [GOLDEN | {"reference_context_ids": ["c9"]}]), docs)


def test_a_context_may_be_an_excerpt_that_another_reader_made(tmp_path, docs):
    row = {"question": ASKED, "context": f"{KITES}\n\nPage 3\n\nThey lay three eggs."}
    case = read_case(table(tmp_path / "set", [row]), docs)
    assert (relevant(case), quotes(case)) == ([["a.txt"]], [[KITES, "They lay three eggs."]])
    with pytest.raises(InputError, match="not in the corpus"):
        read_case(table(tmp_path / "set", [row | {"context": "Owls hunt at night."}]), docs)


def test_retrieved_contexts_and_recorded_answers_are_no_labels(tmp_path, docs, caplog):
    row = {"question": ASKED, "contexts": [KITES], "answer": "Wrong", "ground_truth": ANSWER}
    judgments = read_case(lines(tmp_path / "set", [row]), docs).judgments
    assert (judgments.grades, judgments.answers) == (None, ((ANSWER,),))
    assert "case=traces" in caplog.text


def test_questions_without_labels_get_the_measures_that_need_none(cli, docs):
    cli.write("q.jsonl", json.dumps({"question": "Where do red kites nest?"}))
    job = "case=qa", "case.path=q.jsonl", "case.corpus=docs"
    assert list(cli(*job).measures) == ["context_words"]
    cli("accept")
    assert cli(*job, "drift=gate", code=1).verdict["reason_codes"] == ["nothing-checked"]
    measures = cli(*job, "strategy=agentic", "judge=proxy").measures
    assert measures["faithfulness"] == 1 and "mrr" not in measures
    assert "needs relevance judgments" in cli(*job, "measures=[mrr]", code=2).err
