"""The releases beside this code: `python -m benchmarks.released FOLDER` installs them there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.records import ROOT, UnavailableError

COMMITS = {"0.1.0": "4369283", "0.2.0": "f1f11b0"}
FIRST, *_, LATEST = COMMITS


def released(version: str, scratch: Path) -> Path:
    """A folder for PYTHONPATH: the one under RECOEVAL_RELEASED, or else an install in `scratch`."""
    if named := os.environ.get("RECOEVAL_RELEASED"):
        folder = Path(named).resolve() / version
        if not (folder / "recoeval" / "__main__.py").is_file():
            raise RuntimeError(f"RECOEVAL_RELEASED is {named}, which holds no recoeval {version}")
        return folder
    install(version, scratch / version)
    return scratch / version


def install(version: str, folder: Path) -> None:
    """A release shares this environment's dependencies. Its manual is put beside it."""
    commit = COMMITS[version]
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise UnavailableError(f"commit {commit} is not in this clone; run `git fetch --unshallow`")
    with TemporaryDirectory() as source:
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, source], check=True)
        shutil.copytree(Path(source) / "docs", folder / "docs")


if __name__ == "__main__":
    for version in COMMITS:
        install(version, Path(sys.argv[1]) / version)
