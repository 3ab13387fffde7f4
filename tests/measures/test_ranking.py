from itertools import permutations
from math import log2, prod

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

import recoeval
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure
from recoeval.model.errors import InputError

TREC_NAMES = {
    "map": "map",
    "map@10": "map_cut_10",
    "ndcg": "ndcg",
    "ndcg@5": "ndcg_cut_5",
    "ndcg@100": "ndcg_cut_100",
    "mrr": "recip_rank",
    "precision@5": "P_5",
    "precision@1000": "P_1000",
    "recall@5": "recall_5",
    "success@5": "success_5",
    "rprec": "Rprec",
    "bpref": "bpref",
}
ALL = [*TREC_NAMES, "judged@5"]


def nist_output(path):
    rows = map(str.split, path.read_text().splitlines())
    return {(name, query): value for name, query, value in rows}


@pytest.mark.parametrize(
    ("expected", "judgments", "run", "extra"),
    [
        ("out.test.aq", "qrels.test", "results.test", []),
        ("out.test.aq", "qrels.test.with-comments", "results.test", []),
        ("out.test.aqc", "qrels.test", "results.trunc", []),
        ("out.test.aql", "qrels.rel_level", "results.test", ["case.relevant_from=2"]),
        ("out.comment.test", "qrels.comment.test", "results.comment.test", []),
    ],
)
def test_values_equal_nists_expected_output(cli, public_data, expected, judgments, run, extra):
    folder = public_data("trec_eval")
    result = cli(
        *("case=qrels", f"case.path={folder / judgments}", f"retriever.path={folder / run}"),
        *(f"measures=[{','.join(ALL)}]", *extra),
    )
    nist = nist_output(folder / expected)
    ours = {line["query"]: line["values"] for line in result.queries} | {"all": result.measures}
    pairs = [
        (values[name], float(nist[trec_name, query]))
        for query, values in ours.items()
        for name, trec_name in TREC_NAMES.items()
        if (trec_name, query) in nist
    ]
    assert len(pairs) >= 6
    assert [ours for ours, _ in pairs] == pytest.approx([nist for _, nist in pairs], abs=5.1e-5)
    if expected == "out.test.aq":
        assert ours["all"]["judged@5"] == pytest.approx(1 - float(nist["unj_5", "all"]), abs=1e-4)


items = st.sampled_from(["a", "b", "c", "d", "e", "Z", "10", "9", "é", "f1", "f10", "f2"])
queries = st.sampled_from(["q1", "q2", "q3"])


@given(
    judgments=st.dictionaries(
        queries, st.dictionaries(items, st.integers(-1, 3), min_size=1), min_size=3
    ),
    run=st.dictionaries(queries, st.dictionaries(items, st.integers(0, 3), min_size=1), min_size=1),
    level=st.integers(1, 2),
)
def test_values_equal_pytrec_eval_on_graded_runs_with_ties(judgments, run, level):
    # pytrec_eval reads past its arrays where a query's grades are all negative.
    judgments = {query: grades | {"never returned": 0} for query, grades in judgments.items()}
    # A case in which nothing is relevant is an error.
    judgments["q3"] |= {"relevant": 2}
    scores = {
        query: {item: float(s) for item, s in ranked.items()} for query, ranked in run.items()
    }
    oracle = pytrec_eval.RelevanceEvaluator(
        judgments, set(TREC_NAMES.values()), relevance_level=level
    )
    expected = oracle.evaluate(scores)
    ours = recoeval.evaluate(judgments, scores, TREC_NAMES, relevant_from=level).per_query
    for name, trec_name in TREC_NAMES.items():
        wanted = {query: expected.get(query, {}).get(trec_name, 0) for query in judgments}
        assert ours[name] == pytest.approx(wanted, abs=1e-9), name


@pytest.mark.parametrize(
    ("relevant", "ranked", "dialect", "expected"),
    [
        ("abcde", "xab", "trec", (0.667, 0.4, 0.233, 0.531)),
        ("abcde", "xab", "recbole", (0.667, 0.4, 0.389, 0.531)),
        ("abcde", "xab", "rectools", (0.667, 0.4, 0.233, 0.531)),
        ("abcde", "xab", "lenskit", (0.667, 0.667, 0.389, 0.620)),
        ("a", "xay", "trec", (0.333, 1, 0.5, 0.631)),
        ("a", "xay", "recbole", (0.333, 1, 0.5, 0.631)),
        ("a", "xay", "rectools", (0.333, 1, 0.5, 0.296)),
        ("a", "xay", "lenskit", (0.333, 1, 0.5, 1)),
        ("ab", "a", "lenskit", (1, 0.5, 1, 0.5)),
    ],
)
def test_each_dialect_gives_its_librarys_values(relevant, ranked, dialect, expected):
    names = ["precision@3", "recall@3", "map@3", "ndcg@3"]
    judgments = {"q": dict.fromkeys(relevant, 1)}
    values = recoeval.evaluate(judgments, {"q": list(ranked)}, names, dialect=dialect)
    assert list(values.values()) == pytest.approx(expected, abs=5e-4)


def measured(grades, returned, name, dialect):
    """Measure a list whose items have these grades, with None for an unjudged one."""
    judgments = {"q": {f"d{at}": grade for at, grade in enumerate(grades) if grade is not None}}
    run = {"q": [f"d{at}" for at in range(returned)]}
    (value,) = recoeval.evaluate(judgments, run, [name], dialect=dialect).values()
    return value


