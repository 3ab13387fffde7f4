import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

LOG = """
user,item,rating,time
ann,10,5,2024-01-01
ann,9,4,2024-01-02
bob,10,5,2024-01-03
bob,2,3,2024-01-04
cy,10,4,2024-01-05
cy,30,5,2024-01-06
ann,30,2,2024-02-01
bob,9,5,2024-02-02
bob,10,5,2024-02-03
dee,77,4,2024-02-04
"""
OWN = ("case=interactions", "case.path=log.csv", "drift=none")
FEBRUARY = (*OWN, "case.cutoff=2024-02-01")


@pytest.fixture
def log(cli):
    return pl.read_csv(cli.write("log.csv", LOG))


def lists(outcome):
    return {line["query"]: line["items"] for line in outcome.queries}


@pytest.mark.slow
def test_movielens_gives_the_figures_of_pytrec_eval(cli, public_data):
    folder = public_data("ml-latest-small")
    films = ("case=interactions", f"case.path={folder / 'ratings.csv'}", "case.min_rating=4")
    report = cli(*films, "case.split=leave_last", "retriever=ease", "retriever.l2=200").json
    figures = [
        [round(block["measures"][name], 4) for name in ("ndcg@10", "recall@10")]
        for block in (report["references"]["popular"], report["system"])
    ]
    assert (report["case"]["queries"], figures) == (608, [[0.0218, 0.0395], [0.0358, 0.0707]])

    items = f"case.items={folder / 'movies.csv'}"
    report = cli(*films, items, "case.cutoff=2016-01-01", "retriever=popular").json
    audit = report["case"]["audit"]
    assert (audit["test_users"], audit["cold_users"]) == (120, 96)
    assert audit["training_rows"] + audit["test_rows"] == 48_580
    assert round(report["system"]["measures"]["ndcg@10"], 4) == 0.3443
    assert any("does not beat popular" in note for note in report["observations"])


@pytest.mark.slow
def test_the_shop_rewards_learning_and_every_model_obeys_its_constraints(cli):
    rules = "case.constraints=[{field:price,max:60},{field:brand,exclude:[oak],max_per_value:2}]"
    sweep = ("retriever=item_knn,ease,als", "strategy=as_is,mmr", "case.max_queries=150")
    reports = [job["report"] for job in cli("-m", "case=shop", *sweep, rules).json["jobs"]]
    for report in reports:
        popular = report["references"]["popular"]["measures"]["ndcg@10"]
        assert report["system"]["measures"]["ndcg@10"] > 2 * popular
        assert {len(example["items"]) for example in report["system"]["examples"]} == {10}
    diversity = [report["system"]["measures"]["intra_list_diversity"] for report in reports]
    assert all(
        after > before for before, after in zip(diversity[::2], diversity[1::2], strict=True)
    )


@pytest.mark.slow
def test_results_do_not_depend_on_threads(cli):
    names = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "PYTHONHASHSEED")
    sweep = ("-m", "case=shop", "retriever=ease,als", "drift=none")
    first, second = (
        [job["report"] for job in cli.process(*sweep, env=dict.fromkeys(names, n)).json["jobs"]]
        for n in "14"
    )
    assert first == second


def test_popular_ranks_unseen_training_items_with_numeric_ties(cli, log):
    outcome = cli(*FEBRUARY, "retriever=popular")
    assert lists(outcome) == {"ann": ["2", "30"], "bob": ["9", "30"], "dee": ["10", "2", "9", "30"]}
    assert outcome.measures["mrr@10"] == 0.5
    assert outcome.json["case"]["audit"]["dropped"]["seen_in_training"] == 1
    assert outcome.json["case"]["slices"] == {"history=1-4": 2, "history=cold": 1}
    assert "dee" not in outcome.read("summary.md")
    again = cli(*FEBRUARY, "retriever=popular", "case.allow_seen=true")
    assert lists(again)["bob"] == ["10", "2", "9", "30"]
    assert again.json["case"]["audit"]["test_rows"] == 4


