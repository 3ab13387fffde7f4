import hashlib
import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

from recoeval.store.job_folder import read_job
from recoeval.store.queries import write_lines
from tests.support import ROOT, commit_all, one_hit_job

STABLE = ("report.json", "queries.jsonl", "config.yaml")


def test_a_job_writes_its_files_and_prints_only_its_report(cli):
    cli.write("README", "tracked")
    commit_all(cli.home)
    result = cli.process("case=dense", "seed=7")
    summaries = {"summary.md", "summary.html", "junit.xml"}
    assert {path.name for path in result.folder.iterdir()} == {
        *STABLE,
        "provenance.json",
        "verdict.json",
        *summaries,
    }
    assert result.out == result.read("report.json")
    provenance = json.loads(result.read("provenance.json"))
    assert provenance["report_sha256"] == hashlib.sha256(result.out.encode()).hexdigest()
    assert (len(provenance["git_commit"]), provenance["git_dirty"]) == (40, False)
    assert provenance["hardware"].keys() >= {"cpu", "ram_gb", "gpus", "best_backend"}
    assert provenance["latency_p50_ms"].keys() == {"system", *result.json["references"]}
    cli.write("README", "edited")
    assert cli("output.provenance=true").json["provenance"]["git_dirty"]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["dense", "shop", "golden_qa"])
def test_the_same_bytes_across_folders_hash_seeds_time_zones_and_threads(cli, case):
    files = []
    for number, zone in enumerate(["UTC", "Asia/Kathmandu"], 1):
        (folder := cli.home / zone.replace("/", "")).mkdir()
        threads = dict.fromkeys(
            ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], str(number)
        )
        environment = {"PYTHONHASHSEED": str(number), "TZ": zone, **threads}
        cli.process(f"case={case}", f"output.dir=run{number}", env=environment, cwd=folder)
        files.append([(folder / f"run{number}" / name).read_bytes() for name in STABLE])
    assert files[0] == files[1]


def test_a_default_run_opens_no_socket_and_reads_nothing_from_home(cli):
    cli.write("home/.gitconfig", "this is [not valid, so git would fail on reading it")
    cli.write("README", "tracked")
    commit_all(cli.home)
    watched = """
import os, sys
def audit(event, arguments):
    if event.startswith("socket.") or os.environ["HOME"] in str(arguments[:1]):
        print("touched", event, arguments[:1], file=sys.stderr)
sys.addaudithook(audit)
from recoeval.cli.main import main
sys.exit(main(["output.provenance=true"]))
"""
    environment = {
        "HOME": str(cli.home / "home"),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
    }
    done = subprocess.run(
        [sys.executable, "-c", watched], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "touched" not in done.stderr
    assert json.loads(done.stdout)["provenance"]["git_commit"]


def test_only_our_own_files_are_replaced(cli):
    cli.write("run/notes.txt", "mine")
    cli.write("out/other.json", "mine")
    cli("-m", "seed=1,2", "output.dir=run")
    result = cli("output.dir=run", "output.file=out/report.json")
    assert (cli.home / "out/report.json").read_text() == result.out
    assert (cli.home / "run/notes.txt").exists() and (cli.home / "out/other.json").exists()
    assert not (cli.home / "run/sweep.json").exists()
    cli.write("app/config.yaml", "database: postgres")
    assert "did not write" in cli("output.dir=app", code=2).err
    assert (cli.home / "app/config.yaml").read_text() == "database: postgres"


def test_keep_cuts_what_is_stored_and_not_what_is_measured(cli):
    result = cli(*one_hit_job(cli, [5]), "output.keep=2")
    assert (result.queries[0]["items"], result.measures["mrr"]) == (["miss1", "miss2"], 0.2)


def test_a_folder_reads_back_to_what_was_written(cli):
    result = cli("case=shop")
    results = read_job(result.folder)
    assert b"".join(write_lines(results)).decode() == result.read("queries.jsonl")
    assert np.mean(results.responses.values["ndcg@10"]) == pytest.approx(result.measures["ndcg@10"])


@pytest.mark.slow
def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_files(cli):
    reader, writer = os.pipe()
    os.close(reader)
    for form in ("json", "table"):
        result = cli.process("drift=gate", f"output.format={form}", stdout=writer, code=1)
        assert "Traceback" not in result.err and "Broken" not in result.err
        assert read_job(result.folder).report.status == "complete"
    os.close(writer)


def test_a_full_disk_leaves_no_report_and_no_torn_file(cli):
    def room_for_little():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    cli("output.dir=run")
    no_cache = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = cli.process("output.dir=run", preexec_fn=room_for_little, env=no_cache, code=2)
    assert "cannot write" in result.err and "Traceback" not in result.err
    assert {path.name for path in (cli.home / "run").iterdir()} <= {
        "queries.jsonl",
        "config.yaml",
        "provenance.json",
        "verdict.json",
        "summary.md",
        "junit.xml",
    }
    assert "the run failed" in result.read("summary.md")


@pytest.mark.skipif(
    not os.access("/sys", os.R_OK), reason="needs a folder that even root cannot write"
)
def test_a_read_only_folder_is_explained(cli):
    assert "cannot write" in cli("output.dir=/sys/recoeval", code=2).err
