"""Hydra's launchers. The daemons of Ray and Slurm run in a network namespace with loopback alone.

Ray contacts other hosts when it starts, and Slurm listens on every address.
"""

# ruff: noqa: F811
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.pipeline.test_shards import LAUNCHERS, PLAIN, asked, cli, wait_for  # noqa: F401
from tests.support import ROOT

pytestmark = pytest.mark.slow
SWEEP = ["-m", "case=dense,populate_frequency", "retriever=full,bounded", "drift=none"]


def stored(folder):
    files = [*folder.glob("*/report.json"), *folder.glob("*/queries.jsonl")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_reports_are_the_same_bytes_under_a_launcher(cli, launcher):
    plain, launched = cli(*SWEEP), cli.process(*SWEEP, *LAUNCHERS[launcher])
    assert len(stored(plain.folder)) == 8
    assert stored(launched.folder) == stored(plain.folder)
    assert launched.json == plain.json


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


# A head without cores, and two nodes with one each. It prints the address and their processes.
RAY_CLUSTER = """
import json, signal
from ray.cluster_utils import Cluster

cluster = Cluster()
head, *nodes = [
    cluster.add_node(num_cpus=cores, include_dashboard=False, object_store_memory=80_000_000)
    for cores in (0, 1, 1)
]
pids = [[p.process.pid for own in node.all_processes.values() for p in own] for node in nodes]
print(json.dumps([cluster.address, *pids]), flush=True)
signal.pause()
"""
SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Network:
    """A network namespace, and the processes that were started in it."""

    def __init__(self, folder):
        self.folder, self._started = folder, []
        (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
        self.environment = os.environ | {
            "HOME": str(folder),
            "PYTHONPATH": str(ROOT),
            "RAY_TMPDIR": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        # Slurm resolves no address on a machine that has only 127.0.0.1.
        up = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "-n", "sh", "-c", up], **pipes)
        assert self._holder.stdout.readline() == b"up\n"

    def start(self, *command, **options):
        inside = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net", *map(str, command)]
        self._started.append(subprocess.Popen(inside, env=self.environment, text=True, **options))
        return self._started[-1]

    def output(self, *command):
        return self.start(*command, stdout=subprocess.PIPE).communicate(timeout=120)[0]

    def recoeval(self, *arguments):
        command = sys.executable, "-m", "recoeval", *arguments, "output.dir=run"
        return self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def close(self):
        for process in reversed(self._started):
            if process.poll() is None:
                kill_with_descendants(process.pid)
            process.wait()
        self._holder.communicate()


def kill_with_descendants(pid):
    for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def finished(command):
    out, err = command.communicate(timeout=240)
    assert command.returncode == 0, err
    return json.loads(out), err


def run_files(folder):
    return tuple((folder / name).read_text() for name in ("report.json", "queries.jsonl"))


@pytest.fixture
def network():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    # The paths of sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short:
        yield (own := Network(Path(short)))
        own.close()


needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="no ray extra")
RAY = "hydra/launcher=ray", "+hydra.launcher.ray.init.include_dashboard=false"


@needs_ray
def test_a_sweeps_reports_are_the_same_bytes_under_ray(cli, network):
    printed, _ = finished(network.recoeval(*SWEEP, *RAY))
    plain = cli(*SWEEP)
    assert stored(cli.home / "run") == stored(plain.folder)
    assert printed == plain.json


@needs_ray
def test_shards_outlive_one_of_two_nodes_under_ray(cli, network):
    expected, _ = run_files(cli(*PLAIN).folder), asked(cli)
    # The cluster's token goes to the private home folder, where nodes and clients find it.
    network.environment["RAY_AUTH_MODE"] = "token"
    network.output(sys.executable, "-m", "ray.scripts.scripts", "get-auth-token", "--generate")
    cluster = network.start(sys.executable, "-c", RAY_CLUSTER, stdout=subprocess.PIPE)
    address, *nodes = json.loads(next(line for line in cluster.stdout if line.startswith('["')))
    holds = [cli.write(f"hold-{query}", "") for query in ("q4", "q5")]
    job = network.recoeval(*PLAIN, "shards=2", *RAY, f"hydra.launcher.ray.init.address={address}")
    log = cli.write("asked.txt", "")
    wait_for(lambda: job.poll() is not None or {"q4", "q5"} <= set(log.read_text().split()))
    assert job.poll() is None, job.communicate()[1]
    askers = {psutil.Process(int(row[1])) for row in asked(cli)}
    assert all({p.pid for own in askers for p in own.parents()} & set(pids) for pids in nodes)
    for pid in nodes[0]:
        kill_with_descendants(pid)
    for hold in holds:
        hold.unlink()
    _, err = finished(job)
    assert run_files(cli.home / "run") == expected and "A worker died" in err


def test_shards_outlive_a_worker_under_slurm(cli, network):
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        (pytest.fail if os.environ.get("RECOEVAL_TEST_SLURM") else pytest.skip)("no Slurm")
    expected, folder = run_files(cli(*PLAIN).folder), network.folder
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(SLURM_CONF.format(host=host, folder=folder))
    # submitit learns of a job's death from sacct, which would need an accounting database.
    sacct = "#!/bin/sh\necho 'JobID|State|NodeList'; squeue -h -r -t all -o '%i|%T|%N'"
    cli.write("bin/sacct", sacct).chmod(0o755)
    network.environment["PATH"] = f"{cli.home}/bin:{os.environ['PATH']}"
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed"))
    network.start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
    wait_for((folder / "munge").exists)
    network.start("slurmctld", "-D")
    network.start("slurmd", "-D")
    wait_for(lambda: network.output("sinfo", "--noheader", "--format=%T") == "idle\n")
    cli.write("kill-q5", "")
    _, err = finished(network.recoeval(*PLAIN, "shards=2", "hydra/launcher=submitit_slurm"))
    assert run_files(cli.home / "run") == expected and "A worker died" in err
    # The step daemon of a job that has not quite ended would outlive the test.
    wait_for(lambda: not network.output("squeue", "--noheader"))
    jobs = network.output("squeue", "--states=all", "--array", "--noheader")
    assert len(jobs.splitlines()) == 3
