import re
import shlex

import pytest

from recoeval.pipeline.workspace import Workspace
from tests.commands.tune.support import JOB, PLUGIN, codes, set_up, stored
from tests.support import ROOT

SEARCH = ["tune", *JOB, "retriever.params.x=interval(0,3)", "tune.trials=16"]
GRID = ["tune", *JOB, "retriever.params.x=0.1,0.6"]
RESUME = ["output.dir=run", "output.resume=true"]
KEPT = "kept, and not run again"


@pytest.fixture
def calls(cli, monkeypatch):
    return set_up(cli, monkeypatch)


@pytest.mark.slow
def test_a_seed_gives_the_same_search_here_under_a_launcher_and_resumed(cli, calls, monkeypatch):
    plain = cli(*SEARCH).json
    assert cli(*SEARCH, "tune.seed=1", "tune.trials=2").json["trials"] != plain["trials"][:2]
    launched = cli.process(*SEARCH, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert launched.json == plain and "[I " not in launched.err and "Warning" not in launched.err
    measure, left = Workspace.measure, iter(range(13))

    def interrupted(workspace, job):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return measure(workspace, job)

    with monkeypatch.context() as patched:
        patched.setattr(Workspace, "measure", interrupted)
        assert "output.resume=true" in cli(*SEARCH, "output.dir=run", code=3).err
    resumed = cli(*SEARCH, *RESUME)
    assert resumed.json == plain and resumed.err.count(KEPT) == 12
    calls.write_text("")
    assert cli(*SEARCH, *RESUME).json == plain and not calls.read_text()


@pytest.mark.parametrize("changed", ["code", "data", "config"])
def test_a_resume_keeps_no_trial_from_before_a_change(cli, calls, changed):
    before = cli(*GRID, "output.dir=run").json
    if changed == "code":
        cli.write("mine.py", PLUGIN.replace("x - 0.7", "x - 0.125"))
    if changed == "data":
        cli.write("qrels.txt", "\n".join(f"q{query} 0 miss0 1" for query in range(60)))
    extra = ["case.limit=1"] * (changed == "config")
    resumed = cli(*GRID, *extra, *RESUME)
    assert KEPT not in resumed.err and "scored in this folder before" in resumed.err
    assert resumed.json == cli(*GRID, *extra).json != before


@pytest.mark.slow
def test_no_file_of_the_users_is_replaced_unasked(cli, calls):
    mine = cli.write("experiments/tuned.yaml", "seed: 1")
    assert "tune.overwrite" in cli(*GRID, "tune.save=tuned", code=2).err
    assert "did not write" in cli(*GRID, "output.dir=.", code=2).err
    assert mine.read_text() == "seed: 1" and not calls.read_text()
    result = cli(*GRID, "tune.save=tuned", "tune.overwrite=true", "output.dir=run")
    assert cli("experiment=tuned").measures == result.json["test"]
    cli(*GRID, "tune.save=tuned", *RESUME)
    edited = cli.home / "run/experiments/tuned.yaml"
    edited.write_text(edited.read_text() + "# mine\n")
    assert "edited" in cli(*GRID, *RESUME, code=2).err


@pytest.mark.parametrize("typed", ["s3cr3t-typed-key", "${oc.env:MY_KEY}"])
def test_no_secret_is_written(cli, calls, monkeypatch, typed):
    monkeypatch.setenv("MY_KEY", "s3cr3t-from-the-environment")
    result = cli(*GRID, f"retriever.params.api_key={typed}")
    files = [path for path in result.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cr3t" in path.read_bytes()]
    assert ("secrets" in codes(result)) == ("$" not in typed)
    monkeypatch.setenv("RECOEVAL_RETRIEVER_PARAMS_API_KEY", "s3cr3t-typed-key")
    assert cli("--config-dir", result.folder, "experiment=tuned").measures == result.json["test"]


def test_an_experiment_holds_the_search_and_its_jobs_are_options(cli, calls):
    cli.write(
        "experiments/mine.yaml",
        """
        defaults: [override /case: qrels, override /retriever: python]
        case: {path: qrels.txt, holdout: 0.4}
        retriever: {target: "mine:retrieve"}
        tune: {measure: precision@1}
        hydra: {sweeper: {params: {retriever.params.x: "0.2,0.7"}}}
        jobs: [{retriever.params.mode: repeat}, {retriever.params.mode: plain}]
        """,
    )
    result = cli("tune", "experiment=mine", "output.file=found.json")
    best = ["retriever.params.mode=plain", "retriever.params.x=0.7"]
    assert result.json["best"]["overrides"] == best and result.json["measure"] == "precision@1"
    assert codes(result) == ["trials-left-out"]
    assert "recoeval tune" in cli("accept", code=2).err
    assert cli("--config-dir", result.folder, "experiment=tuned").measures == result.json["test"]
    cli("tune", "experiment=mine", "output.file=found.json", "retriever.nonsense=1", code=2)
    assert "best" not in (cli.home / "found.json").read_text()


@pytest.mark.slow
def test_the_page_and_the_terminal_show_every_part_and_text_stays_text(cli, calls, page):
    result = cli(*GRID, "retriever.params.mode='<img src=x>',raise", "output.format=table")
    assert "Tuning helped" in result.out and len(stored(result)["trials"]) == 4
    page.goto((result.folder / "summary.html").as_uri())
    assert "Tuning helped" in page.inner_text("h1") and not page.locator("img").count()
    assert page.locator("section:has(h2:text('Trials on')) tbody tr").count() == 4
    assert "<img src=x>" in page.inner_text("main") and "no such mode" in page.inner_text("main")


@pytest.mark.slow
@pytest.mark.parametrize("data", ["ml-latest-small", "scifact"])
def test_the_manuals_commands_on_public_data(cli, public_data, data):
    (cli.home / data).symlink_to(public_data(data))
    text = (ROOT / "docs" / "tuning.md").read_text().replace("\\\n", "")
    (command,) = re.findall(rf"(?m)^recoeval (tune .*{data}.*)", text)
    found = cli(*shlex.split(command), "tune.trials=1").json
    # Near the untuned figures of docs/quality.md.
    expected = {"ml-latest-small": 0.0358, "scifact": 0.686}[data]
    assert found["untuned"]["ndcg@10"] == pytest.approx(expected, rel=0.1)
    assert found["comparison"]["ndcg@10"]["interval"] is not None
