import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.support import ROOT

SWEEP = ["-m", "case=dense,populate_frequency", "retriever=full,bounded", "drift=none"]
LAUNCHERS = {
    "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
    "submitit": ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"],
}


def stored(folder):
    files = [*folder.glob("*/report.json"), *folder.glob("*/queries.jsonl")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_reports_are_the_same_bytes_under_a_launcher(cli, launcher):
    plain, launched = cli(*SWEEP), cli.process(*SWEEP, *LAUNCHERS[launcher])
    assert len(stored(plain.folder)) == 8
    assert stored(launched.folder) == stored(plain.folder)
    assert launched.json == plain.json


@pytest.mark.slow
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_worker_that_dies_loses_its_own_job_and_no_other(cli, launcher):
    cli.write(
        "mine.py",
        """
        import psutil
        def select(query, candidates):
            if query.limit == 2:
                psutil.Process().parent().parent().kill()  # The worker, above the watchdog.
            return [2]
        """,
    )
    system = ["strategy=python", "strategy.target=mine:select"]
    result = cli.process("-m", "case.limit=1,2,3,4,5", *system, *LAUNCHERS[launcher], code=3)
    jobs = result.json["jobs"]
    assert [job["outcome"] for job in jobs] == ["ok", "incomplete", "ok", "ok", "ok"]
    assert "worker died" in jobs[1]["reason"]


@pytest.mark.slow
def test_an_experiment_chooses_its_launcher(cli):
    cli.write(
        "mine.py",
        "import os, recoeval\ndef select(query, candidates):\n"
        "    return recoeval.Response([2], text=str(os.getpid()))",
    )
    cli.write(
        "experiments/mine.yaml",
        """
        defaults: [override /hydra/launcher: joblib, override /strategy: python]
        strategy: {target: "mine:select"}
        hydra: {launcher: {n_jobs: 2}, sweeper: {params: {seed: "1,2"}}}
        """,
    )
    with cli.start("experiment=mine") as child:
        jobs = json.loads(child.communicate(timeout=120)[0])["jobs"]
    workers = [job["report"]["system"]["examples"][0]["text"] for job in jobs]
    assert len(workers) == 2 and str(child.pid) not in workers


def test_reports_are_the_same_bytes_under_ray(cli):
    """Ray contacts other hosts when it starts, so it gets a network with loopback alone."""
    if importlib.util.find_spec("ray") is None:
        pytest.skip("the ray extra is not installed")
    tools = shutil.which("unshare") and shutil.which("ip")
    if not tools or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    cli.write("home/ray_bootstrap_config.yaml", "max_workers: 0")
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        environment = os.environ | {
            "HOME": str(cli.home / "home"),
            "PYTHONPATH": str(ROOT),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        isolated = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        ray = ["hydra/launcher=ray", "+hydra.launcher.ray.init.include_dashboard=false"]
        command = [*isolated, sys.executable, "-m", "recoeval", *SWEEP, *ray, "output.dir=ray"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    plain = cli(*SWEEP)
    assert stored(cli.home / "ray") == stored(plain.folder)
    assert json.loads(done.stdout) == plain.json
