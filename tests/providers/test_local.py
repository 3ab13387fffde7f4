import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

from recoeval.model.errors import InputError
from recoeval.providers.local import LocalProviderSettings, encoders
from recoeval.providers.local.encoders import Embedder
from recoeval.providers.local.model_files import MINILM, ModelFiles, ModelName
from recoeval.providers.local.serving import VectorCache
from tests.support import ROOT

DEFAULTS = yaml.safe_load((ROOT / "conf/provider/local.yaml").read_text())
TEXTS = ["This is an example sentence", "Each sentence is converted", "word " * 600]
DENSE = ["case=golden_qa", "retriever=naive", "strategy=as_is", "references=[]"]


def files_of(model):
    pytest.importorskip("onnxruntime")
    files = ModelFiles(ModelName(model, "provider.model"))
    try:
        files.need("config.json")
    except InputError as error:
        pytest.skip(error.cause)
    return files


def published_weights():
    from huggingface_hub import snapshot_download

    return snapshot_download(MINILM, allow_patterns=["*.json", "model.safetensors"])


def local(cache, **settings):
    return LocalProviderSettings(**DEFAULTS | {"cache": cache} | settings).open(cache)


def test_each_spelling_of_a_model_is_one_system():
    names = ["all-MiniLM-L6-v2", MINILM, "Xenova/all-MiniLM-L6-v2", "openai/whisper-tiny"]
    *same, other = (
        LocalProviderSettings(**DEFAULTS | {"model": name}).identity() for name in names
    )
    assert same[0] == same[1] == same[2] != other


def test_the_model_key_takes_a_speech_model():
    identity = LocalProviderSettings(**DEFAULTS | {"model": "tiny"}).identity()
    assert identity["transcription"] == "openai/whisper-tiny"


@pytest.mark.parametrize(
    ("model", "message"),
    [("./absent", "neither a folder nor a hub name"), ("broken", "found no onnx/model.onnx")],
)
def test_an_unavailable_model_is_a_clear_message(cli, model, message):
    pytest.importorskip("tokenizers")
    cli.write("broken/config.json", "{}")
    run = cli(*DENSE, "provider=local", f"provider.model={model}", code=2)
    assert message in run.err
    assert "provider.model" in run.err


def test_a_misspelt_model_is_noticed_by_a_job_that_only_reranks(cli):
    job = ["case=golden_qa", "retriever=bm25", "strategy=rerank", "provider=local"]
    assert "./absent is not available" in cli(*job, "provider.model=./absent", code=2).err


def test_a_missing_extra_gives_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "[local]" in cli(*DENSE, "provider=local", code=2).err


def test_parallel_writers_share_a_cache(tmp_path):
    def write(worker):
        vectors = {bytes([n]): np.full(3, n, np.float32) for n in range(worker, worker + 20)}
        VectorCache(tmp_path, "model").write(vectors)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    found = VectorCache(tmp_path, "model").read([bytes([n]) for n in range(30)])
    assert {key[0]: vector[0] for key, vector in found.items()} == {n: n for n in range(25)}
    assert VectorCache(tmp_path, "other").read([b"\1"]) == {}


def test_a_damaged_cache_is_only_a_warning(tmp_path, caplog):
    VectorCache(tmp_path, "model").write({b"k": np.ones(3, np.float32)})
    next(tmp_path.rglob("*.sqlite")).write_bytes(b"damaged" * 100)
    assert VectorCache(tmp_path, "model").read([b"k"]) == {}
    assert "Going on without the cache" in caplog.text


@pytest.mark.models
@pytest.mark.parametrize("weights", ["onnx", "safetensors"])
def test_a_vector_has_the_same_bits_in_any_company(tmp_path, monkeypatch, weights):
    files_of(MINILM)
    model = MINILM if weights == "onnx" else published_weights()
    animals = ["cat", "dog", "horse", "bird", "fish"]
    texts = [
        "",
        *animals,
        *(f"the {a} saw a {b} by the river" for a in animals[:3] for b in animals),
    ]
    sizes, vectors = [], Embedder._vectors
    monkeypatch.setattr(Embedder, "_vectors", lambda e, b: sizes.append(len(b)) or vectors(e, b))
    monkeypatch.setattr(encoders, "BATCH_TOKENS", 70)
    together = local(tmp_path / "a", model=model).embed(texts)
    assert sorted(sizes) == [1, 1, 5, 7, 7]
    alone = local(tmp_path / "b", model=model)
    assert np.array_equal(together, [alone.embed([text])[0] for text in texts])
    mixed = local(tmp_path / "c", model=model).embed([TEXTS[2], *texts[::-1]])
    assert np.array_equal(together, mixed[:0:-1])
    assert len(np.unique(together, axis=0)) == len(texts)


@pytest.mark.slow
@pytest.mark.models
def test_a_long_text_is_cut_and_a_vector_is_computed_once(tmp_path, monkeypatch):
    files_of(MINILM)
    together = local(tmp_path / "a").embed(TEXTS)
    # The model reads 256 tokens, two of which are its own.
    cut = local(tmp_path / "a").embed(["word " * 254, "word " * 253])
    assert [np.array_equal(vector, together[2]) for vector in cut] == [True, False]
    monkeypatch.delattr(Embedder, "_vectors")
    assert np.array_equal(local(tmp_path / "a").embed(TEXTS), together)


@pytest.mark.models
def test_published_weights_in_a_folder_give_the_vectors_of_the_onnx_export(tmp_path):
    files_of(MINILM)
    ours = local(tmp_path, model=published_weights()).embed(TEXTS)
    np.testing.assert_allclose(ours, local(tmp_path).embed(TEXTS), atol=1e-5)


@pytest.mark.models
def test_the_cross_encoder_gives_the_scores_on_its_model_card(tmp_path):
    files_of(DEFAULTS["rerank_model"])
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    scores = local(tmp_path).rerank("How many people live in Berlin?", passages)
    assert scores == pytest.approx([8.607138, -4.320078], abs=1e-3)


@pytest.mark.models
def test_a_real_embedding_model_finds_what_shares_no_word_with_the_question(cli):
    files_of(MINILM)
    documents = {
        "vet": "Veterinarians treat sick puppies and kittens.",
        "bank": "Mortgage lenders raised interest rates.",
        "bread": "Knead dough, let it rise, then bake.",
    }
    questions = {
        "vet": "Who can help my ill dog?",
        "bank": "Why is my home loan more expensive?",
        "bread": "How do I make a loaf?",
    }
    cli.write(
        "docs.jsonl", "\n".join(f'{{"id": "{i}", "text": "{t}"}}' for i, t in documents.items())
    )
    rows = (
        f'{{"id": "{i}", "question": "{q}", "relevant": ["{i}"]}}' for i, q in questions.items()
    )
    cli.write("questions.jsonl", "\n".join(rows))
    job = ["case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", *DENSE[1:]]
    run = cli(*job, "provider=local", "provider.cache=cache", "measures=[recall@1]")
    assert run.measures == {"recall@1": 1.0}
