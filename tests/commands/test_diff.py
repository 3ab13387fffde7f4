import pytest

from tests.support import commit_all, git, one_hit_job, write_ranks


@pytest.fixture
def repository(cli):
    cli.write("conf/strategy/tuned.yaml", "defaults: [current]\nweights: {era: 0.1}")
    cli.write(
        "experiments/main.yaml",
        """
        defaults: [override /strategy: tuned]
        strategy: {weights: {genre: "${strategy.weights.era}"}}
        hydra: {sweeper: {params: {case: "dense,sparse"}}}
        """,
    )
    commit_all(cli.home)
    return cli


def edit(cli, name, old, new):
    cli.write(name, (cli.home / name).read_text().replace(old, new))


def test_a_change_shows_through_defaults_and_interpolation(repository):
    edit(repository, "conf/strategy/tuned.yaml", "0.1", "0.2")
    (experiment,) = repository("diff", "HEAD").json["experiments"]
    assert [job["baseline"] for job in experiment["changed"]] == ["comparable"] * 2
    assert experiment["changed"][0]["changes"] == [
        {"key": f"strategy.weights.{name}", "before": 0.1, "after": 0.2}
        for name in ("era", "genre")
    ]
    assert (
        "| strategy.weights.era | 0.1 | 0.2 |"
        in repository("diff", "HEAD", "--format", "markdown").out
    )
    assert "stays comparable" in repository("diff", "HEAD", "output.format=table").out
    assert not (repository.home / "outputs").exists()


def test_jobs_and_experiments_that_come_and_go(repository):
    edit(repository, "experiments/main.yaml", "sparse", "narrow_era")
    repository.write("experiments/new.yaml", "seed: 1")
    commit_all(repository.home)
    main, new = repository("diff", "HEAD~1", "HEAD").json["experiments"]
    assert (main["added"], main["removed"], main["changed"]) == (
        ["main/narrow_era/full+tuned/seed-7"],
        ["main/sparse/full+tuned/seed-7"],
        [],
    )
    assert new["added"] == ["new/dense/full+current/seed-1"]
    (narrowed,) = repository("diff", "HEAD~1", "experiment=main", "case=dense").json["experiments"]
    assert not narrowed["added"] and not narrowed["changed"]


@pytest.mark.parametrize(
    ("line", "effect", "gate"),
    [
        ("case: {limit: 3}", "incomparable", "unchanged"),
        ("measures: [fill]", "incomparable", "incomparable"),
        ("seed: 8", "new-name", "no-baseline"),
        ("strategy: {weights: {era: 0.051}}", "comparable", "ok"),
    ],
)
def test_what_it_says_of_the_baseline_is_what_the_gate_then_finds(cli, line, effect, gate):
    cli.write("experiments/one.yaml", "# Nothing yet.")
    cli("experiment=one")
    cli("accept")
    commit_all(cli.home)
    cli.write("experiments/one.yaml", line)
    assert cli("diff", "HEAD").json["experiments"][0]["changed"][0]["baseline"] == effect
    assert cli("experiment=one", "drift=gate", code=None).verdict["status"] == gate


def test_a_changed_data_file_is_noticed_from_a_subfolder(cli, monkeypatch):
    cli.write("eval/experiments/one.yaml", "case: qrels\ncase.path: q.txt\nretriever.path: r.txt")
    cli.write("eval/q.txt", "q 0 a 1")
    commit_all(cli.home)
    cli.write("eval/q.txt", "q 0 b 1")
    monkeypatch.chdir("eval")
    (job,) = cli("diff", "HEAD").json["experiments"][0]["changed"]
    assert (job["files"], job["baseline"]) == (["case.path"], "depends")


def test_it_runs_nothing_that_a_config_names_and_reads_no_secret(repository, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-secret")
    repository.write("trap.py", "open('ran', 'w')")
    repository.write("experiments/trap.yaml", "strategy: python\nstrategy.target: 'trap:select'")
    commit_all(repository.home)
    repository.write(
        "experiments/trap.yaml",
        """
        strategy: python
        strategy.target: trap:other
        strategy.params: {key: "${oc.env:TOKEN}", _target_: trap.select}
        measures: ["trap:measure"]
        case.limit: ${oc.env:TOKEN}
        """,
    )
    printed = repository("diff", "HEAD").out
    assert "trap:other" in printed and "hunter2" not in printed
    assert not (repository.home / "ran").exists()


def test_an_invalid_experiment_is_exit_2_now_and_only_a_remark_once_fixed(repository):
    repository.write("experiments/main.yaml", "sede: 1")
    assert "did you mean seed?" in repository("diff", "HEAD", code=2).err
    commit_all(repository.home)
    git(repository.home, "checkout", "HEAD~1", "--", "experiments")
    assert "sede" in repository("diff", "HEAD").json["experiments"][0]["errors"]["before"]


def test_an_unknown_revision_and_no_repository_are_explained(cli):
    assert "not in a git repository" in cli("diff", "main", code=2).err
    cli.write("README", "x")
    commit_all(cli.home)
    assert "neither a git revision" in cli("diff", "nothing", code=2).err


def test_two_run_folders_give_the_gates_comparison(cli):
    job = one_hit_job(cli, [1] * 30)
    before = cli(*job).folder
    write_ranks(cli, "worse.txt", [1] * 10 + [2] * 20)
    after = cli(*job, "retriever.path=worse.txt")
    verdict = cli("diff", before, after.folder).json
    assert (verdict["status"], verdict["comparison"]) == ("regressed", after.verdict["comparison"])
    assert "worse.txt" in cli("diff", before, after.folder, "--format=markdown").out
    assert cli("diff", after.folder, before).json["status"] == "improved"


def test_two_sweeps_are_compared_job_by_job(cli):
    cli("-m", "case=dense,sparse", "output.dir=a")
    cli("-m", "case=dense,narrow_era", "strategy.weights.sonic=0", "output.dir=b")
    diff = cli("diff", "a", "b").json
    assert [job["verdict"]["status"] for job in diff["jobs"]] == ["regressed"]
    assert (len(diff["added"]), len(diff["removed"])) == (1, 1)


def test_a_regression_that_a_change_accepts_for_itself_is_shown(cli):
    job = [*one_hit_job(cli, [1, 1]), "drift=none"]
    cli(*job)
    cli("accept")
    commit_all(cli.home)
    write_ranks(cli, "run.txt", [2, 2])
    cli(*job)
    assert "mrr: 1.0000 -> 0.5000" in cli("accept", "--reason", "It is cheaper").out
    assert "| replaced | mrr | 1.0000 | 0.5000 |" in cli("diff", "HEAD", "--format=markdown").out
    git(cli.home, "rm", "-rf", "experiments")
    commit_all(cli.home)
    assert [entry["status"] for entry in cli("diff", "HEAD~1", "HEAD").json["baselines"]] == [
        "removed"
    ]
