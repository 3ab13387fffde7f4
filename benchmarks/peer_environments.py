"""Environments for peers whose dependencies clash with ours or are large. They are kept."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.records import ROOT, UnavailableError


def python_with(name: str, *requirements: str) -> Path:
    """The Python of an environment in .venv/peers, or in the folder that RECOEVAL_PEERS names."""
    folder = Path(os.environ.get("RECOEVAL_PEERS", ROOT / ".venv" / "peers")).resolve() / name
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements]).returncode:
            raise UnavailableError(f"pip could not install {', '.join(requirements)}")
        installed.write_text(wanted)
    return python
