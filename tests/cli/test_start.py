"""What a small command imports, which is most of its time."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT

HEAVY = (
    *("hydra", "omegaconf", "antlr4", "polars", "scipy", "rich", "asyncio", "httpx", "openai"),
    *("optuna", "onnxruntime", "threadpoolctl", "multiprocessing", "concurrent", "http", "ssl"),
)
OTHER_FEATURES = (
    *("store.reviews", "commands.tune", "commands.history", "cases.logs", "cases.text"),
    *("providers.served", "providers.local", "pipeline.blame", "hosting.scheduler"),
    *("systems.collaborative", "io.tables.reader"),
)
LIST_MODULES = """
import sys
from recoeval.cli.main import main
code = main(sys.argv[1:])
open("modules.txt", "w").write(" ".join(sys.modules))
sys.exit(code)
"""


def loaded_by(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return set((folder / "modules.txt").read_text().split())


@pytest.mark.parametrize("argument", ["case=dense", "experiment=own"])
def test_a_small_job_loads_no_heavy_library_and_no_other_feature(tmp_path, argument):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/own.yaml").write_text("defaults:\n  - override /case: sparse\nseed: 3")
    loaded = loaded_by(tmp_path, argument, "measures=[fill,mean_score]")
    assert "recoeval.systems.playlist.fast" in loaded
    assert all(find_spec(f"recoeval.{name}") for name in OTHER_FEATURES)
    assert not loaded & {*HEAVY, *(f"recoeval.{name}" for name in OTHER_FEATURES)}


def test_help_loads_no_library(tmp_path):
    assert not loaded_by(tmp_path, "--help") & {*HEAVY, "numpy", "pydantic", "yaml"}
