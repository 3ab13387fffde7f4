"""The RAG guide's experiment and commands, against a streaming service on loopback."""

import json
import re
import shlex

from tests import rag_service
from tests.support import ROOT, commit_all

CAUSES = {
    "leak": ["a hard rule was broken", "globex-lamp", "shares no value with its user"],
    "argument": ["tool_accuracy", "order_status had a wrong order (20)"],
    "history": ["turn=follow-up lost most"],
    "cost": ["Regressed: cost is worse", "tolerance of 20%"],
    "refund": ["refund_order", "is a forbidden tool"],
}


def test_the_guides_gate_names_each_fault_of_a_streaming_service(cli, monkeypatch):
    guide = (ROOT / "docs/rag.md").read_text().partition("## Gate a streaming service")[2]
    cli.write(*re.search(r'(?s)```yaml title="(.*?)"\n(.*?)```', guide).groups())
    commands = re.search(r"(?s)```console\n(.*?)```", guide)[1].splitlines()
    run, accept, gate = (shlex.split(line)[2:] for line in commands)
    cli.write("data/documents.jsonl", "\n".join(map(json.dumps, rag_service.DOCUMENTS)))
    cli.write("data/questions.jsonl", "\n".join(map(json.dumps, rag_service.questions())))
    fault = None
    with rag_service.serving(lambda *request: rag_service.support_chat(*request, fault)) as url:
        monkeypatch.setenv("SUPPORT_URL", url)
        first = cli(*run)
        names = "ndcg@10", "token_f1", "tool_accuracy", "tool_precision", "tool_recall"
        assert [first.measures[name] for name in names] == [1] * 5
        assert round(first.measures["tool_steps"], 6) == round(20 / 60, 6)
        cli(*accept)
        commit_all(cli.home)
        assert cli(*gate).verdict["status"] == "unchanged"
        for fault, words in CAUSES.items():
            summary = cli(*gate, code=1).read("summary.md").replace("\\", "")
            assert [own for own in words if own not in summary] == [], (fault, summary)
