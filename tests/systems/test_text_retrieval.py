import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.words import sentences, words
from recoeval.systems.text.ranking import cut

RETRIEVERS = ["bm25", "naive", "hybrid", "pathrag"]
CHAIN = {
    "Gannet Light": "Gannet Light was designed by Maren Oskell.",
    "Maren Oskell": "She grew up near Dunmarrow.",
    "Dunmarrow": "A quarry village.",
    "Seals": "Seals rest on sand.",
}


def case_of(cli, documents, *questions):
    if isinstance(documents, dict):
        documents = [{"id": title, "title": title, "text": t} for title, t in documents.items()]
    asked = [
        {"id": at, "question": text, "relevant": [documents[0]["id"]]}
        for at, text in enumerate(questions)
    ]
    for name, records in (("corpus", documents), ("questions", asked)):
        cli.write(f"{name}.jsonl", "\n".join(map(json.dumps, records)))
    return ["case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl", "drift=none"]


def plain(*texts):
    return [{"id": str(at), "text": text} for at, text in enumerate(texts)]


def test_bm25_follows_lucenes_formula_and_never_pads(cli):
    case = case_of(cli, plain("the cats cat dog", "dog", "bird bird"), "cat", "zebra", "the")
    found, unknown, stopped = cli(*case).queries
    idf, length = math.log(1 + 2.5 / 1.5), 1 - 0.75 + 0.75 * 3 / 2
    assert found["items"] == ["0"]
    assert found["scores"] == pytest.approx([idf * 2 / (2 + 1.5 * length)], abs=1e-11)
    assert unknown["items"] == stopped["items"] == []


def test_the_agent_reads_the_best_chunks_overall(cli):
    documents = plain(
        "Gulls fly far. Cows moo loudly. Gulls fly high.", "Gulls nest here. So do we."
    )
    job = [*case_of(cli, documents, "gulls fly"), "retriever.chunk_size=3", "strategy=agentic"]
    (line,) = cli(*job, "strategy.rounds=1").queries
    read = [passage["text"] for passage in line["evidence"]["passages"]]
    assert read == ["Gulls fly far.", "Gulls fly high.", "Gulls nest here."]
    assert line["items"] == ["0", "1"]


def test_words_in_other_scripts():
    assert words("北京大学ＡＩ") == ["北", "京", "大", "学", "北京", "京大", "大学", "ai"]
    assert words("हिन्दी भाषा। Cafe\u0301") == ["हिन्दी", "भाषा", "café"]
    assert sentences("Dr. J. Lee left. It cost 1.5! 好。对") == [
        "Dr. J. Lee left.",
        "It cost 1.5!",
        "好。",
        "对",
    ]


@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_changes_nothing(text):
    assert [*words(text), "é"] == words(f"{text} é")


@given(st.lists(st.sampled_from([" ", ". ", "\n\n"]), max_size=60), st.integers(1, 12), st.data())
def test_chunks_lose_no_word_and_keep_their_size(gaps, size, data):
    overlap = data.draw(st.integers(0, size - 1))
    text = "".join(f"W{at}{gap}" for at, gap in enumerate(gaps))
    first, *rest = pieces = [piece.split() for piece in cut(text, size, overlap)]
    assert max(map(len, pieces)) <= size
    assert first + [word for piece in rest for word in piece[overlap:]] == text.split()


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_chunks_give_full_lists_of_documents_with_their_passages(cli, retriever):
    case = case_of(
        cli, plain("Gulls fly. " * 30, "Cows moo. Gulls eat.", "Gulls nest here."), "gulls fly"
    )
    case += [f"retriever={retriever}", "case.limit=2"]
    chunked = cli(*case, "retriever.chunk_size=2", "retriever.depth=3")
    (line,) = chunked.queries
    assert [passage["id"] for passage in line["evidence"]["passages"]] == ["0", "0"]
    assert len(line["items"]) == 2
    (capped,) = cli(*case, "retriever.chunk_size=2", "retriever.chunks_per_document=1").queries
    assert [passage["id"] for passage in capped["evidence"]["passages"]] == line["items"]
    assert line["evidence"]["passages"][0] == {"id": "0", "text": "Gulls fly."}
    assert chunked.json["fingerprints"]["inputs"] == cli(*case).json["fingerprints"]["inputs"]


