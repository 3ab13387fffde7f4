import json

import numpy as np
import pytest

from recoeval.model.errors import InputError
from tests.providers.test_local import local
from tests.providers.tiny_models import WORDS, hub, write_model

JOB = ["case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "retriever=naive"]
JOB += ["references=[]", "measures=[mrr]", "provider=local", "provider.cache=cache"]
DENSE = [*JOB, "strategy=as_is", "provider.model=model"]
USE = "config_sentence_transformers.json"
MEAN = {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}


@pytest.fixture
def model(cli):
    """The folder for a model, beside documents of one word each and the question `cat`."""
    words = ("dog", "kitten", "lynx", "tiger")
    cli.write("docs.jsonl", "\n".join(json.dumps({"id": word, "text": word}) for word in words))
    cli.write("questions.jsonl", '{"id": "q", "question": "cat", "relevant": ["kitten"]}')
    return cli.home / "model"


def opened(model, **settings):
    return local(model.parent / "cache", model=str(model), **settings)


def unit(*vector):
    return pytest.approx(np.array(vector) / np.linalg.norm(vector), abs=1e-6)


def modules(*kinds):
    return {"modules.json": [{"type": f"sentence_transformers.models.{kind}"} for kind in kinds]}


@pytest.mark.parametrize("external", ["model.onnx_data", "w" * 150 + ".bin"])
def test_replaced_external_weights_are_not_answered_from_the_cache(cli, model, external):
    graph = write_model(model, external=external) / "onnx/model.onnx"
    before = graph.read_bytes()
    assert cli(*DENSE).measures == {"mrr": 1.0}
    write_model(model, external=external, words=WORDS | {"kitten": [-1, 0, 0]})
    assert graph.read_bytes() == before
    assert cli(*DENSE).measures == {"mrr": 0.25}


def test_missing_external_weights_are_named(cli, model):
    (write_model(model, external="model.onnx_data") / "onnx/model.onnx_data").unlink()
    assert "found no onnx/model.onnx_data" in cli(*DENSE, code=2).err


@pytest.mark.slow
def test_a_hub_model_is_fetched_whole_and_used_as_what_its_architecture_says(cli, model):
    root = cli.home / "hub"
    write_model(root / "acme/whisper-rerank-embedder", external="model.onnx_data", files=MEAN)
    scorer = {"config.json": {"architectures": ["BertForSequenceClassification"]}}
    write_model(root / "acme/scorer", ["logits"], files=scorer)
    with hub(root) as env:
        embedding = ["strategy=as_is", "provider.model=acme/whisper-rerank-embedder"]
        assert cli.process(*JOB, *embedding, env=env).queries[0]["items"][0] == "kitten"
        reranking = ["retriever=full", "strategy=rerank", "provider.model=acme/scorer"]
        reranked = cli.process(*JOB[:3], *JOB[4:], *reranking, env=env).queries[0]["items"]
        assert reranked == ["tiger", "lynx", "dog", "kitten"]


@pytest.mark.parametrize("files", [{}, modules("Transformer", "Pooling", "Dense")])
def test_the_models_own_sentence_vector_is_preferred(model, files):
    provider = opened(write_model(model, ["token_embeddings", "sentence_embedding"], files=files))
    assert provider.embed(["cat dog"])[0] == unit(1, 0, 0)
    assert provider.observations() == []


def test_guessed_pooling_is_reported_even_from_a_warm_cache(cli, model):
    write_model(model)
    assert all("Pooling was guessed" in cli(*DENSE).out for _ in range(2))
    assert opened(model).embed(["cat dog"])[0] == unit(1, 1, 0)
    write_model(model, files={"1_Pooling/config.json": {"pooling_mode_lasttoken": True}})
    assert "Pooling was guessed" not in cli(*DENSE).out
    assert opened(model).embed(["cat dog"])[0] == unit(0, 1, 0)


@pytest.mark.parametrize(
    ("outputs", "files", "message"),
    [
        (["logits"], {}, "gives logits"),
        (["token_embeddings"], modules("Transformer", "Pooling", "Dense"), "Dense"),
        (["token_embeddings"], {USE: {"similarity_fn_name": "manhattan"}}, "manhattan"),
        (["token_embeddings"], {USE: ["damaged"]}, "cannot load it"),
    ],
)
def test_a_model_that_would_give_wrong_vectors_is_refused(model, outputs, files, message):
    with pytest.raises(InputError, match=message):
        opened(write_model(model, outputs, files=files)).embed_as("query", ["cat"])


@pytest.mark.parametrize(
    ("similarity", "steps", "order"),
    [
        (None, [], ["kitten", "lynx", "tiger", "dog"]),
        ("dot", [], ["tiger", "lynx", "kitten", "dog"]),
        ("euclidean", [], ["lynx", "kitten", "dog", "tiger"]),
        ("dot", ["Normalize"], ["kitten", "lynx", "tiger", "dog"]),
    ],
)
def test_documents_are_ranked_by_the_models_own_similarity(cli, model, similarity, steps, order):
    write_model(model, files={USE: {"similarity_fn_name": similarity}} | MEAN | modules(*steps))
    assert cli(*DENSE).queries[0]["items"] == order
    assert opened(model).embed(["tiger"])[0] == unit(5, 3, 0)


def test_prefixes_come_from_the_model_unless_they_are_set_and_plugins_get_none(model):
    write_model(
        model, files={USE: {"prompts": {"query": "ask ", "document": "", "passage": "doc "}}}
    )
    own, chosen = opened(model), opened(model, query_prefix="", passage_prefix="dog ")
    assert own.embed_as("query", ["cat"])[0] == unit(1, 0, 2)
    assert own.embed_as("passage", ["cat"])[0] == unit(1, 0, -2)
    assert chosen.embed_as("query", ["cat"])[0] == unit(1, 0, 0)
    assert chosen.embed_as("passage", ["cat"])[0] == unit(1, 1, 0)
    assert own.embed(["cat"])[0] == unit(1, 0, 0)


def test_a_model_may_leave_its_prefix_out_of_the_pooling(model):
    pooling = {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}}
    provider = opened(write_model(model, files=pooling), query_prefix="ask ")
    assert provider.embed_as("query", ["cat dog"])[0] == unit(1, 1, 0)


