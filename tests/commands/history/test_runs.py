from tests.support import one_hit_job


def test_runs_and_sweeps_are_rows_in_the_order_in_which_they_finished(cli):
    cli(*one_hit_job(cli, [1, 1]), "output.dir=outputs/z")
    job = one_hit_job(cli, [2, 2])
    cli(*job, "retriever.order=rank", "output.dir=outputs/a")
    cli("-m", *job, "measures=[mrr]", "case.limit=1,3")
    rows = cli("history", "--runs").json["rows"]
    assert [row["measures"]["mrr"] for row in rows] == [1, 0.5, 0, 0.5]
    assert [change["key"] for change in rows[1]["changes"]] == ["retriever.order"]
    assert [row["name"].partition(" ")[2] for row in rows] == [
        "",
        "",
        "case.limit=1",
        "case.limit=3",
    ]
    assert rows[0]["path"] == "outputs/z" and rows[0]["intervals"]["mrr"] == [1, 1]
    assert len(cli("history", "--runs", "output.dir=outputs/a").json["rows"]) == 1


def test_what_could_not_be_read_is_named(cli):
    job = one_hit_job(cli, [1, 2])
    for name in ("good", "edited", "cut", "failed"):
        cli(*job, f"output.dir=outputs/{name}")
    cli.write("outputs/edited/queries.jsonl", "{}")
    (cli.home / "outputs/cut/report.json").unlink()
    cli(*job, "retriever.path=absent.txt", "output.dir=outputs/failed", code=2)
    found = cli("history", "--runs")
    assert [row["path"] for row in found.json["rows"]] == ["outputs/good"]
    assert all(f"Left out outputs/{name}:" in found.err for name in ("edited", "cut", "failed"))


def test_a_redacted_runs_changes_have_no_ids(cli):
    for seed in ("1", "7"):
        cli("case=dense", "output.redact=true", f"case.seed_items=['{seed}']")
    (change,) = cli("history", "--runs").json["rows"][1]["changes"]
    assert change["key"] == "case.seed_items"
    assert sorted(change["before"] + change["after"]) == ["hidden-1", "hidden-2"]
