"""Record `judge=llm` against a real llama.cpp server on loopback.

    python -m tests.providers.llama_cpp.record_judge

It needs what `record` needs. It tests the protocol: the model is far too small to judge anything.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.providers.llama_cpp.record import MODEL, llama_server
from tests.support import Command

CASSETTE = Path(__file__).with_name("judge.jsonl")
LIVE_RUN = Path(__file__).with_name("judge_live_run.json")


def judged_job(cli):
    """One answer under each kind of request that grades an answer."""
    question = {"id": "q", "question": "Where does the ferry go?", "relevant": ["ferry"]}
    answer = {"query": "q", "items": ["ferry"], "text": "It sails to Oban. It is blue."}
    answer["evidence"] = {"abstained": False}
    cli.write("docs.jsonl", json.dumps({"id": "ferry", "text": "The ferry sails to Oban."}))
    cli.write("questions.jsonl", json.dumps(question | {"answers": ["Oban"]}))
    cli.write("answers.jsonl", json.dumps(answer))
    cli.write("brevity.yaml", "criteria: 5 is very brief, and 1 is very long.\nscale: [1, 5]")
    return [
        *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
        *("strategy=file", "strategy.path=answers.jsonl", "judge=llm", "judge.rubric=brevity.yaml"),
        *(f"judge.model={MODEL}", "judge.temperature=0", "judge.max_tokens=400"),
    ]


def main():
    with TemporaryDirectory() as scratch, llama_server(Path(scratch)) as url:
        cli = Command(Path(scratch))
        live = ["provider=live", "provider.max_calls=5", f"provider.cassette={CASSETTE.name}"]
        server = [f"judge.base_url={url}", "judge.api_key_env=LLAMA_API_KEY"]
        run = cli.process(*judged_job(cli), *live, *server, code=None, timeout=600)
        print(run.err, file=sys.stderr)
        if run.code:
            sys.exit(run.code)
        shutil.copyfile(Path(scratch) / CASSETTE.name, CASSETTE)
        kept = {"format": 1, "measures": run.measures, "reasons": run.queries[0]["reasons"]}
    LIVE_RUN.write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
