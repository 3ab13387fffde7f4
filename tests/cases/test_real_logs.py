"""Logs and item tables as shops, MovieLens, Amazon and spreadsheets write them."""

from datetime import UTC, datetime

import pytest

from recoeval.cases.item_columns import CatalogColumns
from recoeval.cases.logs.options import InteractionsCaseSettings
from recoeval.cases.playlist.catalog import read_catalog
from recoeval.model.errors import InputError
from tests.io.samples import stored

DAY, START = 86_400, 1_704_067_200
PAIRS = [(1, 212), (1, 211), (2, 211), (2, 213), (3, 213), (3, 212)]
ROWS = [(user, item, START + at * DAY) for at, (user, item) in enumerate(PAIRS)]
LAST = {"1": ["211"], "2": ["213"], "3": ["212"]}


def lines(form, header=None):
    rows = [
        form.format(u=u, i=i, t=t, d=datetime.fromtimestamp(t, UTC), n=t // DAY + 25_569)
        for u, i, t in reversed(ROWS)
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.fixture
def load(cli):
    def load(log, items=None, test=None, **keys):
        files = {"path": log, "items": items, "test": test}
        paths = {k: cli.write(k, v) if isinstance(v, str) else v for k, v in files.items()}
        usual = {"split": "leave_last", "cutoff": 0.8, "graded": False, "columns": {}}
        return InteractionsCaseSettings(type="interactions", **paths, **usual | keys).load(0)

    return load


def held_out(case):
    ids, grades = [*case.item_ids, *case.judgments.extra_ids], case.judgments.grades
    return dict(zip(case.queries.ids, grades.split([ids[c] for c in grades.codes]), strict=True))


@pytest.mark.parametrize(
    ("form", "header", "columns"),
    [
        ("{u},{d:%Y-%m-%dT%H:%M:%S.000Z},{i},0", None, {}),
        ("{u},{d:%Y-%m-%dT%H:%M:%S.000Z},{i},S", None, {}),
        ("{u}\t{d:%Y-%m-%d %H:%M:%S}\t{i}", None, {}),
        ("{u},{t},{i}", None, {}),
        ("{u},{t}000,{i},0", None, {}),
        ("{d:%Y-%m-%d},{u},{i}", None, {}),
        ("{t},{u},{i}", None, {}),
        ("{u},{i},5,{t}", "0,1,2,3", {}),
        ("{i},{u},5.0,{t}", None, {"user": 2, "item": 1}),
        ("{i} {u} 1 {t}", None, {"user": 2}),
        ("{u},{d:%Y-%m-%d},{i},12462,1", None, {"user": 1, "item": 3}),
        ("{u}::{i}::7::pv::{t}", None, {"user": 1, "item": 2, "time": 5}),
        ("{i};{u};{t}", "Artikel;Kunde;Zeit", {"user": 2, "item": 1, "time": 3}),
        ("{i},{u},{t}", "0,1,2", {"user": 1, "item": 0, "time": 2}),
        ("{u},{i},{t}", "user_id,wine_no,timestamp", {}),
        ("{u},{i},{t}", "shopper,item_id,timestamp", {}),
        ("{u},{i},{n}", "user,item,date", {}),
        ("{u},{i},{n}.0", "user,item,ShipDate", {}),
    ],
)
def test_a_log_in_any_layout_gives_the_same_split(load, form, header, columns):
    case = load(lines(form, header), columns=columns)
    assert held_out(case) == LAST
    assert case.interactions.times.tolist() == [START, START + 2 * DAY, START + 4 * DAY]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "xlsx", "db"])
def test_positions_serve_every_format(load, tmp_path, form):
    path = stored(form, ["a", "b", "c"], [row[::-1] for row in ROWS], tmp_path)
    assert held_out(load(path, columns={"user": 3, "item": 2, "time": 1})) == LAST


def test_amazons_items_come_first_and_isbns_are_no_times(load):
    assert set(held_out(load(lines("B000000{i},A1B2C3D4E{u},5.0,{t}")))) == {
        f"A1B2C3D4E{user}" for user in LAST
    }
    assert held_out(load(lines("{u},1558746{i},5")))["1"] == ["1558746212"]