# The figures of DiscountedCumulativeGainTests and ExpectedReciprocalRankTests in Elasticsearch.
@pytest.mark.parametrize(
    ("grades", "returned", "name", "expected"),
    [
        ([3, 2, 3, 0, 1, 2], 6, "dcg@10", 13.84826362927298),
        ([3, 2, 3, 0, 1, 2], 6, "ndcg@10", 13.84826362927298 / 14.595390756454922),
        ([3, 2, 3, 0, 1, 2], 6, "ndcg_exp", 13.84826362927298 / 14.595390756454922),
        ([3, 2, 3, None, 1], 6, "ndcg@10", 12.779642067948913 / 13.347184833073591),
        ([3, 2, 3, None, 1], 4, "ndcg@10", 12.392789260714371 / 13.347184833073591),
        ([3, 2, 0, 1], 4, "err@3", 0.8984375),
        ([3, 2, 0, 1], 4, "err@4", 0.8984375 + 0.00244140625),
        ([3, None, 0, 1], 4, "err@4", 0.875 + 0.00390625),
    ],
)
def test_the_elasticsearch_dialect_gives_its_published_figures(grades, returned, name, expected):
    assert measured(grades, returned, name, "elasticsearch") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("dialect", "name", "expected"),
    [
        ("elasticsearch", "precision@10", 1),
        ("elasticsearch", "ndcg@10", 1 / 3),
        ("quepid", "P@10", 1),
        ("quepid", "AP@10", 1 / 3),
        ("quepid", "CG@10", 1),
        ("quepid", "NDCG@1", 1 / (3 + 3 / log2(3) + 1 / 2)),
        ("quepid", "NDCG_CUT@1", 1 / 3),
        ("quepid", "ERR@10", 1 / 8),
        ("trec", "err@10", 1 / 4),
        ("trec", "dcg@10", 1),
        ("lenskit", "ndcg_burges@2", 1 / (3 + 3 / log2(3))),
    ],
)
def test_the_dialects_differ_on_a_list_of_one_weak_item(dialect, name, expected):
    assert measured([1, 2, 2], 1, name, dialect) == pytest.approx(expected)


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=4))
def test_exponential_ndcg_and_err_hold_for_each_of_several_queries(lists):
    lists = [[4], *lists]
    judgments = {f"q{q}": {f"d{d}": g for d, g in enumerate(own)} for q, own in enumerate(lists)}
    run = {query: {d: -float(d[1:]) for d in own} for query, own in judgments.items()}
    ours = recoeval.evaluate(judgments, run, ["ndcg_exp@5", "err@5"]).per_query
    gains = {query: {d: 2**g - 1 for d, g in own.items()} for query, own in judgments.items()}
    theirs = pytrec_eval.RelevanceEvaluator(gains, {"ndcg_cut_5"}).evaluate(run)
    for query, own in gains.items():
        assert ours["ndcg_exp@5"][query] == pytest.approx(theirs[query]["ndcg_cut_5"])
        stops = [gain / 16 for gain in own.values()][:5]
        err = sum(p / (at + 1) * prod(1 - s for s in stops[:at]) for at, p in enumerate(stops))
        assert ours["err@5"][query] == pytest.approx(err)


def test_a_grade_that_would_overflow_the_exponential_gain_is_refused():
    with pytest.raises(InputError, match="too large"):
        measured([5000, 1], 2, "ndcg_exp@10", "trec")


def test_mrr_at_k_ignores_a_hit_beyond_k_and_judged_counts_short_lists_against_k():
    values = recoeval.evaluate(
        {"q": {"c": 1, "a": 0}}, {"q": list("abc")}, ["mrr@2", "mrr@3", "judged@4"]
    )
    assert values == pytest.approx({"mrr@2": 0, "mrr@3": 1 / 3, "judged@4": 0.5})


@pytest.mark.parametrize("grades", [{"a": 2, "b": 0, "d": 1, "z": 1}, {"b": 1, "c": 3, "e": 0}])
def test_the_tie_range_spans_every_order_of_the_tied_items(grades):
    names = ["ndcg@2", "map", "mrr", "bpref", "rprec", "judged@2", "precision@4"]
    ours = recoeval.evaluate({"q": grades}, {"q": {"a": 2, "b": 2, "c": 2, "d": 1, "e": 1}}, names)
    orders = [[*top, *rest] for top in permutations("abc") for rest in permutations("de")]
    every = recoeval.evaluate(dict.fromkeys(range(12), grades), dict(enumerate(orders)), names)
    for name, values in every.per_query.items():
        expected = [min(values.values()), max(values.values())]
        assert ours.tie_ranges.get(name, [ours[name]] * 2) == pytest.approx(expected), name


def test_a_tie_that_straddles_the_limit_is_shown(cli):
    cli.write("qrels.txt", "q 0 a 1")
    cli.write("run.txt", "q Q0 a 1 1 s\nq Q0 b 2 1 s")
    job = ["case=qrels", "case.path=qrels.txt", "retriever.path=run.txt", "measures=[mrr]"]
    system = cli(*job, "case.limit=1").json["system"]
    assert (system["measures"], system["tie_ranges"]) == ({"mrr": 0}, {"mrr": [0, 1]})


@pytest.mark.parametrize(
    ("spelling", "name"),
    {
        **dict.fromkeys(["nDCG@10", "ndcg_cut_10", "ndcg_at_10", "ndcg_cut.10"], "ndcg@10"),
        **dict.fromkeys(["P@10", "P_10", "precision_at_10"], "precision@10"),
        "AP": "map",
        "map_cut_5": "map@5",
        "RR": "mrr",
        "recip_rank": "mrr",
        "R@5": "recall@5",
        "hit_rate@10": "success@10",
        "R-Precision": "rprec",
        "Rprec": "rprec",
    }.items(),
)
def test_other_spellings_are_reported_under_the_canonical_name(spelling, name):
    assert find_measure(spelling, MeasureOptions()).name == name
