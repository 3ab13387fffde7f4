"""`case.users`, and the rules `include` and `match_user`, against plain Python on the same rows."""

import json
import random
import sys

import pytest

REGIONS = ("EU", "NA", "APAC")
MATCH = "case.constraints=[{field:regions,match_user:region}]"
_random = random.Random(3)
SOLD_IN = {f"i{n}": _random.sample(REGIONS, n % 4) for n in range(40)}
HOME = {f"u{n}": REGIONS[n % 3] for n in range(28)} | {"u28": ""}
EVENTS = [
    (f"u{n % 30}", _random.choice(list(SOLD_IN)), 1_700_000_000 + 3600 * n) for n in range(450)
]


def write_items(cli, written="|".join):
    rows = [f'{item},"{written(own)}",{n % 5}' for n, (item, own) in enumerate(SOLD_IN.items())]
    cli.write("items.csv", "\n".join(["item_id,regions,shelf", *rows]))


@pytest.fixture
def job(cli):
    write_items(cli)
    rows = [
        f"{user},{home},{n % 5},{user}@example.invalid"
        for n, (user, home) in enumerate(HOME.items())
    ]
    cli.write("users.csv", "\n".join(["user_id,Region,floor,email", *rows]))
    rows = [f"{user},{item},{time},{user}-{time // 400_000}" for user, item, time in EVENTS]
    cli.write("log.csv", "\n".join(["user_id,item_id,time,visit", *rows]))
    files = ["case.path=log.csv", "case.items=items.csv", "case.users=users.csv"]
    return ["case=interactions", *files, "references=[]", "measures=[recall@10]"]


def lists(outcome):
    return {line["query"]: line["items"] for line in outcome.queries}


def home_of(query):
    return HOME.get(query.replace("@", "#").replace("-", "#").partition("#")[0])


@pytest.mark.parametrize(
    "overrides",
    [
        "retriever=popular",
        "retriever=item_knn",
        "retriever=ease case.part=validation",
        "retriever=next_item case.split=next_item case.columns.session=visit",
        "retriever=item_knn case.folds=2 case.horizon=2d",
    ],
)
def test_a_model_lists_its_best_items_among_those_of_the_users_region(cli, job, overrides):
    job = [*job, *overrides.split()]
    free, ruled = lists(cli(*job, "case.limit=40")), cli(*job, MATCH)
    assert lists(ruled) == {
        query: [item for item in items if home_of(query) in SOLD_IN[item]][:10]
        for query, items in free.items()
    }
    assert ruled.json["system"]["violations"]["user_mismatch"] == 0
    assert "No item is allowed for them" in ruled.read("summary.md")


def test_rules_combine_and_hold_under_mmr(cli, job):
    rules = "{field:regions,match_user:region},{field:shelf,include:[1,2,3],max_per_value:2}"
    found = lists(cli(*job, f"case.constraints=[{rules}]", "strategy=mmr"))
    assert any(found.values())
    for query, items in found.items():
        shelves = [int(item[1:]) % 5 for item in items]
        assert all(home_of(query) in SOLD_IN[item] for item in items)
        assert all(shelf in (1, 2, 3) and shelves.count(shelf) <= 2 for shelf in shelves)


@pytest.mark.parametrize("written", ["|".join, ";".join, ", ".join, str])
def test_the_checker_counts_each_item_that_a_system_should_not_have_listed(cli, job, written):
    write_items(cli, written)
    free = lists(cli(*job))
    cli.write("run.json", json.dumps(free))
    rules = "case.constraints=[{field:regions,match_user:region,include:[na]}]"
    outcome = cli(*job, "retriever=file", "retriever.path=run.json", rules, code=1)
    pairs = [(home_of(query), SOLD_IN[item]) for query, items in free.items() for item in items]
    counts = outcome.json["system"]["violations"]
    assert counts["user_mismatch"] == sum(home not in sold for home, sold in pairs)
    assert counts["not_included"] == sum("NA" not in sold for _, sold in pairs)


def test_numbers_match_numbers_and_a_user_may_have_several_values(cli, job):
    found = lists(cli(*job, "case.constraints=[{field:shelf,match_user:floor}]"))
    assert {int(i[1:]) % 5 - int(u[1:]) % 5 for u, items in found.items() for i in items} == {0}
    cli.write("users.csv", "id,region\n" + "".join(f"u{n},eu|apac\n" for n in range(30)))
    either = "case.constraints=[{field:regions,include:[EU,APAC]}]"
    assert lists(cli(*job, MATCH)) == lists(cli(*job, either))