@pytest.mark.parametrize(
    ("log", "columns", "message"),
    [
        (lines("{u},{d:%Y-%m-%d}"), {}, "looks like times"),
        (lines("{u},{t},5"), {}, "looks like times"),
        (lines("{u},{i}"), {"user": 3}, "from 1 to 2"),
        (lines("{u},{i}"), {"user": 1, "item": 1}, "the same column"),
        (lines("{u},{i},{i}", "user,wine_id,shop_id"), {}, "no item column"),
        (lines("{u},{i}.99", "user,price"), {}, "no item column"),
        ("user,item\n1,a\n,b\n", {}, "case.anonymous=drop"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_log_that_could_mislead_is_refused(load, log, columns, message):
    with pytest.raises(InputError, match=message):
        load(log, columns=columns)


def test_lists_of_items_and_of_their_times(load):
    assert held_out(load("1,212 211\n2,211 213\n3,213 212\n")) == LAST
    timed = f'user,items,timestamps\n1,"[211, 212]","[{START + 1}, {START}]"\n'
    assert held_out(load(timed)) == {"1": ["211"]}


def test_anonymous_rows_are_dropped_and_counted(load):
    log = lines("{u},{i},{t}", "user,item,time") + f"NA,211,{START}\nNA,212,{START}\n"
    assert set(held_out(load(log))) == {*LAST, "NA"}
    case = load(log + ",213,\n", anonymous="drop")
    assert held_out(case) == LAST
    assert (case.details["audit"]["rows"], case.details["audit"]["dropped"]["anonymous"]) == (9, 3)


def test_an_outsized_user_is_counted_without_its_id(load):
    log = lines("{u},{i}", "user,item") + "".join(f"guest,{n}\n" for n in range(40))
    notes = str(load(log).observations)
    assert "One user has 40 of the 46 rows" in notes
    assert "guest" not in notes


def test_ratings_of_zero_are_counted_before_repeats_merge(load):
    case = load("user,item,rating\n1,a,0\n1,a,0\n1,a,5\n1,b,0\n")
    assert "3 rows have a rating of 0" in str(case.observations)


@pytest.mark.parametrize(
    "items",
    [
        "parent_asin,title\n211,a\n212,b\n213,c\n",
        "id,asin,title\n1,211,a\n2,212,b\n3,213,c\n",
        "title,Nummer\na,211\nb,212\nc,213\n",
        "211|a\n212|b\n213|c\n",
    ],
)
def test_the_item_table_tells_a_parent_from_its_variants(load, items):
    case = load(lines("{u},{i}{u},{i},{t}", "user_id,asin,parent_asin,timestamp"), items)
    assert (held_out(case), case.corpus.titles) == (LAST, ["a", "b", "c"])
    assert "'parent_asin' of the log is read as the item" in str(case.observations)


def test_a_test_side_tells_them_too(load):
    train = lines("{u},{i}{u},{i}", "user_id,asin,parent_asin")
    assert load(train, test="user_id,parent_asin\n1,213\n").item_ids.tolist() == [
        "211",
        "212",
        "213",
    ]


def test_movielens_100k_items(load):
    flags = "|0|1|0|0|0|1" + "|0" * 13
    items = "".join(f"{i}|Film, The {i} (1995)|01-Jan-1995||http://x{flags}\n" for i in (211, 212))
    fields = load(lines("{u}\t{i}\t5\t{t}"), items).corpus.fields
    assert {name: field.value_of(0) for name, field in fields.items()} == {
        "genres": ["Action", "Comedy"],
        "year": 1995,
    }


def test_a_catalogue_with_day_numbers_and_an_unusual_id(cli):
    path = cli.write("c.csv", "catalog_no,title,release_date\na,A,45322\nb,B,1999\n")
    catalog = read_catalog(path, CatalogColumns())
    assert catalog.corpus.fields["year"].values.tolist() == [2024, 1999]
    assert "day numbers" in str(catalog.observations) and "catalog_no" in str(catalog.observations)
    bare = read_catalog(cli.write("d.csv", "A,7,Ann\nB,8,Bo\n"), CatalogColumns(id=2, artist=3))
    assert (bare.corpus.ids.tolist(), bare.corpus.fields["artist"].value_of(1)) == (
        ["7", "8"],
        "Bo",
    )


def test_a_stray_word_among_an_item_tables_numbers_is_named(load, caplog):
    load(lines("{u},{i}"), "id,price\n211,4\n212,about 5\n213,6\n")
    assert "line 3: column 'price' holds mostly numbers" in caplog.text
    load(lines("{u},{i}"), "id,weight\n211,4 kg\n212,5.5 kg\n")
    assert "column 'weight' holds mostly numbers" in caplog.text