@pytest.mark.parametrize("split", ["time", "random"])
def test_one_fingerprint_in_every_format_and_order(cli, log, split):
    dated = log.with_columns(pl.col("time").str.to_date())
    dated.reverse().write_parquet("log.parquet")
    log.sort("item").write_json("log.json")
    bare = dated.with_columns(pl.col("time").dt.epoch("ms")).select(
        "user", "item", "time", "rating"
    )
    bare.write_csv("log.tsv", separator="\t", include_header=False)
    with closing(sqlite3.connect("log.db")) as database, database:
        database.execute("create table events (userId, movieId, rating, timestamp)")
        database.executemany("insert into events values (?, ?, ?, ?)", log.sort("rating").rows())
    reports = [
        cli(*OWN, f"case.path=log.{form}", f"case.split={split}", "case.cutoff=0.6").json
        for form in ("csv", "parquet", "json", "tsv", "db")
    ]
    assert all(report == reports[0] for report in reports)


@pytest.mark.slow
def test_a_model_trained_on_the_written_split_comes_back_with_the_same_figures(cli):
    shop = ("case=shop", "case.split=leave_last", "drift=none")
    own = cli(*shop, "retriever=popular", "case.write_split=split")
    train = pl.read_csv("split/train.csv")
    counts = train.group_by("item_id").len().sort(["len", "item_id"], descending=[True, False])
    run = pl.read_csv("split/users.csv").join(counts.with_row_index("rank"), how="cross")
    run.join(train, on=["user_id", "item_id"], how="anti").drop("len").filter(
        pl.col("rank") < 50
    ).write_csv("run.csv")
    assert cli(*shop, "retriever=file", "retriever.path=run.csv").measures == own.measures
    given = cli(*OWN, "case.path=split/train.csv", "case.test=split/test.csv", "retriever=popular")
    assert lists(given) == lists(own)
    assert given.measures["ndcg@10"] == own.measures["ndcg@10"]
    again = (*OWN, "case.path=split/train.csv", "case.write_split=split")
    assert "would replace an input" in cli(*again, code=2).err


def test_items_outside_training_may_be_returned_but_not_made_up(cli, log):
    saved = (*FEBRUARY, "retriever=file", "retriever.path=run.csv")
    cli.write(
        "items.csv", 'id,Title,Genres\n10,Ten (1999),"a, b"\n55,New (2024),b\n9,Nine (2001),c'
    )
    cli.write("run.csv", "user,item\nann,30\nbob,9\ndee,77\ndee,55\n")
    assert cli(*saved, code=1).json["system"]["violations"]["unknown_items"] == 1
    assert cli(*saved, "case.items=items.csv").measures["ndcg@10"] == 1
    rules = "case.constraints=[{field:Genres,exclude:[b]},{field:year,min:1990}]"
    outcome = cli(*FEBRUARY, "case.items=items.csv", rules)
    assert lists(outcome) == {"ann": [], "bob": ["9"], "dee": ["9"]}
    assert any("lacks 3 of the log's 5 items" in note for note in outcome.json["observations"])


def test_ratings_are_grades_only_when_asked(cli, log):
    cli.write("test.csv", "user,item,rating\nann,2,0.5\nann,30,4\n")
    cli.write("log.csv", "\n".join(LOG.splitlines()[:8]))
    given = (*OWN, "case.test=test.csv", "retriever=popular")
    assert cli(*given).measures["ndcg@10"] == 1
    graded = cli(*given, "case.graded=true").measures
    assert graded["ndcg@10"] == pytest.approx((0.5 + 4 / np.log2(3)) / (4 + 0.5 / np.log2(3)))
    assert graded["precision@10"] == 0.2


def test_ids_saved_as_floats_are_pointed_out(cli, log):
    log.with_columns(pl.col("item").cast(float)).write_csv("log.csv")
    assert "ids such as '10.0' are sorted as text" in cli(*FEBRUARY).err