def test_a_plugin_sees_its_user_and_only_the_candidates_allowed_for_them(cli, job):
    cli.write(
        "mine.py",
        """
        def select(query, candidates):
            return {"items": list(candidates)[:10], "text": str(query.user_fields["Region"])}
        """,
    )
    own = ["retriever=full", "strategy=python", "strategy.target=mine:select"]
    outcome = cli(*job, *own, MATCH, "case.folds=2", "case.horizon=2d")
    assert any(lists(outcome).values())
    assert all(line["text"] == str(home_of(line["query"]) or None) for line in outcome.queries)


def test_a_command_is_sent_the_users_fields(cli, job):
    cli.write(
        "echo.py",
        """
        import json, sys
        for line in sys.stdin:
            asked = json.loads(line)
            region = asked["user_fields"]["Region"] if "user_fields" in asked else asked["where"]
            print(json.dumps({"items": ["i1"], "text": str(region)}), flush=True)
        """,
    )
    own = [*job, "case.allow_seen=true", "retriever=command"]
    own.append(f"retriever.argv=['{sys.executable}',echo.py]")
    for body in ([], ["retriever.body={where:$user_fields.Region}"]):
        lines = cli(*own, *body).queries
        assert all(line["text"] == str(home_of(line["query"]) or None) for line in lines)
    typo = cli(*own, "retriever.body={where:$user_fields.regoin}", code=None)
    assert typo.code and "no column 'regoin'" in typo.err


def test_columns_define_slices_for_every_query_of_a_user(cli, job):
    def columns(*overrides):
        outcome = cli(*job, "case.split=next_item", *overrides)
        slices = outcome.json["case"]["slices"]
        if "region=NA" in slices:
            assert slices["region=NA"] == sum(home_of(query) == "NA" for query in lists(outcome))
        return {label.partition("=")[0] for label in slices} - {"history"}

    assert columns() == {"region", "floor"}
    assert columns("case.slices=[region]") == {"region"}
    assert columns("case.slices=region") == {"region"}
    assert columns("case.slices=[]") == set()
    assert columns("case.slices=users.csv") == {"region", "floor", "email"}
    assert columns("case.cluster=floor") == {"region"}


def test_a_user_who_moved_changes_the_inputs(cli, job):
    job = [*job, MATCH, "case.slices=[region]"]
    cli(*job)
    cli("accept")
    assert cli(*job, "drift=gate").verdict["status"] == "unchanged"
    table = cli.home / "users.csv"
    table.write_text(table.read_text().replace("u0,EU", "u0,NA"))
    assert cli(*job, "drift=gate", code=None).verdict["status"] == "incomparable"
    shared = cli(*job, "drift=gate", "drift.queries=shared", code=None)
    assert shared.verdict["queries"]["counts"]["edited"] == 1


@pytest.mark.parametrize(
    ("users", "override", "message"),
    [
        (None, "case.constraints=[{field:regions,match_user:regoin}]", "no column 'regoin'"),
        (None, "case.constraints=[{field:regoins,match_user:region}]", "no field 'regoins'"),
        (None, "case.constraints=[{field:regions,include:[Mars]}]", "nothing would be allowed"),
        (None, "case.constraints=[{field:regions,include:[],max_per_value:1}]", "include is empty"),
        (None, "case.slices=[regoin]", "no column 'regoin'"),
        (None, "case.users=null", "case.users"),
        (None, "case.columns.users_id=nobody", "no column 'nobody'"),
        ("user_id,region\nU1,EU\nU2,NA", "seed=7", "ids differ by"),
        ("user_id,region\nu1,Europe", "seed=7", "nothing would be allowed"),
        ("user_id,region,age\nu1,,3\nstranger,EU,4", "seed=7", "no user of the test has a value"),
        ("user_id,region\nu1,EU\nu1,NA", "seed=7", "lines 2 and 3"),
        ("user_id\nu1", "seed=7", "no values beside its ids"),
        ("u1,EU\nu2,NA", "seed=7", "header row"),
    ],
)
def test_a_rule_that_could_not_hold_is_an_error(cli, job, users, override, message):
    if users:
        cli.write("users.csv", users)
    given = [o for o in (*job, MATCH) if o.partition("=")[0] != override.partition("=")[0]]
    assert message in cli(*given, override, code=2).err


@pytest.mark.parametrize("strategy", ["current", "exhaustive_oracle"])
def test_a_playlist_obeys_an_inclusion(cli, strategy):
    job = ["case=dense", f"strategy={strategy}", "references=[]"]
    [free] = lists(cli(*job)).values()
    wanted = ",".join(f"'{item}'" for item in free[2:5])
    [ruled] = lists(
        cli(*job, f"case.constraints=[{{field:id,include:[{wanted}]}}]", code=None)
    ).values()
    assert sorted(ruled) == sorted(free[2:5])