def test_jobs_of_a_sweep_over_prefixes_share_neither_vectors_nor_a_fingerprint(cli, model):
    write_model(model, files=MEAN)
    jobs = cli("-m", *DENSE, 'provider.passage_prefix=null,"dog dog "').json["jobs"]
    assert [job["report"]["system"]["measures"]["mrr"] for job in jobs] == pytest.approx([1, 1 / 3])
    assert len({job["report"]["fingerprints"]["system"] for job in jobs}) == 2


# The order of steps and of precedence below is that of sentence-transformers 6.3.
@pytest.mark.parametrize(
    ("similarity", "steps", "order"),
    [
        ("cosine", [], ["tiger", "kitten", "lynx", "dog"]),
        ("dot", [], ["lynx", "tiger", "kitten", "dog"]),
        ("dot", ["Normalize"], ["kitten", "lynx", "tiger", "dog"]),
    ],
)
def test_vectors_are_cut_to_truncate_dim_after_the_models_steps(
    cli, model, similarity, steps, order
):
    words = WORDS | {"cat": [1, 0, 9], "lynx": [6, 3, 0], "tiger": [5, 0, 9], "dog": [0, 1, 99]}
    files = MEAN | modules(*steps)
    write_model(model, words=words, files=files | {USE: {"similarity_fn_name": similarity}})
    assert cli(*DENSE).queries[0]["items"] != order
    write_model(
        model, words=words, files={USE: {"similarity_fn_name": similarity, "truncate_dim": 2}}
    )
    assert cli(*DENSE).queries[0]["items"] == order
    assert opened(model).embed(["lynx"])[0] == unit(6, 3)


NETWORK = "sentence_bert_config.json"
FROM_MINILM = {"config.json": {"_name_or_path": "sentence-transformers/all-MiniLM-L6-v2"}}


def tokenizer_limit(tokens):
    return {"tokenizer_config.json": {"model_max_length": tokens}}


@pytest.mark.parametrize(
    ("files", "query", "passage"),
    [
        ({NETWORK: {"max_seq_length": 8}} | tokenizer_limit(4), 8, 8),
        ({NETWORK: {"max_seq_length": None}} | tokenizer_limit(4), 4, 4),
        ({NETWORK: {"max_seq_length": 600}}, 600, 600),
        ({NETWORK: {"max_seq_length": 8, "tokenizer_args": {"model_max_length": 9}}}, 9, 9),
        ({NETWORK: {"max_seq_length": 8, "query_length": 3, "document_length": 9}}, 3, 9),
        ({"sentence_roberta_config.json": {"max_seq_length": 5}}, 5, 5),
        ({"config.json": {"max_position_embeddings": 6}} | tokenizer_limit(1e30), 6, 6),
        ({NETWORK: {"max_seq_length": 300}} | FROM_MINILM, 300, 300),
        (FROM_MINILM | tokenizer_limit(300) | modules("Transformer", "Pooling"), 300, 300),
        (FROM_MINILM | tokenizer_limit(512), 256, 256),
    ],
)
def test_texts_are_cut_at_the_length_that_takes_precedence(model, files, query, passage):
    text = "dog" + " cat" * 700
    opened(write_model(model, files=MEAN)).embed([text])
    provider = opened(write_model(model, files=files))
    for role, length in (("query", query), ("passage", passage)):
        assert provider.embed_as(role, [text])[0] == unit(length - 1, 1, 0)


def test_a_long_document_is_split_to_fit_and_beir_cuts_it(cli, model):
    texts = {"kitten": "dog " * 30 + "cat " * 30, "other": "lynx dog dog", "far": "dog"}
    cli.write(
        "b/corpus.jsonl", "\n".join(json.dumps({"id": i, "text": t}) for i, t in texts.items())
    )
    cli.write("b/queries.jsonl", '{"id": "q", "text": "cat"}\n{"id": "r", "text": "dog"}')
    cli.write("b/qrels/test.tsv", "query-id\tcorpus-id\tscore\nq\tkitten\t1\n")
    write_model(model, files=MEAN | tokenizer_limit(8))
    (split,) = cli(*DENSE[:2], "case.corpus=b/corpus.jsonl", *DENSE[3:], "case.limit=2").queries
    assert split["items"] == ["kitten", "other"] and split["scores"][0] == pytest.approx(1)
    beir = ["case=beir", "case.path=b", *DENSE[3:]]
    assert cli(*beir).queries[0]["items"][0] == "other"
    write_model(model, files={NETWORK: {"max_seq_length": 60}})
    assert cli(*beir).measures == {"mrr": 1}