def test_qrels_as_the_test_side_and_a_time_under_an_unusual_name(cli):
    cli.write(
        "log.csv",
        "user,item,watch_time,seenDate\na,1,9,2024-03-01\na,2,99,2024-01-01\nb,1,5,2024-01-01",
    )
    outcome = cli(*OWN, "case.split=leave_last")
    assert outcome.measures["ndcg@10"] == 1
    assert "'seenDate' is read as the time" in outcome.err
    cli.write("qrels.txt", "b 0 2 1\nb 0 3 1\n")
    assert cli(*OWN, "case.test=qrels.txt").measures["recall@10"] == 0.5


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("user,item\na,1\na,2\n", "case.split=time", "no time column"),
        (LOG, "case.cutoff=2030-01-01", "test side is empty"),
        (LOG, "case.cutoff=2020", "training side is empty"),
        (LOG, "case.cutoff=01/02/2024", "day or the month first"),
        (LOG, "case.cutoff=soon", "not a date"),
        (LOG, "case.min_rating=6", "highest rating is 5"),
        (LOG, "case.test=log.csv", "repeats a user and item"),
        (LOG, "case.columns.user=usr", "did you mean user"),
        ("user,item,date\na,1,01/02/2024\na,2,03/04/2024\n", "seed=1", "line 2"),
        ("user,item,time\na,1,5\na,2,\nb,1,7\n", "seed=1", "line 3"),
        ("user,item\na,1\nb,2\n", "case.split=leave_last", "no user has two items"),
        ("user,item,time\na,1,1\na,2,2\n", "case.min_rating=1", "needs ratings"),
        ("user,item,time\na,07,1\na,08,2\n", "case.items=items.csv", "leading zeros"),
    ],
)
def test_bad_input_names_its_cause(cli, text, override, message):
    cli.write("log.csv", text)
    cli.write("items.csv", "item,price\n7,1\n8,2\n")
    assert message in cli(*OWN, override, code=2).err


USERS, ITEMS = {"ann": [1, 0], "dee": [0, 1]}, {"2": [1, 0], "30": [2, 3], "10": [9, 9]}


def save_vectors(form):
    keys = []
    for side, vectors in (("user", USERS), ("item", ITEMS)):
        ids, matrix, path = list(vectors), np.array([*vectors.values()], float), f"{side}.{form}"
        if form == "csv":
            pl.DataFrame({"f10": matrix[:, 1], side: ids, "f9": matrix[:, 0]}).write_csv(path)
        elif form == "parquet":
            pl.DataFrame({"key": ids, "embedding": matrix}).write_parquet(path)
        elif form == "txt":
            np.savetxt(path, np.column_stack([ids, matrix]), "%s")
        elif form == "npz":
            np.savez(path, **{f"{side}_ids": ids, f"{side}_factors": matrix})
        else:
            np.save(path, matrix)
            np.savetxt(f"{side}_ids.txt", ids, "%s")
            keys.append(f"retriever.{side}_ids={side}_ids.txt")
        keys.append(f"retriever.{side}s={path}")
    return (*FEBRUARY, "retriever=vectors", *keys)


@pytest.mark.parametrize("form", ["csv", "parquet", "txt", "npz", "npy"])
def test_given_vectors(cli, log, form):
    job = save_vectors(form)
    outcome = cli(*job)
    assert lists(outcome) == {"ann": ["30", "2"], "bob": ["9", "30"], "dee": ["10", "2", "9", "30"]}
    counts = outcome.json["system"]["counts"]
    assert (counts["users_without_vector"], counts["items_without_vector"]) == (1, 1)
    assert any("no training row" in note for note in outcome.json["observations"])
    assert lists(cli(*job, "retriever.similarity=cosine"))["ann"] == ["2", "30"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,f0\n2,1\n", "user vectors have 2 numbers"),
        ("item,f0,f1\n02,1,1\n", "leading zeros"),
        ("item,f0,f1\n2,1,1\n2,3,3\n", "lines 2 and 3"),
        ("item,f0,f1\n2,1,1\n30,,3\n", "line 3"),
        ("item,f0,f1\n2,1,1e60\n", "infinity"),
    ],
)
def test_bad_vectors(cli, log, text, message):
    job = save_vectors("csv")
    cli.write("item.csv", text)
    assert message in cli(*job, code=2).err
