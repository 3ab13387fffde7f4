import csv
import json
import sqlite3
from contextlib import closing
from textwrap import dedent

import numpy as np
import polars as pl
import pytest

from recoeval.cases.playlist.options import CatalogCaseSettings
from recoeval.model.case import Exclusion, GroupCap, Range
from recoeval.model.errors import InputError

WEIGHTS = dict.fromkeys(["sonic", "popularity", "style", "genre", "era", "novelty"], 1)
EXPORT = """\
    ,track_id,artists,track_name,Release Date,popularity,Explicit,energy,valence,track_genre
    0,b2,"Mara, Queen of Fog",Tide,1999-04-01,40,False,0.5,0.25,folk
    1,a1,Ilo;Vex,Glass,2004,71,True,1,0,pop
    2,b2,"Mara, Queen of Fog",Tide,,38,False,0.5,0.25,blues
    3,007,,Hum,1987-11,,False,0.1,,
"""


def settings_for(path, **more):
    base = {"mode": "recommend", "per_seed_limit": 12, "weights": WEIGHTS, "columns": {}}
    return CatalogCaseSettings(type="catalog", path=path, artist_max=2, **{**base, **more})


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "tracks.csv").write_text(dedent(text), encoding="utf-8")
        return tmp_path / "tracks.csv"

    return save


def values(corpus, field):
    return [corpus.column(field).value_of(item) for item in range(len(corpus))]


def content(case):
    grades = case.judgments.grades
    return {
        "queries": case.queries.ids.tolist(),
        "seeds": case.queries.seed_items.split(case.queries.seed_items.codes.tolist()),
        "judged": grades.split(grades.codes.tolist()),
    }


def test_a_streaming_services_export(saved, caplog):
    columns = {"vector": ["energy", "valence"]}
    case = settings_for(saved(EXPORT), columns=columns, seed_items=["b2", "b2"]).load(7)
    assert {name: values(case.corpus, name) for name in case.corpus.field_names} == {
        "id": ["007", "a1", "b2"],
        "title": ["Hum", "Glass", "Tide"],
        "artist": [[], ["Ilo", "Vex"], ["Mara, Queen of Fog"]],
        "year": [1987, 2004, 1999],
        "popularity": [None, 71, 38],
        "genres": [[], ["pop"], ["blues", "folk"]],
        "explicit": [0, 1, 0],
        "energy": [0.1, 1, 0.5],
        "valence": [None, 0, 0.25],
    }
    assert case.corpus.vectors.tolist() == [[0, 0], [1, 0], [0.5, 0.25]]
    assert case.queries.seed_items.codes.tolist() == [2]
    conflicts = [note for note in case.observations if "conflict" in note]
    assert len(conflicts) == 1 and "popularity for 1 of 3" in conflicts[0]
    assert "'b2'" in caplog.text and "lines 2 and 4" in caplog.text


def test_constraints_may_name_columns_as_the_file_does(saved):
    rules = [
        {"field": "Release Date", "min": 1990},
        {"field": "Explicit", "exclude": [True]},
        {"field": "track_genre", "max_per_value": 1},
    ]
    settings = settings_for(saved(EXPORT), seed_items=["a1"], constraints=rules)
    assert settings.request(settings.load(7)).constraints == (
        GroupCap("artist", 2),
        Range("year", 1990),
        Exclusion("explicit", ("1",)),
        GroupCap("genres", 1),
    )


def test_no_artist_column_means_no_cap_and_no_year_column_no_window(saved):
    path = saved("id,genre\n1,a\n2,a\n")
    settings = settings_for(path, seed_items=[1])
    assert settings.request(settings.load(7)).constraints == ()
    with pytest.raises(InputError, match=r"case\.columns\.year"):
        settings_for(path, seed_items=[1], year_min=1990).request(settings.load(7))


def test_a_column_that_is_switched_off_feeds_no_signal(saved):
    path = saved("id,popularity\n1,250\n2,3\n")
    with pytest.raises(InputError, match=r"(?s)line 2.*case\.columns\.popularity=none"):
        settings_for(path, seed_items=[1]).load(7)
    case = settings_for(path, seed_items=[1], columns={"popularity": "none"}).load(7)
    assert list(case.corpus.fields) == ["popularity_column"]


@pytest.mark.parametrize(
    ("text", "vector"),
    [
        ('id,embedding\n2,"[3, 4]"\n1,"[1, 2]"\n3,\n', None),
        ("id,sound\n2,3 4\n1,1 2\n3,\n", "sound"),
        ("id,d10,d9\n2,4,3\n1,2,1\n3,NA,5\n", "d*"),
        ("id,genre\n2,a\n1,a\n3,a\n", "sound.npy"),
    ],
)
def test_vectors_from_each_source(saved, tmp_path, monkeypatch, text, vector):
    monkeypatch.chdir(tmp_path)
    np.save("sound.npy", np.array([[3, 4], [1, 2], [np.nan, 0]]))
    case = settings_for(saved(text), seed_items=[1], columns={"vector": vector}).load(7)
    assert case.corpus.vectors.tolist() == [[1, 2], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((3, 2)), "3 vectors for the 2 rows"),
        (np.ones(2), "shape"),
        (np.array([[{}], [{}]]), "not an array of numbers"),
        (np.full((2, 1), 1e300), "too large"),
    ],
)
def test_an_npy_file_that_does_not_fit(saved, tmp_path, array, cause):
    np.save(tmp_path / "v.npy", array)
    columns = {"vector": str(tmp_path / "v.npy")}
    with pytest.raises(InputError, match=cause):
        settings_for(saved("id,genre\n1,a\n2,a\n"), seed_items=[1], columns=columns).load(7)


