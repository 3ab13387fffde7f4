import re
from collections import defaultdict

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from recoeval.model.case import Request
from recoeval.model.context import Context
from recoeval.systems.collaborative import sparse
from recoeval.systems.collaborative.options import NextItemRetrieverSettings
from tests.cases.test_log_order import queries_of
from tests.cases.test_log_splits import ROWS, case_of
from tests.support import ROOT

DEFAULTS = yaml.safe_load((ROOT / "conf/retriever/next_item.yaml").read_text())


def by_the_formula(rows, history, s):
    """Each item's score, in plain loops."""
    users, scores = defaultdict(set), defaultdict(float)
    for user, item, *_ in rows:
        users[item].add(user)
    recent = [item for item in history if item in users][::-1][: s.history]
    for user in {row[0] for row in rows}:
        own = [row[1] for row in sorted(rows, key=lambda row: row[3]) if row[0] == user]
        for (at, source), (to, target) in ((a, b) for a in enumerate(own) for b in enumerate(own)):
            if 0 < abs(to - at) <= s.window:
                weight = abs(to - at) ** -s.distance_decay * (1 if to > at else s.backward)
                weight /= (len(users[source]) + s.shrink) ** s.source_damping
                weight /= (len(users[target]) + s.shrink) ** s.target_damping
                ages = [age for age, item in enumerate(recent, 1) if item == source]
                scores[target] += weight * sum(age**-s.age_decay for age in ages)
    return {item: scores[item] or -1 / len(own) for item, own in users.items()} if recent else None


@given(ROWS, st.sampled_from([1, 2, 20]), st.sampled_from([0, 0.5]), st.booleans(), st.booleans())
def test_scores_follow_the_formula_in_blocks_of_any_size(rows, window, backward, allow_seen, tiny):
    if not (case := case_of(rows, "next_item", cutoff=5, allow_seen=allow_seen)):
        return
    settings = NextItemRetrieverSettings(
        **DEFAULTS | {"window": window, "backward": backward, "history": 3}
    )
    context = Context(case.corpus, case.interactions, Request(10, allow_seen=allow_seen), 7)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "_BLOCK_PAIRS", 2 if tiny else 1000)
        patch.setattr("recoeval.systems.top_k._FEWEST_BLOCKS_FOR_THREADS", 1000)
        lists = settings.build(context).retrieve(case.queries, 10).lists
    training = [row for row in rows if row[3] < 5]
    for at, query in enumerate(queries_of(case)):
        if scores := by_the_formula(training, [event.item for event in query.history], settings):
            expected = {i: s for i, s in scores.items() if allow_seen or i not in query.seed_items}
            values = lists.values[lists.span(at)]
            found = dict(zip(case.item_ids.take(lists.row(at)), values, strict=True))
            assert found == pytest.approx(expected)
            assert (np.diff(values) <= 0).all()


@pytest.mark.slow
def test_every_model_obeys_the_rules_event_by_event_and_fold_by_fold(cli):
    rules = "case.constraints=[{field:price,max:60},{field:brand,exclude:[oak],max_per_value:2}]"
    case = ("case=shop", "case.split=next_item", "case.folds=2", "case.horizon=3d", rules)
    sweep = ("retriever=next_item,item_knn,ease,sparse_ease,als", "strategy=as_is,mmr")
    for report in (job["report"] for job in cli("-m", *case, *sweep).json["jobs"]):
        popular = report["references"]["popular"]["measures"]["ndcg@10"]
        assert report["system"]["measures"]["ndcg@10"] > popular
        assert {len(example["items"]) for example in report["system"]["examples"]} == {10}


def test_the_manuals_plugin_finds_what_only_the_order_shows(cli):
    manual = (ROOT / "docs/interactions.md").read_text()
    plugin = re.search(r'title="markov.py"\n(.*?)```', manual, re.DOTALL)[1]
    assert sum(map(bool, plugin.splitlines())) <= 10
    cli.write("markov.py", plugin)
    ring = list("qzamkbxc") * 2
    cli.write("log.txt", "\n".join(f"u{n} {' '.join(ring[n : n + 5])}" for n in range(8)))
    case = ("case=interactions", "case.path=log.txt", "case.split=leave_last", "measures=[mrr@10]")
    assert cli(*case, "retriever=python", "retriever.target=markov:Markov").measures["mrr@10"] == 1
    assert cli(*case, "retriever=next_item").measures["mrr@10"] == 1
    assert cli(*case, "retriever=item_knn").measures["mrr@10"] < 1


def test_amazon_beauty_is_well_above_the_published_sasrec(cli, public_data):
    path = public_data("amazon-beauty") / "Beauty.txt"
    case = ("case=interactions", f"case.path={path}", "case.split=leave_last", "drift=none")
    measured = cli(*case, "retriever=next_item", "measures=[ndcg@10]", "references=[]").measures
    assert measured["ndcg@10"] >= 0.060
