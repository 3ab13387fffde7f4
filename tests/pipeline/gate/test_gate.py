import json

import pytest

from tests.support import ROOT, accepted, one_hit_job, write_ranks


def test_local_drift_creates_a_baseline_then_reports_without_failing(cli):
    statuses = [cli(*extra).verdict["status"] for extra in ([], [], ["strategy.weights.sonic=0"])]
    assert statuses == ["baseline-created", "unchanged", "regressed"]
    assert cli("case.limit=3").verdict["status"] == "incomparable"
    assert cli().verdict["status"] == "unchanged"
    assert cli("drift=none").verdict["status"] == "not-checked"
    cli("strategy.weights.sonic=0")
    cli("accept", "--local")
    assert cli().verdict["status"] == "improved"
    assert not (cli.home / "experiments").exists()


def test_a_red_gate_names_the_setting_and_goes_green_after_accept(cli):
    gate = accepted(cli, "case=dense")
    assert (cli.home / "experiments/baselines/dense/full+current/seed-7.json").exists()
    red = cli(*gate, "strategy.weights.sonic=0", code=1)
    assert red.verdict["config_diff"] == [
        {"key": "strategy.weights.sonic", "before": None, "after": 0}
    ]
    assert "noise" not in " ".join(red.verdict["reasons"]) + red.err
    assert red.verdict["comparison"]["measures"]["oracle_overlap"]["p"] is None
    cli("accept", red.folder, "--reason", "Sound matters less here")
    assert cli(*gate, "strategy.weights.sonic=0").verdict["status"] == "unchanged"


def test_a_slice_that_halves_fails_the_gate_although_the_mean_is_flat(cli):
    job = one_hit_job(cli, [1] * 30 + [2] * 270)
    gate = accepted(cli, *job)
    write_ranks(cli, "run.txt", [3] * 30 + [1] * 40 + [2] * 230)
    assert "No slices were checked" in " ".join(cli(*gate).verdict["notes"])
    rows = [f"q{q},{'cold' if q < 30 else 'warm'},{'few' if q < 5 else 'many'}" for q in range(300)]
    cli.write("slices.csv", "\n".join(["query,history,size", *rows]))
    verdict = cli(*gate, "case.slices=slices.csv", code=1).verdict
    comparison = verdict["comparison"]
    assert comparison["measures"]["mrr"]["difference"] == pytest.approx(0)
    assert {e["slice"] for e in comparison["slices"] if e["status"] == "regressed"} == {
        "history=cold"
    }
    assert "size=few" not in {entry["slice"] for entry in comparison["slices"]}
    # All cold queries fell alike, so mrr and ndcg@10 are one test there, and likewise on warm.
    assert comparison["tests"] == 2 * 4 - 2
    assert [comparison["measures"]["mrr"][key] for key in ("wins", "ties", "losses")] == [
        40,
        230,
        30,
    ]
    assert comparison["churn"]["lists_changed"] == pytest.approx(70 / 300)
    assert comparison["worst_queries"][0]["query"] == "q0"


def test_a_significant_drop_below_the_minimum_effect_passes(cli):
    gate = accepted(cli, *one_hit_job(cli, [1] * 80 + [8] * 20))
    write_ranks(cli, "run.txt", [1] * 80 + [9] * 20)
    verdict = cli(*gate).verdict
    assert verdict["status"] == "ok" and verdict["comparison"]["measures"]["mrr"]["p"] < 0.001
    assert cli(*gate, "drift.min_effect=0.001", code=1).verdict["status"] == "regressed"
    assert cli(*gate, "drift.tolerances={RR:0.001}", code=1).verdict["status"] == "regressed"
    assert cli(*gate, "drift.exact=true", code=1).verdict["status"] == "changed"


def test_descriptive_measures_are_gated_only_on_request(cli):
    gate = [*accepted(cli, "drift.name=pinned"), "retriever=bounded"]
    assert cli(*gate).verdict["config_diff"][0] == {
        "key": "retriever",
        "before": "full",
        "after": "bounded",
    }
    assert "candidates" in cli(*gate, "drift.measures=[candidates]", code=1).err


def test_a_new_measure_is_only_new(cli):
    gate = accepted(cli, *one_hit_job(cli, [1, 2]))
    verdict = cli(*gate, "measures=[mrr,ndcg@10,map]", "drift.exact=true").verdict
    assert (verdict["status"], verdict["comparison"]["measures"]["map"]["status"]) == (
        "unchanged",
        "new",
    )


def test_changed_results_under_the_same_settings_point_at_code_and_versions(cli):
    cli.write("mine.py", "def retrieve(query, depth):\n    return open('order').read().split()")
    cli.write("order", "hit miss")
    job = [*one_hit_job(cli, [1])[:2], "retriever=python", "retriever.target=mine:retrieve"]
    gate = accepted(cli, *job)
    path = next((cli.home / "experiments").rglob("*.json"))
    path.write_text(path.read_text().replace('"numpy": "', '"numpy": "0.'))
    cli.write("order", "miss hit")
    notes = " ".join(cli(*gate, code=1).verdict["notes"])
    assert "Changed files: order." in notes and "numpy 0." in notes


def test_the_committed_fixture_baselines_hold_exactly_and_show_the_known_losses(cli):
    jobs = cli("experiment=fixtures", "drift=gate", f"drift.dir={ROOT}/experiments/baselines").json[
        "jobs"
    ]
    assert [job["verdict"]["status"] for job in jobs] == ["unchanged"] * 18
    lossy = [j["name"] for j in jobs if j["report"]["system"]["measures"]["oracle_overlap"] == 0]
    assert lossy == [
        f"fixtures/{case}/bounded+current/seed-7" for case in ("large_seed_set", "perfect_style")
    ]


