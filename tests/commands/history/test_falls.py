"""What a history leads with, and its line over data that changes every day."""

import json
import random
from datetime import date, timedelta

import pytest

from tests.browser import serious_faults
from tests.commands.history.past import commit
from tests.support import git, one_hit_job

LOG = "case=interactions", "case.path=log.csv", "case.cutoff=-20h", "measures=[ndcg@10]"


def text_of(cli, *arguments):
    return " ".join(cli("history", *arguments, "--format", "table").out.split())


def accept(cli, ranks, subject, *arguments, name="main"):
    cli(*one_hit_job(cli, ranks), "measures=[mrr]", f"drift.name={name}")
    cli("accept", *arguments)
    cli.write("subject", subject)
    return commit(cli.home, subject)[:7]


@pytest.mark.parametrize("on_a_branch", [False, True])
def test_only_the_commit_that_lost_is_called_regressed(cli, on_a_branch):
    accept(cli, [1] * 40, "First")
    if on_a_branch:
        git(cli.home, "switch", "-c", "change")
    accept(cli, [2] * 40, "Lose", "--reason", "It is cheaper")
    cli(*one_hit_job(cli, [2] * 40), "measures=[mrr]", "drift.name=main", "retriever.order=rank")
    cli("accept")
    commit(cli.home, "Harmless")
    accept(cli, [4] * 40, "Lose again", "--reason", "It is smaller")
    rows = cli("history").json["rows"]
    assert [(row["subject"], row["verdict"], row["reason"]) for row in rows] == [
        ("First", None, None),
        ("Lose", "regressed", "It is cheaper"),
        ("Harmless", "unchanged", None),
        ("Lose again", "regressed", "It is smaller"),
    ]


@pytest.mark.slow
def test_the_largest_falls_lead_although_the_data_changed_later(cli, page):
    falls = {}
    for name, rank in {"a": 1, "b": 2, "c": 4, "d": 5, "e": 10}.items():
        accept(cli, [1] * 40, "First", name=name)
        falls[name] = accept(cli, [rank] * 40, f"Cut {name}", "--reason", f"<i>{name}", name=name)
    accept(cli, [1] * 50, "More questions", name="e")
    cli("history", "--to", "trend.html")
    cli("history", "--to", "trend.html")
    page.goto((cli.home / "trend.html").as_uri())
    headline = f"Largest fall, in e: mrr fell 90%, from 1.0000 to 0.1000, at {falls['e']} (Cut e)."
    assert page.locator("h1").inner_text() == headline and text_of(cli).startswith(headline)
    for top in (page.locator("header").inner_text(), text_of(cli)):
        places = [top.index(f'{falls[n]} (Cut {n}). Accepted because: "<i>{n}"') for n in "edcb"]
        assert places == sorted(places) and "a: mrr went from 1.0000 to 1.0000" in top
    assert page.locator("section > h2").all_inner_texts() == list("edcba")
    assert page.locator("circle.regressed").count() == 4 and not serious_faults(page)


def write_log(cli, days, hard=()):
    """Ten groups of users each like their own items. On a hard day they like any."""
    rng, lines = random.Random(1), ["user,item,time"]
    for day in range(days):
        for user in range(400):
            liked = (
                rng.randrange(8) if rng.random() < 0.3 else 8 + user % 10 * 15 + rng.randrange(15)
            )
            item = rng.randrange(900) if day in hard and rng.random() < 0.7 else liked
            lines.append(f"u{user},i{item},{date(2024, 3, 1) + timedelta(day)}T12:00:00")
    cli.write("log.csv", "\n".join(lines))


