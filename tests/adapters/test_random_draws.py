import json

import pytest

DRAWS = """
import random
import numpy as np

class target:
    def __init__(self, source):
        self.source = source

    def prepare(self, context):
        self.draw = {
            "nothing": lambda: 0,
            "rng": lambda: context.rng.random(),
            "rng_for": lambda: context.rng_for("x").random(),
            "numpy": np.random.rand,
            "python": random.random,
        }[self.source]

    def retrieve(self, query, depth):
        return [("a", self.draw())]
"""


def draws_by_job(outcome):
    files = sorted(outcome.folder.glob("0*/provenance.json"))
    return [json.loads(path.read_text()).get("draws_random_numbers", False) for path in files]


def test_each_job_knows_whether_its_plugin_drew_random_numbers(quick_plugin):
    sources = "retriever.params.source=rng,rng_for,numpy,python,nothing"
    assert draws_by_job(quick_plugin("retriever", DRAWS, "-m", sources)) == [True] * 4 + [False]


@pytest.mark.slow
def test_a_shared_model_counts_for_each_job_and_a_reference_for_none(cli):
    pytest.importorskip("implicit")
    jobs = "retriever=als,popular", "case.max_queries=5,6", "references=[als]", "drift=none"
    assert draws_by_job(cli("-m", "case=shop", *jobs)) == [True, True, False, False]
