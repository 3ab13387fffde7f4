"""ONNX models of a few words, whose every output can be worked out by hand, and a hub for them."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
tokenizers = pytest.importorskip("tokenizers")
pytest.importorskip("onnxruntime")

WORDS = {
    "[UNK]": [0, 0, 1],
    "cat": [1, 0, 0],
    "dog": [0, 1, 0],
    "kitten": [0.4, 0.05, 0],
    "tiger": [5, 3, 0],
    "lynx": [1, 0.3, 0],
    "ask": [0, 0, 2],
    "doc": [0, 0, -2],
}


def write_model(folder, outputs=("last_hidden_state",), words=WORDS, external=None, files=()):
    """A token's state is its row of `words`.

    `sentence_embedding` is the first token's state, and `logits` the sum of all states.
    """
    helper, types = onnx.helper, onnx.TensorProto
    steps = {
        "sentence_embedding": ("Gather", ["states", "zero"], {"axis": 1}),
        "logits": ("Einsum", ["states", "column"], {"equation": "btd,dc->bc"}),
    }
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["states"])]
    for name in outputs:
        kind, inputs, attributes = steps.get(name, ("Identity", ["states"], {}))
        nodes.append(helper.make_node(kind, inputs, [name], **attributes))
    constants = {
        "table": np.array(list(words.values()), np.float32),
        "zero": np.array(0),
        "column": np.ones((3, 1), np.float32),
    }
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input_ids", types.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info(name, types.FLOAT, None) for name in outputs],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    if external:
        (folder / "onnx" / external).unlink(missing_ok=True)
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], external)
    onnx.save(model, folder / "onnx/model.onnx")
    vocabulary = {word: code for code, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in ({"config.json": {"architectures": ["BertModel"]}} | dict(files)).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


@contextmanager
def hub(root):
    """Serves `root/OWNER/NAME` as Hugging Face does, and gives the variables that point to it."""
    commit = "a" * 40

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            parts = self.path.partition("?")[0].strip("/").split("/")
            content = None
            if parts[:2] == ["api", "models"]:
                folder = root.joinpath(*parts[2:4])
                names = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
                siblings = [{"rfilename": name} for name in names]
                content = json.dumps({"id": "/".join(parts[2:4]), "siblings": siblings}).encode()
            elif (file := root.joinpath(*parts[:2], *parts[4:])).is_file():
                content = file.read_bytes()
            self.send_response(404 if content is None else 200)
            content = content or b""
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(root / "home"),
                "HF_HUB_CACHE": str(root / "home/hub"),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "NO_PROXY": "127.0.0.1",
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.shutdown()