@pytest.mark.slow
@pytest.mark.parametrize("source", [["--runs"], []], ids=["runs", "baselines"])
def test_a_daily_log_is_one_line_in_which_a_hard_day_differs_from_a_worse_model(cli, page, source):
    # Run folders may be filled in later, in any order.
    for days in (9, 5, 6, 4, 7) if source else (4, 5, 6, 7, 9):
        write_log(cli, days, hard=[4])
        cli(*LOG, "drift=none", *["retriever.neighbors=1"] * (days == 9))
        if not source:
            cli("accept", *["--reason", "It is faster"] * (days == 9))
            commit(cli.home, f"Day {days}")
    rows = cli("history", *source).json["rows"]
    assert [row["data_date"] for row in rows] == [f"2024-03-0{day}" for day in (4, 5, 6, 7, 9)]
    assert "regressed" not in [row["verdict"] for row in rows[:4]]
    cli("history", *source, "--to", "trend.html")
    page.goto((cli.home / "trend.html").as_uri())
    assert "2024-03-09" in page.locator("h1").inner_text()
    own, datas = (page.locator(".answers dd").nth(at).inner_text() for at in (0, 1))
    assert "retriever.neighbors 100 to 1" in own and "2024-03-05" not in own
    assert "2024-03-05" in datas and "harder data" in datas and "regress" not in datas
    assert datas.split("\n")[0] in text_of(cli, *source)
    own, popular = (
        [
            tuple(map(float, p.split(",")))
            for p in page.locator(line).get_attribute("points").split()
        ]
        for line in ("polyline.own", "polyline.reference")
    )
    assert len(own) == len(popular) == 5 and not page.locator(".cut").count()
    assert own[4][0] - own[3][0] == pytest.approx(2 * (own[1][0] - own[0][0]), abs=0.1)
    assert own[1][1] > own[0][1] and popular[1][1] > popular[0][1]


def test_a_sweep_over_days_is_one_line(cli):
    write_log(cli, 6)
    cli("-m", *LOG, "case.until=2024-03-07,2024-03-05")
    rows = cli("history", "--runs").json["rows"]
    assert [row["data_date"] for row in rows] == ["2024-03-04", "2024-03-06"]
    assert rows[0]["name"] == rows[1]["name"] and rows[0]["references"]["popular"]["ndcg@10"] > 0


def test_files_that_are_named_by_their_day_are_one_line(cli):
    for name, day in {"chat-2024-03-05": 5, "chat-2024-03-04": 4, "mail-2024-03-06": 6}.items():
        write_log(cli, day)
        (cli.home / "log.csv").rename(f"{name}.csv")
        cli(LOG[0], f"case.path={name}.csv", *LOG[2:])
    rows = cli("history", "--runs").json["rows"]
    assert [(row["name"].split("/")[0], row["data_date"][-1]) for row in rows] == [
        ("chat-*", "4"),
        ("chat-*", "5"),
        ("mail-2024-03-06", "6"),
    ]


SPAN = {"traceId": "t", "spanId": "s", "startTimeUnixNano": "1709640000000000000"}
SPAN["attributes"] = [
    {"key": f"{k}.value", "value": {"stringValue": k}} for k in ("input", "output")
]
TRACE = {"question": "Why?", "answer": "So."}


@pytest.mark.parametrize(
    ("case", "record", "expected"),
    [
        ("traces", TRACE | {"timestamp": "2024-03-04T23:00:00-05:00"}, "2024-03-05"),
        ("traces", TRACE | {"metadata": {"createdAt": 1709640000000}}, "2024-03-05"),
        ("traces", TRACE | {"time": 1.5, "date": "soon"}, None),
        ("traces", {"resourceSpans": [{"scopeSpans": [{"spans": [SPAN]}]}]}, "2024-03-05"),
        (
            "traces",
            {
                "inputs": {"question": "Why?"},
                "outputs": {"answer": "So."},
                "start_time": "2024-03-05",
            },
            "2024-03-05",
        ),
        (
            "impressions",
            {"item": "a", "click": 1, "pos": 1, "time": "2024-03-05 10:00"},
            "2024-03-05",
        ),
        ("impressions", {"item": "a", "click": 1, "pos": 1, "time": "soon"}, None),
    ],
)
def test_traces_and_impressions_have_their_datas_date(cli, case, record, expected):
    records = [record, *[record | {"item": "b", "click": 0}] * (case == "impressions")]
    cli.write("day.jsonl", "\n".join(map(json.dumps, records)))
    result = cli(f"case={case}", "case.path=day.jsonl")
    cli("accept")
    commit(cli.home)
    for source in ([], ["--runs"]):
        assert cli("history", *source).json["rows"][0]["data_date"] == expected
    assert "2024-03-05" not in result.read("report.json")