@pytest.mark.parametrize(
    "system", [*(f"retriever={name}" for name in RETRIEVERS), "strategy=rerank", "strategy=agentic"]
)
def test_constraints_hold_and_the_list_is_still_filled(cli, system):
    documents = [
        {"id": f"{at:02}", "text": "gull " * (20 - at) + "sea", "year": at, "site": at // 9}
        for at in range(20)
    ]
    rules = "case.constraints=[{field:year,min:1},{field:site,max_per_value:1}]"
    run = cli(*case_of(cli, documents, "gull"), system, rules, "case.limit=3")
    assert run.queries[0]["items"] == ["01", "09", "18"]


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_a_corpus_or_a_query_without_terms(cli, retriever):
    run = cli(*case_of(cli, plain("the", "?!"), "...", "gull"), f"retriever={retriever}")
    assert [line["items"] for line in run.queries] == [[], []]


def test_hybrid_sums_reciprocal_ranks(cli):
    lexical, dense, fused = (
        cli("case=golden_qa", "case.max_queries=1", "case.limit=40", f"retriever={name}").queries[0]
        for name in ("bm25", "naive", "hybrid")
    )
    lists = [lexical["items"], dense["items"]]
    expected = [
        sum(1 / (61 + r.index(item)) for r in lists if item in r) for item in fused["items"]
    ]
    assert fused["scores"] == pytest.approx(sorted(expected, reverse=True))


def test_pathrag_follows_entities_with_decay_and_pruning(cli):
    case = [*case_of(cli, CHAIN, "Who designed Gannet Light?"), "retriever=pathrag"]
    (line,) = cli(*case).queries
    assert line["items"] == ["Gannet Light", "Maren Oskell", "Dunmarrow"]
    near, far = line["evidence"]["paths"]
    assert far["nodes"] == [
        "Gannet Light",
        "maren oskell",
        "Maren Oskell",
        "dunmarrow",
        "Dunmarrow",
    ]
    assert far["reliability"] == pytest.approx(near["reliability"] ** 2)
    for shorter in ("retriever.hops=1", "retriever.prune=0.2", "retriever.decay=0.2"):
        assert cli(*case, shorter).queries[0]["items"] == ["Gannet Light", "Maren Oskell"]


@pytest.mark.parametrize("chunks", ["null", "3"])
@pytest.mark.parametrize(
    "triples",
    [
        "doc,subject,relation,object\nGannet Light,the lamp,warns,seals\nlost,a,b,c",
        '{"id": "Gannet Light", "triples": [["the lamp", "warns", "seals"], ["short"]]}',
    ],
)
def test_pathrag_builds_its_graph_from_supplied_triples(cli, triples, chunks):
    cli.write("triples", triples)
    case = [*case_of(cli, CHAIN, "Gannet Light?"), "retriever=pathrag", "retriever.triples=triples"]
    run = cli(*case, f"retriever.chunk_size={chunks}")
    assert run.queries[0]["items"] == ["Gannet Light", "Seals"]
    assert run.queries[0]["evidence"]["paths"][0]["triples"] == [["the lamp", "warns", "seals"]]
    assert run.json["observations"][0].startswith("1 supplied triples")
    cli.write("triples", "doc,subject,relation,object\nlost,a,b,c")
    assert "no triple belongs" in cli(*case, code=2).err


def test_rerank_orders_any_retrievers_candidates(cli):
    case = case_of(cli, plain("grey seal pups", "seal", "gull"), "grey seal")
    cli.write("run.txt", "0 Q0 2 1 9 r\n0 Q0 gone 2 8 r\n0 Q0 1 3 7 r\n0 Q0 0 4 6 r\n")
    run = cli(*case, "strategy=rerank", "retriever=file", "retriever.path=run.txt")
    assert run.queries[0]["items"] == ["0", "1", "2"]
    assert "1 candidates are not in the corpus" in " ".join(run.json["observations"])
    assert cli(*case, "strategy=rerank", "retriever=full").queries[0]["items"] == ["0", "1", "2"]


@pytest.mark.slow
def test_scifact_meets_the_published_bm25_figure(cli, public_data):
    run = cli("case=beir", f"case.path={public_data('scifact')}", "drift=none")
    assert run.measures["ndcg@10"] == pytest.approx(0.687, abs=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "file", "retriever", "measure", "least"),
    [
        ("xquad", "xquad.en.json", "bm25", "recall@1", 0.92),
        ("xquad", "xquad.zh.json", "bm25", "recall@1", 0.85),
        ("hotpotqa-100", "hotpotqa_train.json", "pathrag", "recall@5", 0.84),
        ("musique-100", "musique_train.json", "pathrag", "recall@5", 0.54),
    ],
)
def test_public_questions(cli, public_data, folder, file, retriever, measure, least):
    path = public_data(folder) / file
    run = cli("case=qa", f"case.path={path}", f"retriever={retriever}", "drift=none")
    assert run.measures[measure] >= least
