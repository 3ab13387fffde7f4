"""A reported cost, as a measure and under a fixed limit."""

import pytest

from tests.support import accepted

SYSTEM = """
def select(query, candidates, price=None, unknown=()):
    evidence = {} if price is None or query.id in unknown else {"cost": price}
    return {"items": ["hit"], "evidence": evidence}
"""
JOB = ("case=qrels", "case.path=qrels.txt", "retriever=none", "strategy=python")
JOB += ("strategy.target=priced:select", "references=[]")


@pytest.fixture(autouse=True)
def files(cli):
    cli.write("priced.py", SYSTEM)
    cli.write("qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(25)))


def test_a_reported_cost_is_gated_beyond_a_share_of_itself(cli):
    gate = accepted(cli, *JOB, "strategy.params.price=0.002")
    assert cli(*gate, "strategy.params.price=0.0022").measures["cost"] == 0.0022
    tripled = cli(*gate, "strategy.params.price=0.006", code=1)
    assert "cost went from 0.0020 to 0.0060, worse by more than the tolerance of 20%" in tripled.err
    cli(*gate, "strategy.params.price=0.006", "drift.tolerances={cost:300%}")
    assert "no longer measured" in cli(*gate, "strategy.params.price=null", code=1).err


def test_an_unknown_cost_meets_no_limit(cli):
    job = *JOB, "drift=none", "require.max={cost_usd:0.5}"
    silent = cli(*job, code=1)
    assert "cost" not in silent.measures
    assert "cost_usd could not be measured" in silent.err
    assert cli(*job, "strategy.params.price=0.01").verdict["limits"][0]["value"] == pytest.approx(
        0.25
    )
    cli(*job, "strategy.params.price=0.03", code=1)
    cli(*job, "strategy.params={price:0.01,unknown:[q3]}", code=1)
