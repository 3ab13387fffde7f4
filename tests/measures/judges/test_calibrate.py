import json
import random

import pytest

from tests.browser import serious_faults
from tests.measures.judges.judging import read_sheet, save_sheet, verdicts
from tests.support import ROOT

TRUE, FALSE = "The ferry sails to Oban.", "=It flies to Paris; für 5 €."
PROXY = ("judge=proxy", "measures=[faithfulness]")


def table(cli, name, labels, header="query,faithfulness"):
    return cli.write(name, "\n".join([header, *(f"q{at},{x}" for at, x in labels)]))


@pytest.mark.parametrize("faithful", [0, 25])
def test_the_always_yes_judge_is_no_better_than_chance(cli, server, answered, faithful):
    server.chat = verdicts(lambda text: True)
    # Agreeing on the missing answers, which score 0 by rule, is no merit.
    job = answered([TRUE] * faithful + [FALSE] * (50 - faithful) + [""] * 30)
    table(cli, "people.csv", [(at, int(at < faithful)) for at in range(80)])
    job += ["judge=llm", "measures=[faithfulness]", *server.live(max_calls=50)]
    run = cli(*job, "judge.labels=people.csv")
    found = cli("calibrate", "people.csv", run.folder).json
    assert "no better than chance" in found["summary"] and found["leans"] == "lenient"
    estimate = found["estimate"]
    assert estimate["judge"] == run.measures["faithfulness"] == 50 / 80
    assert estimate["corrected"] == faithful / 80 < estimate["interval"][1]
    assert run.json["calibration"]["faithfulness"] == {k: found[k] for k in found if k != "format"}
    assert "faithfulness (no better than chance)" in run.read("summary.md")
    assert "do not say which answers" in run.read("summary.md")
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    pytest.importorskip("jsonschema").validate(run.json, schema)


@pytest.mark.slow
def test_a_sample_corrects_a_lenient_judge_and_a_picked_one_is_doubted(cli, public_data):
    data = public_data("llmjudge")
    lines, judge = (data / "human.txt").read_text().splitlines(), data / "TREMA-4prompts.txt"
    samples = {"drawn": random.Random(1).sample(lines, 200), "first": lines[:200]}
    samples["relevant"] = [line for line in lines if line[-1] == "3"]
    found = {
        name: cli("calibrate", cli.write(name, "\n".join(own)), judge, "--relevant-from", 2).json
        for name, own in samples.items()
    }
    estimate = found["drawn"]["estimate"]
    assert round(estimate["judge"], 4) == 0.5980 and found["drawn"]["leans"] == "lenient"
    assert estimate["interval"][0] < 0.2679 < estimate["interval"][1]
    assert [own["estimate"]["looks_random"] for own in found.values()] == [True, False, False]
    worst = found["drawn"]["disagreements"][0]
    assert abs(worst["human"] - worst["judge"]) == 3
    page = cli("calibrate", "first", judge, "--format", "markdown").out
    assert "do not look like a random sample" in page


def labelled_sheet(cli, name="sheet.csv"):
    cli("export", "--format", "labels", "--sample", 30, "--to", name)
    rows = read_sheet(cli.home / name)
    return [row | {"faithfulness": "yes" if "Oban" in row["answer"] else "N"} for row in rows]


def test_a_sheet_is_blind_and_reads_back_as_a_spreadsheet_saves_it(cli, answered):
    run = cli(*answered([TRUE, FALSE] * 30, [f"{at:03d}" for at in range(60)]), *PROXY)
    rows = labelled_sheet(cli)
    blank = read_sheet(cli.home / "sheet.csv")
    assert len(blank) == 30 and {row["faithfulness"] for row in blank} == {""}
    assert {row["answer"] for row in blank} == {TRUE, f"'{FALSE}"}
    assert "[ferry] The ferry sails" in blank[0]["contexts"]
    assert "no label" in cli("calibrate", "sheet.csv", run.folder, code=2).err
    rows = [row | {"query": int(row["query"])} for row in rows]
    rows[-1]["faithfulness"] = ""
    save_sheet(cli.home / "sheet.csv", rows, "cp1252", delimiter=";")
    found = cli("calibrate", "sheet.csv", run.folder).json
    assert (found["labelled"], found["kappa"], found["better_than_chance"]) == (29, 1, True)
    again = cli("export", "--format", "labels", "--to", "sheet.csv", code=2)
    assert "already holds labels" in again.err


def test_a_workbook_holds_no_formula_and_reads_back(cli, answered):
    openpyxl = pytest.importorskip("openpyxl")
    run = cli(*answered([TRUE, FALSE] * 10), *PROXY)
    cli("export", "--format", "labels", "--to", "sheet.xlsx")
    book = openpyxl.load_workbook(cli.home / "sheet.xlsx")
    for row in list(book.active.rows)[1:]:
        assert row[2].data_type == "s"
        row[5].value = row[2].value == TRUE
    book.save(cli.home / "sheet.xlsx")
    assert cli("calibrate", "sheet.xlsx", run.folder).json["agreement"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["label_id", "answer"])
