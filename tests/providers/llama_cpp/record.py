"""Record one run of the duo protocol against a real llama.cpp server on loopback.

    python -m tests.providers.llama_cpp.record

It needs `llama-server` on the path, the `gguf` package and the `local` extra. It tests the
protocol: the model is far too small for its pick to say anything about quality.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.support import Command

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASSETTE = Path(__file__).with_name("duo.jsonl")
LIVE_RUN = Path(__file__).with_name("duo_live_run.json")


@contextmanager
def llama_server(folder):
    from tests.providers.llama_cpp.gguf_file import write_gguf

    if shutil.which("llama-server") is None:
        sys.exit("llama-server is not on the path; install llama.cpp")
    write_gguf(MODEL, folder / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --ctx-size 4096 --threads 1 --parallel 1"
    command = ["llama-server", "--model", folder / "model.gguf", *options.split()]
    log = folder / "server.log"
    with (
        log.open("wb") as stream,
        subprocess.Popen(command, stdout=stream, stderr=stream) as server,
    ):
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    sys.exit(f"llama-server stopped:\n{log.read_text()[-2000:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_ready(port):
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def main():
    with TemporaryDirectory() as scratch, llama_server(Path(scratch)) as url:
        settings = {
            "base_url": url,
            "model": MODEL,
            "api_key_env": "LLAMA_API_KEY",
            "max_calls": 1,
            "temperature": 0,
            "max_tokens": 400,
            "cassette": CASSETTE.name,
        }
        overrides = [f"provider.{key}={value}" for key, value in settings.items()]
        run = Command(Path(scratch)).process("case=duo", "provider=live", *overrides, code=None)
        print(run.err, file=sys.stderr)
        if run.code > 1:
            sys.exit(run.code)
        shutil.copyfile(Path(scratch) / CASSETTE.name, CASSETTE)
    report = run.json
    kept = {
        "format": 1,
        "exit": run.code,
        "status": report["status"],
        "checks": report["system"]["checks"],
        "text": report["system"]["examples"][0]["text"],
    }
    LIVE_RUN.write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
