import numpy as np

from recoeval.measures.losses import STAGES, attribute_losses
from recoeval.measures.measure import Scoring
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, GroupCap, Judgments, Queries, Range, Request, Run
from recoeval.model.corpus import Corpus, Labels, Numbers
from recoeval.model.ids import Ids

NAMES = ["a1", "a2", "a3", "b1", "c1", "far", "old", "seed", "unknown"]


def stages(returned, **details):
    fields = {
        "artist": Labels.of([name[0] for name in NAMES[:-1]]),
        "year": Numbers(np.array([1950.0 if name == "old" else 2000 for name in NAMES[:-1]])),
    }
    case = Case(
        Queries(Ids(["q"]), seed_items=Ragged.from_rows([[NAMES.index("seed")]])),
        Corpus(Ids(NAMES[:-1]), fields=fields),
        judgments=Judgments(Ragged.from_rows([range(9)], [np.ones(9)]), Ids(["unknown"])),
        request=Request(2, (Range("year", 1990), GroupCap("artist", 1))),
    )
    run = Run(Ragged.from_rows([[NAMES.index(name) for name in returned]]), **details)
    losses = attribute_losses(Scoring(case, run, Run(Ragged.from_rows([range(5)]))))
    return {NAMES[c]: STAGES[s] for c, s in zip(losses.missed.codes, losses.stages, strict=True)}


def test_each_missed_item_gets_the_first_stage_that_lost_it():
    assert stages(["a1", "b1"]) == {
        **dict.fromkeys(["old", "seed", "unknown"], "not_eligible"),
        "far": "not_retrieved",
        **dict.fromkeys(["a2", "a3"], "dropped_by_constraint"),
        "c1": "ranked_too_low",
    }


def test_a_strategy_can_say_which_items_the_cap_really_kept_out():
    found = stages(["a1", "b1"], passed_over=Ragged.from_rows([[NAMES.index("a2")]]))
    assert (found["a2"], found["a3"]) == ("dropped_by_constraint", "ranked_too_low")


def test_a_playlists_held_out_tracks_are_dropped_only_where_the_cap_kept_them_out(cli):
    """One artist's 60 tracks sound alike, so all of them outrank the other artists' tracks."""
    rows = [f"{n},one,mix,1,{n / 1000}" for n in range(60)]
    rows += [f"{n},artist{n},single{n},0,1" for n in range(60, 80)]
    cli.write("tracks.csv", "\n".join(["id,artist,playlist,x,y", *rows]))
    job = ["case=catalog", "case.path=tracks.csv", "case.columns.vector=[x,y]"]
    for limit, stage in ((10, "dropped_by_constraint"), (2, "ranked_too_low")):
        report = cli(*job, f"case.limit={limit}").json
        for block in (report["system"], report["references"]["exhaustive_oracle"]):
            assert {name: n for name, n in block["losses"].items() if n} == {stage: 28}


def test_a_recommenders_cap_is_told_from_a_low_rank(cli):
    """Popularity falls from a1 to c1, and user t holds out a2, b1 and c1."""
    items = ["a1", "a2", "b1", "c1"]
    log = [f"u{n},{item}" for rank, item in enumerate(items) for n in range(5 - rank)]
    cli.write("train.csv", "\n".join(["user,item", *log]))
    cli.write("test.csv", "user,item\nt,a2\nt,b1\nt,c1")
    cli.write("items.csv", "\n".join(["id,brand", *(f"{item},{item[0]}" for item in items)]))
    (line,) = cli(
        *("case=interactions", "case.path=train.csv", "case.test=test.csv", "case.items=items.csv"),
        *("case.constraints=[{field:brand,max_per_value:1}]", "case.limit=2"),
        *("retriever=popular", "retriever.depth=4"),
    ).queries
    assert line["items"] == ["a1", "b1"]
    assert (line["missed"], line["lost_at"]) == (
        ["a2", "c1"],
        ["dropped_by_constraint", "ranked_too_low"],
    )