def test_a_label_holds_only_for_its_answer(cli, answered, kept):
    plain = cli(*answered([TRUE, FALSE] * 15), *PROXY)
    rows = [{k: row[k] for k in ("query", "faithfulness", kept)} for row in labelled_sheet(cli)]
    save_sheet(cli.home / "people.csv", rows)
    job = [*PROXY, "judge.labels=people.csv", "output.dir=kept", "output.resume=true"]
    run = cli(*answered([TRUE, FALSE] * 15), *job)
    assert run.json["fingerprints"] == plain.json["fingerprints"]
    assert run.json["definitions"]["faithfulness"]["checked_against_people"]
    assert "kept" in cli(*answered([TRUE, FALSE] * 15), *job).verdict["note_codes"]
    found = cli(*answered([TRUE] * 30), *job).json["calibration"]["faithfulness"]
    assert (found["labelled"], found["stale"]) == (15, 15)
    run = cli(*answered(["Elsewhere."] * 30), *job)
    assert "calibration" not in run.json and "not been checked" in run.read("summary.md")


def test_two_tables_and_their_faults(cli):
    table(cli, "judge.csv", [(at, at / 20) for at in range(20)], "qid,Faithfulness")
    table(cli, "stars.csv", [(at, 1 + at // 4) for at in range(20)])
    assert "--relevant-from" in cli("calibrate", "stars.csv", "judge.csv", code=2).err
    found = cli("calibrate", "stars.csv", "judge.csv", "--relevant-from", 4).json
    assert (found["auc"], found["sensitivity"], found["specificity"]) == pytest.approx(
        (1, 1, 5 / 6)
    )
    assert found["confusion"] == {"0": {"0": 10, "1": 2}, "1": {"0": 0, "1": 8}}
    table(cli, "typo.csv", [(0, 1), (1, "maybe")])
    assert "line 3" in cli("calibrate", "typo.csv", "judge.csv", code=2).err
    table(cli, "others.csv", [(50, 1), (51, 0)])
    assert "'q50'" in cli("calibrate", "others.csv", "judge.csv", code=2).err


def test_peoples_own_table_may_hold_the_texts_that_they_read(cli, answered):
    run = cli(*answered([TRUE, FALSE] * 3), *PROXY)
    rows = [f"q{at},Ferry q{at} goes?,It sails.,{1 - at % 2}" for at in range(6)]
    cli.write("people.csv", "\n".join(["id,query,passage,Faithfulness (0/1)", *rows]))
    found = cli("calibrate", "people.csv", run.folder).json
    assert (found["labelled"], found["agreement"]) == (6, 1)


def test_unusable_labels_stop_a_job_before_it_pays(cli, server, answered):
    table(cli, "people.csv", [(0, "maybe")])
    job = [*answered([TRUE]), "judge=llm", "judge.labels=people.csv", *server.live(max_calls=9)]
    assert "people.csv, line 2" in cli(*job, code=2).err and server.calls == 0


@pytest.mark.parametrize(
    ("labels", "why"),
    [
        ([1, 1, 0, 0] * 10, "no better than chance (AUC 0.50"),
        ([0, 1] * 20, "worse than chance"),
        ([1, 0] * 3, "too few to tell"),
        ([1] * 40, "too few to tell"),
    ],
)
def test_a_judge_that_cannot_be_trusted_leads_every_view(cli, answered, labels, why):
    job = [*answered([TRUE, FALSE] * 20), *PROXY]
    cli(*job)
    run, said = cli(*job), "The judge of faithfulness (proxy) cannot be trusted."
    assert '<header class="verdict-good"' in run.read("summary.html")
    report = run.read("report.json")
    table(cli, "people.csv", enumerate(labels))
    found = cli("calibrate", "people.csv", run.folder, "--to", "judge.html")
    assert found.err.startswith(said) and why in found.err and not found.json["better_than_chance"]
    assert f'<header class="verdict-bad"><h1>{said}' in (cli.home / "judge.html").read_text()
    assert run.read("report.json") == report
    said = "The judge of faithfulness (proxy, no better than chance) cannot be trusted."
    for own in (run, cli(*job, "judge.labels=people.csv")):
        page = own.read("summary.html")
        assert f"<h1>{said}" in page and '"verdict-bad"' in page and "Nothing needs" not in page
        assert own.read("summary.md").startswith(f"## {said}")
        assert "not been checked" not in page and f'<skipped message="{said}' in own.read(
            "junit.xml"
        )
    table(cli, "people.csv", enumerate([1, 0] * 20))
    assert "no better than" not in cli("calibrate", "people.csv", run.folder).err
    assert '<header class="verdict-good"' in run.read("summary.html")


def test_one_label_or_scores_that_all_count_as_yes_earn_no_trust(cli, answered):
    table(cli, "one.csv", [(0, 1)])
    run = cli(*answered([TRUE, FALSE]), *PROXY, "judge.labels=one.csv")
    assert run.read("summary.md").startswith("## The judge cannot be trusted yet")
    assert "cannot be trusted yet" in cli("calibrate", "one.csv", run.folder, code=2).err
    table(cli, "people.csv", enumerate([1, 0] * 10))
    table(cli, "judge.csv", enumerate([0.9, 0.6] * 10))
    assert "every score counts as yes" in cli("calibrate", "people.csv", "judge.csv").err
    assert (
        "--format labels"
        in cli("calibrate", "people.csv", "judge.csv", "--to", "a.csv", code=2).err
    )
    cli.write("mine.html", "<p>Mine</p>")
    cli("calibrate", "people.csv", "judge.csv", "--to", "mine.html", code=2)


@pytest.mark.slow
def test_the_judges_page_has_the_figures_of_scikit_learn(cli, server, answered, page):
    metrics, draw = pytest.importorskip("sklearn.metrics"), random.Random(3)
    judge = [draw.random() < 0.6 for _ in range(60)]
    people = [said if draw.random() < 0.8 else not said for said in judge]
    server.chat = verdicts()
    job = answered([TRUE if said else FALSE for said in judge])
    run = cli(*job, "judge=llm", "measures=[faithfulness]", *server.live(max_calls=60))
    table(cli, "people.csv", enumerate(map(int, people)))
    cli("calibrate", "people.csv", run.folder, "--to", "judge.html")
    page.goto((cli.home / "judge.html").as_uri())
    figures, confusion = (
        [row.locator("td").all_text_contents() for row in own.locator("tbody tr").all()]
        for own in page.locator("table").all()
    )
    expected = {
        "agreement": metrics.accuracy_score(people, judge),
        "Cohen's kappa": metrics.cohen_kappa_score(people, judge),
        "sensitivity": metrics.recall_score(people, judge),
        "specificity": metrics.recall_score(people, judge, pos_label=False),
        "AUC": metrics.roc_auc_score(people, judge),
    }
    shown = {name: float(value) for name, value, _ in figures if name in expected}
    assert shown == pytest.approx(expected, abs=5e-5)
    counts = [list(map(int, row[1:])) for row in confusion]
    assert counts == metrics.confusion_matrix(people, judge).tolist()
    worst = page.locator("section", has_text="Worst disagreements")
    wrong = [f"q{at}" for at in range(60) if people[at] != judge[at]]
    named = [text.partition(":")[0] for text in worst.locator("h3").all_text_contents()]
    assert len(named) == min(10, len(wrong)) and set(named) <= set(wrong)
    assert worst.get_by_text("<b>Read</b>").count() == len(named)
    assert serious_faults(page) == []


@pytest.mark.parametrize("rows", ["q30,,,,,1,\r\nq31,,,,,no,\r\n", "q30,,,,,1\n\nq31,,,,,0"])
def test_rows_that_are_appended_to_a_sheet_are_read(cli, answered, rows):
    run = cli(*answered([TRUE, FALSE] * 16), *PROXY)
    cli("export", "--format", "labels", "--sample", 4, "--to", "sheet.csv")
    sheet = cli.home / "sheet.csv"
    sheet.write_bytes(sheet.read_bytes() + rows.encode())
    found = cli("calibrate", "sheet.csv", run.folder).json
    assert (found["labelled"], found["stale"], found["agreement"]) == (2, 0, 1)
    assert any("do not say which answers" in note for note in found["notes"])
    sheet.write_bytes(sheet.read_bytes() + b"\nq1,a,b,c,d,1,,one too many\n")
    assert "found 8" in cli("calibrate", "sheet.csv", run.folder, code=2).err


@pytest.mark.slow
def test_a_gain_is_not_green_under_a_judge_that_cannot_be_trusted(cli, answered, page):
    def is_green():
        page.goto((run.folder / "summary.html").as_uri())
        colour = page.locator(".badge.good").first.evaluate("e => getComputedStyle(e).color")
        red, green, blue = map(int, colour.strip("rgb()").split(","))
        return green > max(red, blue)

    cli(*answered([FALSE] * 40), *PROXY)
    run = cli(*answered([TRUE, FALSE] * 20), *PROXY)
    assert is_green()
    cli("calibrate", table(cli, "people.csv", enumerate([1, 1, 0, 0] * 10)), run.folder)
    assert not is_green()