def test_redaction_keeps_ids_out_of_what_is_committed_or_posted(cli, monkeypatch):
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", "one key")
    cli.write("qrels.txt", "alice 0 private-a 1")
    cli.write("run.txt", "alice Q0 private-a 1 2 s")
    gate = accepted(
        cli, "case=qrels", "case.path=qrels.txt", "retriever.path=run.txt", "output.redact=true"
    )
    cli.write(
        "run.txt", "alice Q0 private-b 1 3 s\nalice Q0 private-b 2 2 s\nalice Q0 private-a 3 1 s"
    )
    result = cli(*gate, code=1)
    baseline = next((cli.home / "experiments").rglob("*.json")).read_text()
    for text in (baseline, result.read("summary.md"), result.read("junit.xml")):
        assert "alice" not in text and "private-" not in text
    assert json.loads(baseline)["queries"][0][0] in result.read("summary.md")
    assert result.verdict["comparison"]["churn"]["items_replaced"] == pytest.approx(1 / 3)
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", "another key")
    verdict = cli(*gate, code=1).verdict
    assert (verdict["status"], verdict["comparison"]["churn"]) == ("regressed", None)


class TestCheckingNothingIsNeverGreen:
    def test_no_baseline(self, cli):
        cli()
        result = cli("drift=gate", code=1)
        assert result.verdict["status"] == "no-baseline"
        assert f"recoeval accept {result.folder.relative_to(cli.home)}" in result.err
        assert not (cli.home / "experiments").exists()

    def test_edited_judgments(self, cli):
        gate = accepted(cli, *one_hit_job(cli, [1, 2]))
        cli.write("qrels.txt", "q0 0 hit 1\nq1 0 miss1 1")
        verdict = cli(*gate, code=1).verdict
        assert (verdict["status"], verdict["reason_codes"]) == ("incomparable", ["queries-lost"])
        cli("accept")
        cli(*gate)

    def test_a_measure_that_became_null(self, cli):
        assert "oracle_overlap became null" in cli(*accepted(cli), "references=[]", code=1).err

    @pytest.mark.parametrize(
        ("change", "reason"),
        [
            ("dialect=lenskit", "defined differently"),
            ("measures=[mrr]", "ndcg@10 was gated in the baseline"),
            ("drift.measures=[]", "nothing was checked"),
            ("provider=dry", "dry run"),
        ],
    )
    def test_a_comparison_that_was_dodged(self, cli, change, reason):
        assert reason in cli(*accepted(cli, *one_hit_job(cli, [1, 2])), change, code=1).err

    def test_only_measures_that_are_null_on_both_sides(self, cli):
        gate = accepted(cli, "case=empty_window", "measures=[oracle_overlap]")
        assert "nothing was checked" in cli(*gate, code=1).err

    def test_all_jobs_skipped(self, cli):
        jobs = cli("-m", "case=dense,sparse", "measures=[mrr]", code=2).json["jobs"]
        assert [job["outcome"] for job in jobs] == ["skipped", "skipped"]

    def test_an_empty_glob(self, cli):
        assert "matches nothing" in cli("-m", "case=glob(zz*)", "drift=gate", code=2).err

    def test_a_skipped_job_that_has_a_baseline(self, cli):
        gate = accepted(cli, "-m", "case=dense,sparse", "measures=[fill,unique_artists]")
        cli.write(
            "conf/case/sparse.yaml",
            "defaults: [qrels]\npath: q.txt\nname: sparse\n"
            "default: {retriever: full, strategy: current}",
        )
        cli.write("q.txt", "q 0 a 1")
        assert [job["outcome"] for job in cli(*gate, code=1).json["jobs"]] == ["ok", "skipped"]

    def test_an_unclaimed_baseline(self, cli):
        cli.write("experiments/mine.yaml", "hydra: {sweeper: {params: {case: 'dense,sparse'}}}")
        gate = accepted(cli, "experiment=mine")
        cli(*gate, "case=dense")
        cli.write("experiments/mine.yaml", "case: dense")
        assert "mine/sparse/full+current/seed-7.json" in cli(*gate, code=1).err


def test_loosened_limits_and_a_small_slice_that_lost_are_named(cli):
    gate = accepted(cli, *one_hit_job(cli, [1] * 40))
    write_ranks(cli, "run.txt", [4] * 6 + [1] * 34)
    cli.write("slices.csv", "query,country\n" + "".join(f"q{q},NO\n" for q in range(6)))
    comment = cli(
        *gate, "case.slices=slices.csv", "drift.tolerance=0.5", "drift.min_effect=0.9"
    ).read("summary.md")
    assert "drift.tolerance=0.5, drift.min_effect=0.9" in comment
    assert "country=NO (6 queries) from 1.0000 to 0.2500" in comment
    assert "less than 1" in cli(*gate, "drift.min_effect=2", code=2).err


def test_the_queries_that_lost_most_are_those_of_the_measure_that_fell(cli):
    job = [*one_hit_job(cli, [1] + [2] * 40), "measures=[success@1,success@3]"]
    gate = accepted(cli, *job)
    write_ranks(cli, "run.txt", [2] + [1] * 10 + [5] * 30)
    worst = cli(*gate, code=1).verdict["comparison"]["worst_queries"]
    assert {entry["measure"] for entry in worst} == {"success@3"}
