"""Release 0.1.0 beside this code: `python -m benchmarks.released FOLDER` installs it there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.records import ROOT, UnavailableError

VERSION = "0.1.0"
COMMIT = "4369283"


def released(scratch: Path) -> Path:
    """A folder for PYTHONPATH: the one in RECOEVAL_RELEASED, or else an install in `scratch`."""
    if named := os.environ.get("RECOEVAL_RELEASED"):
        if not (Path(named) / "recoeval" / "__main__.py").is_file():
            raise RuntimeError(f"RECOEVAL_RELEASED is {named}, which holds no recoeval")
        return Path(named).resolve()
    install(scratch)
    return scratch


def install(folder: Path) -> None:
    """The release shares this environment's dependencies. Its manual is put beside it."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise UnavailableError(f"commit {COMMIT} is not in this clone; run `git fetch --unshallow`")
    with TemporaryDirectory() as source:
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, source], check=True)
        shutil.copytree(Path(source) / "docs", folder / "docs")


if __name__ == "__main__":
    install(Path(sys.argv[1]))