@pytest.mark.parametrize(
    ("cells", "plays"),
    [
        (("1.200", "3", "NA"), [1200, 3, None]),
        (('"1,200"', "0", '"1,000,000"'), [1200, 0, 1_000_000]),
        (("12.000", "3.000", ""), [12, 3, None]),
        (("1.0", "1200.0", "0.0"), [1, 1200, 0]),
    ],
)
def test_play_counts_with_and_without_thousands_separators(saved, cells, plays):
    path = saved("id,plays\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))
    assert values(settings_for(path, seed_items=[1]).load(7).corpus, "plays") == plays


def test_names_that_differ_only_in_letter_case_are_pointed_out(saved, caplog):
    case = settings_for(saved("id,artist\n1,Vex\n2,vex\n"), seed_items=[1]).load(7)
    assert any("1 of 2 artist names" in note for note in case.observations)
    assert "'Vex' and 'vex'" in caplog.text


def test_a_column_that_drowns_the_others_is_pointed_out(saved, caplog):
    path = saved("id,energy,valence,tempo\n1,0.5,0.1,120\n2,0.2,0.9,96\n")
    settings_for(path, seed_items=[1], columns={"vector": ["energy", "valence", "tempo"]}).load(7)
    assert "tempo outweighs" in caplog.text


@pytest.mark.parametrize(
    ("text", "seed_items", "message"),
    [
        (EXPORT, ["7"], "leading zeros"),
        (EXPORT, ["a1", "zz"], "no track with the id 'zz'"),
        (EXPORT, [], "needs a seed"),
        (EXPORT, None, "nothing to ask"),
        ("playlist,track_id\np,1\np,1\nq,2\n", None, "no playlist has two tracks"),
        ("id,plays\n1,4\n2,-5\n", [1], "line 3"),
    ],
)
def test_refusals(saved, text, seed_items, message):
    with pytest.raises(InputError, match=message):
        settings_for(saved(text), seed_items=seed_items).load(7)


def playlist_rows():
    members = {"Rock, Pop": range(9), "calm": [2, 3, 3, 20], "pair": [2, 21], "solo": [4, 4]}
    return [
        {
            "playlist": name,
            "track_id": track,
            "artist": f"artist {track % 4}",
            "year": None if track == 3 else 1990 + track,
            "popularity": len(name) + 0.5,
            "genres": [f"g{track % 3}", f"s{len(name)}"],
            "live": track % 2 == 0,
            "vector": [0.1 * (track % 2), len(name)],
        }
        for name, tracks in {**members, "": [30]}.items()
        for track in tracks
    ]


def save_rows(rows, path):
    if path.suffix == ".parquet":
        pl.DataFrame(rows).write_parquet(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    else:
        flat = [
            {**row, "genres": "|".join(row["genres"]), "vector": str(row["vector"])} for row in rows
        ]
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database, database:
                database.execute(f"create table tracks ({', '.join(flat[0])})")
                marks = ", ".join(f":{name}" for name in flat[0])
                database.executemany(f"insert into tracks values ({marks})", flat)
        else:
            with path.open("w", newline="") as stream:
                writer = csv.DictWriter(stream, list(flat[0]))
                writer.writeheader()
                writer.writerows(flat)
    return path


def test_playlists_are_halved_into_seeds_and_judgments(tmp_path):
    settings = settings_for(save_rows(playlist_rows(), tmp_path / "p.csv"))
    case = settings.load(7)
    found, ids = content(case), case.corpus.ids
    assert found["queries"] == ["Rock, Pop", "calm", "pair"]
    assert list(map(len, found["seeds"])) == [5, 2, 1]
    halves = zip(found["seeds"], found["judged"], strict=True)
    assert [ids.take(np.sort(seeds + judged)) for seeds, judged in halves] == [
        list("012345678"),
        ["2", "3", "20"],
        ["2", "21"],
    ]
    assert "30" in ids.tolist()
    assert case.details["one_track_playlists"] == 1
    assert {name: rows.tolist() for name, rows in case.slices.items()} == {
        "seeds=1": [2],
        "seeds=2-4": [1],
        "seeds=5-9": [0],
    }
    assert content(settings.load(8))["seeds"] != found["seeds"]


def test_one_playlists_halves_do_not_depend_on_the_others(tmp_path):
    rows = playlist_rows()
    whole, alone = (
        content(settings_for(save_rows(part, tmp_path / "p.csv")).load(7))
        for part in (rows, rows[:9])
    )
    assert whole["seeds"][0] == alone["seeds"][0]


def test_playlists_may_be_listed_in_a_cell(saved):
    case = settings_for(saved("id,playlists\n1,a|b\n2,a\n3,b\n4,\n")).load(7)
    assert case.queries.ids.tolist() == ["a", "b"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".db", ".json"])
def test_format_and_row_order_leave_no_trace(cli, suffix):
    rows = playlist_rows()
    shuffled = [rows[at] for at in np.random.default_rng(len(suffix)).permutation(len(rows))]
    paths = save_rows(rows, cli.home / "a.csv"), save_rows(shuffled, cli.home / f"b{suffix}")
    first, second = (cli("case=catalog", f"case.path={path}", "drift=none").json for path in paths)
    assert first["fingerprints"] == second["fingerprints"]


def test_movielens_has_its_years_in_the_titles(public_data):
    corpus = (
        settings_for(public_data("ml-latest-small") / "movies.csv", seed_items=[1]).load(7).corpus
    )
    assert len(corpus) == 9742
    assert (corpus.titles[0], values(corpus, "year")[0]) == ("Toy Story (1995)", 1995)
    assert len(corpus.fields["genres"].names) == 19
    assert (corpus.fields["genres"].rows.lengths == 0).sum() == 34
