"""Record one run of `recoeval questions` against a real llama.cpp server on loopback.

    python -m tests.providers.llama_cpp.record_questions

It needs what `record` needs, and tests the protocol: the model is too small to write a test set.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.providers.llama_cpp.record import MODEL, llama_server
from tests.support import Command

CASSETTE = Path(__file__).with_name("questions.jsonl")
LIVE_RUN = Path(__file__).with_name("questions_live_run.json")
DOCUMENTS = {
    "ferry.md": "The ferry to Skerry leaves at noon. A ticket for the ferry costs nine pounds.",
    "light.md": "The lighthouse on Skerry was built in 1858. Its lamp is seen from twenty miles.",
    "museum.md": "The museum opens on Tuesdays in summer. It shows the first boat of the ferry.",
}


def draft(cli, *overrides):
    for name, text in DOCUMENTS.items():
        cli.write(f"docs/{name}", text)
    docs, file = cli.home / "docs", cli.home / "drafts.jsonl"
    run = cli("questions", docs, "--count", 4, "--to", file, *overrides, code=None)
    print(run.err, file=sys.stderr)
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return {"exit": run.code, "dropped": run.json["dropped"], "rows": list(map(json.loads, lines))}


def main():
    with TemporaryDirectory() as scratch, llama_server(Path(scratch)) as url:
        settings = {
            "base_url": url,
            "model": MODEL,
            "api_key_env": "LLAMA_API_KEY",
            "max_calls": 9,
            "temperature": 0,
            "max_tokens": 160,
            "concurrency": 1,
            "cassette": Path(scratch) / CASSETTE.name,
        }
        overrides = [f"provider.{key}={value}" for key, value in settings.items()]
        outcome = draft(Command(Path(scratch)), "provider=live", *overrides)
        shutil.copyfile(settings["cassette"], CASSETTE)
    LIVE_RUN.write_text(json.dumps(outcome, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
