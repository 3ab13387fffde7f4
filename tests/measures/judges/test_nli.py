import json

import numpy as np
import pytest

from benchmarks.judges import qags_job
from recoeval.providers.local.encoders import EntailmentModel
from recoeval.providers.local.model_files import ModelName

pytestmark = pytest.mark.models
MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
FILLER = " ".join(f"Stall {at} sells {at + 2} kinds of cheese." for at in range(3000))


@pytest.fixture(autouse=True)
def _extra():
    pytest.importorskip("tokenizers")


@pytest.mark.slow
def test_it_finds_support_far_into_a_context_and_shows_what_has_none(cli, answered):
    job = answered(["1. The ferry goes to Oban.\n2. The ferry leaves at midnight.", "Oban"])
    text = f"{FILLER} The ferry sails to Oban. The ferry leaves at noon."
    docs = [{"id": "ferry", "text": text}, {"id": "shop", "text": "and so on " * 900}]
    cli.write("docs.jsonl", "\n".join(map(json.dumps, docs)))
    run = cli(*job, "judge=nli")
    mixed, short = run.queries
    assert 0.4 < mixed["values"]["faithfulness"] < 0.6 < short["values"]["faithfulness"]
    reason = mixed["reasons"]["faithfulness"]
    assert "midnight" in reason and "Oban" not in reason
    assert "answer_relevancy" not in run.measures and run.json["provider"]["calls"] == 0


@pytest.mark.slow
def test_nothing_is_cut_from_a_pair_that_is_too_long(monkeypatch):
    model = EntailmentModel(ModelName(MODEL, "judge.model"))

    def entailed_by_the_last_stall(premise, claim):
        assert len(model._tokenizer.encode(premise, claim).ids) <= 512
        return np.array([0, 20 if "Stall 299" in premise and "never" not in claim else -20, 0])

    monkeypatch.setattr(model, "_run", entailed_by_the_last_stall)
    premise, claim = FILLER.partition("Stall 300")[0], "It sells cheese. " * 200
    assert model((premise, claim)) == pytest.approx(1)
    assert model((premise, claim + "It never opens.")) == pytest.approx(0, abs=1e-6)


def test_it_is_better_than_chance_on_the_start_of_qags(cli, public_data):
    run = cli(*qags_job(public_data("qags-cnndm"), cli.home, articles=12), "judge=nli")
    assert run.json["calibration"]["faithfulness"]["better_than_chance"]


def test_a_model_of_another_kind_is_refused(cli, answered):
    other = "judge.model=cross-encoder/ms-marco-MiniLM-L6-v2"
    assert "entailment" in cli(*answered(["Oban"]), "judge=nli", other, code=2).err
