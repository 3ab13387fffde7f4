"""Local embeddings beside sentence-transformers, with the same models and every core."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.peer_environments import python_with
from benchmarks.records import ROOT, Json, UnavailableError, public_data
from benchmarks.rows import agree, row
from benchmarks.timing import Sample, run_process
from recoeval.model.arrays import Vectors
from recoeval.model.errors import InputError
from recoeval.providers.local import LocalProviderSettings
from recoeval.providers.local.model_files import MINILM

_PEER = "sentence-transformers"
_REQUIREMENTS = ("torch==2.13.0", f"{_PEER}==6.3.0")
_SCRIPT = ROOT / "benchmarks" / "peers" / "sentence_vectors.py"
# How many titles and abstracts.
_SIZES = {MINILM: (384, 48), "intfloat/e5-small-v2": (192, 16)}
_ROUNDS = 3


def embeddings(folder: Path) -> list[Json]:
    with (public_data("scifact") / "corpus.jsonl").open() as lines:
        documents = list(map(json.loads, lines))
    # The peer pads to the longest of a batch. Neighbours in length spare it that, as in a corpus.
    abstracts = sorted((document["text"] for document in documents), key=len)
    script = [python_with(_PEER, *_REQUIREMENTS), _SCRIPT]
    rows, path = [], folder / "texts.json"
    for model, (short, long) in _SIZES.items():
        try:
            _embedded(model, ["Loads the model."], folder)
        except InputError as error:
            raise UnavailableError(str(error)) from None
        kinds = {
            "titles": [document["title"] for document in documents[:short]],
            "abstracts": abstracts[len(abstracts) // 2 :][:long],
        }
        pipe = subprocess.PIPE
        with subprocess.Popen([*script, model], stdin=pipe, stdout=pipe, text=True) as peer:
            _peers_seconds(peer, ["Loads the model."], path)
            for kind, texts in kinds.items():
                work = f"Embed {len(texts)} {kind} with `{model.partition('/')[2]}`, model loaded"
                rows.append(row(work, _PEER, *_encoding(model, peer, texts, path), 1))
    path.write_text(json.dumps([document["title"] for document in documents[:512]]))
    ours = run_process(
        ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", __name__, MINILM, path], folder
    )
    theirs = run_process([*script, MINILM, path], folder)
    work = "Embed 512 titles with `all-MiniLM-L6-v2`, whole process"
    return [*rows, row(work, _PEER, ours, theirs, None)]


def _encoding(
    model: str, peer: subprocess.Popen[str], texts: list[str], path: Path
) -> tuple[Sample, Sample]:
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        vectors = _embedded(model, texts, path.parent)
        ours.append(time.perf_counter() - started)
        theirs.append(_peers_seconds(peer, texts, path))
        agree(float(np.abs(vectors - np.load(path.with_suffix(".npy"))).max()), 0, 1e-5)
    return Sample(statistics.median(ours)), Sample(statistics.median(theirs))


def _embedded(model: str, texts: list[str], folder: Path) -> Vectors:
    """With an empty cache, which it fills."""
    cache = Path(mkdtemp(dir=folder))
    return (
        LocalProviderSettings(type="local", model=model, rerank_model=model, cache=cache)
        .open(cache)
        .embed(texts)
    )


def _peers_seconds(peer: subprocess.Popen[str], texts: list[str], path: Path) -> float:
    assert peer.stdin is not None and peer.stdout is not None
    path.write_text(json.dumps(texts))
    print(path, file=peer.stdin, flush=True)
    if not (seconds := peer.stdout.readline()):
        raise RuntimeError(f"{_PEER} ended without an answer")
    return float(seconds)


if __name__ == "__main__":
    _embedded(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()), Path.cwd())
