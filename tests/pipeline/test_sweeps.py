import json
import signal
import time

import pytest

from tests.support import one_hit_job, write_ranks


def outcomes(result):
    return [job["outcome"] for job in result.json["jobs"]]


def test_a_sweep_follows_hydras_grammar_and_equals_its_single_jobs(cli):
    result = cli("-m", "case=glob(populate*)", "seed=range(1,3)")
    jobs = result.json["jobs"]
    assert [job["overrides"] for job in jobs] == [
        [f"case=populate_{mode}", f"seed={seed}"]
        for mode in ("average", "frequency")
        for seed in (1, 2)
    ]
    assert "[4/4]" in result.err
    stored = (result.folder / jobs[3]["folder"] / "report.json").read_text()
    assert stored == cli("case=populate_frequency", "seed=2").read("report.json")


def test_an_experiment_carries_its_sweep_and_the_command_line_narrows_it(cli):
    cli.write(
        "experiments/mine.yaml",
        """
        hydra: {sweeper: {params: {seed: "1,2"}}}
        jobs:
          - {case: dense}
          - {case: sparse, retriever: bounded, case.limit: 3}
        """,
    )
    assert len(cli("experiment=mine").json["jobs"]) == 4
    names = [job["name"] for job in cli("experiment=mine", "seed=5").json["jobs"]]
    assert names == ["mine/dense/full+current/seed-5", "mine/sparse/bounded+current/seed-5"]
    assert len(cli("-m", "hydra.sweeper.params.seed=1,2,3").json["jobs"]) == 3


def test_duplicates_run_once_and_a_key_applies_to_the_options_that_have_it(cli):
    printed = cli("-m", "strategy=current,exhaustive_oracle", "strategy.weights.era=0,1").json
    assert (len(printed["jobs"]), printed["duplicates"]) == (3, 1)


def test_a_misfit_is_skipped_with_its_reason_and_is_exit_2_alone(cli):
    result = cli("-m", "strategy=current,as_is")
    assert outcomes(result) == ["ok", "skipped"]
    assert "needs a ranked list" in result.json["jobs"][1]["reason"]
    cli("strategy=as_is", code=2)


def test_nothing_runs_while_any_job_is_invalid(cli):
    cli("-m", "case.limit=5,0", code=2)
    cli("-m", *one_hit_job(cli, [1]), "retriever.path=run.txt,absent.txt", code=2)
    assert not (cli.home / "outputs").exists()


def test_every_job_runs_and_the_worst_code_is_returned(cli):
    job = one_hit_job(cli, [1])
    cli.write("twice.txt", "q0 Q0 hit 1 2 s\nq0 Q0 hit 2 1 s")
    cli.write("other.txt", "unknown Q0 hit 1 2 s")
    assert outcomes(cli("-m", *job, "retriever.path=twice.txt,run.txt", code=1)) == ["failed", "ok"]
    result = cli("-m", *job, "retriever.path=other.txt,twice.txt,run.txt", code=2)
    assert outcomes(result) == ["failed", "failed", "ok"]


def test_jobs_of_a_parameter_sweep_share_a_baseline_that_none_creates(cli):
    sweep = ["-m", "strategy.weights.sonic=0,0.3"]
    result = cli(*sweep)
    assert [job["verdict"]["status"] for job in result.json["jobs"]] == ["not-checked"] * 2
    assert "one job's folder" in cli("accept", code=2).err
    cli("accept", result.folder / result.json["jobs"][1]["folder"])
    jobs = cli(*sweep, "drift=gate", code=1).json["jobs"]
    assert [job["verdict"]["status"] for job in jobs] == ["regressed", "unchanged"]


def test_systems_on_the_same_inputs_are_ranked_with_paired_tests(cli):
    job = one_hit_job(cli, [2] * 30)
    write_ranks(cli, "best.txt", [1] * 30)
    write_ranks(cli, "close.txt", [1] * 29 + [2])
    (board,) = cli("-m", *job, "retriever.path=run.txt,best.txt,close.txt").json["leaderboards"]
    best, close, worst = board["rows"]
    assert [row["job"].rpartition("=")[2] for row in board["rows"]] == [
        "best.txt",
        "close.txt",
        "run.txt",
    ]
    assert (best["value"], worst["difference"], worst["losses"]) == (1, -0.5, 30)
    assert worst["p"] < 0.001 and close["p"] > 0.05


def test_seeds_give_a_mean_and_a_spread(cli):
    printed = cli("-m", "seed=1,2").json
    low, high = sorted(job["report"]["system"]["measures"]["mean_score"] for job in printed["jobs"])
    spread = printed["over_seeds"][0]["measures"]["mean_score"]
    assert (spread["mean"], spread["sd"]) == pytest.approx(
        ((low + high) / 2, (high - low) / 2**0.5)
    )
    assert not printed["leaderboards"]


def test_a_sweep_loads_its_data_once(cli, monkeypatch):
    from recoeval.cases import qrels

    loads, load = [], qrels.case_from
    monkeypatch.setattr(qrels, "case_from", lambda *given: loads.append(given) or load(*given))
    cli("-m", *one_hit_job(cli, [1, 2]), "seed=1,2", "case.limit=10,20")
    assert len(loads) == 1


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_keeps_its_finished_jobs_and_resumes(cli, stop):
    cli.write(
        "mine.py",
        """
        import os, time
        def select(query, candidates):
            with open("calls", "a") as calls:
                calls.write("x")
            while os.path.getsize("calls") == 3:
                time.sleep(0.05)
            return [2, 3]
        """,
    )
    sweep = [
        "-m",
        "seed=1,2,3,4",
        "strategy=python",
        "strategy.target=mine:select",
        "output.dir=run",
    ]
    calls = cli.write("calls", "")
    with cli.start(*sweep) as child:
        while calls.read_text() != "xxx" and child.poll() is None:
            time.sleep(0.05)
        child.send_signal(stop)
        out, err = child.communicate(timeout=60)
    if stop == signal.SIGINT:
        assert child.returncode == 3 and "output.resume=true" in err
        assert [job["outcome"] for job in json.loads(out)["jobs"]] == ["ok"] * 2 + [
            "incomplete"
        ] * 2
    cli("accept", "run", code=2)
    assert outcomes(cli(*sweep, "output.resume=true")) == ["ok"] * 4
    assert calls.read_text() == "x" * 5


def test_resume_runs_a_job_again_when_its_files_changed(cli):
    sweep = ["-m", *one_hit_job(cli, [1]), "output.dir=run", "output.resume=true"]
    cli(*sweep)
    write_ranks(cli, "run.txt", [2])
    assert cli(*sweep).json["jobs"][0]["report"]["system"]["measures"]["mrr"] == 0.5


def test_a_glob_leaves_out_the_options_that_lack_a_required_key(cli):
    result = cli("-m", "retriever=glob(f*)")
    assert [job["name"] for job in result.json["jobs"]] == ["dense/full+current/seed-7"]
    assert "retriever=file is left out of the glob: it needs retriever.path" in result.err
    assert "retriever.path is required" in cli("-m", "retriever=glob(fi*)", code=2).err
