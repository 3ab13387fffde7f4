"""Records where and when a run was made: commit, machine and packages. No report holds these."""

import logging
import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, TypeVar

from recoeval.io import git
from recoeval.model.errors import InputError
from recoeval.model.records.results import Hardware, Provenance
from recoeval.model.version import __version__

logger = logging.getLogger(__name__)

Stamped = TypeVar("Stamped", bound=Provenance)

_SECONDS_TO_WAIT = 20
# The packages that can change a result. Only the ones that the job imported are recorded.
_PACKAGES = (
    *("numpy", "scipy", "polars", "hydra", "pydantic", "orjson", "bm25s", "implicit"),
    *("onnxruntime", "tokenizers", "faster_whisper", "ctranslate2", "ragas"),
)


class Repository(NamedTuple):
    commit: str | None = None
    is_dirty: bool | None = None


def repository_state() -> Repository:
    """Return the current folder's commit, and whether any tracked file has changed."""
    if not any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        return Repository()
    status = ["status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        try:
            # The user's git settings stay unread, like the rest of their home, unless git needs
            # them to trust the repository.
            homeless = {"GIT_CONFIG_GLOBAL": os.devnull, "HOME": os.devnull, "XDG_CONFIG_HOME": ""}
            done = git.run(*status, variables=homeless, timeout=_SECONDS_TO_WAIT)
        except git.UntrustedRepositoryError:
            done = git.run(*status, timeout=_SECONDS_TO_WAIT)
    except git.UntrustedRepositoryError as error:
        logger.warning("No commit is recorded with this run, because %s", error)
        return Repository()
    except (InputError, subprocess.TimeoutExpired):
        return Repository()
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if "branch.oid" in line), "(initial)")
    if done.returncode or commit == "(initial)":
        return Repository()
    return Repository(commit, any(not line.startswith("#") for line in lines))


def stamped(provenance: Stamped, repository: Repository) -> Stamped:
    """Return the provenance with the time, the commit, this machine and the packages' versions."""
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    versions["hydra"] = versions["hydra"] or _installed_hydra()
    return replace(
        provenance,
        git_commit=repository.commit,
        git_dirty=repository.is_dirty,
        generated_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        platform=f"{sys.platform}-{platform.machine()}",
        hardware=_hardware(),
        packages={
            "recoeval": __version__,
            "python": platform.python_version(),
            **{name: str(version) for name, version in versions.items() if version},
        },
    )


@cache
def _installed_hydra() -> str | None:
    """Return Hydra's version. Its rules shape every job, also one that does not import it."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version("hydra-core")
    return None


@cache
def _hardware() -> Hardware:
    gpus = _gpus() if shutil.which("nvidia-smi") else ()
    is_apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    return Hardware(
        _processor(),
        os.cpu_count(),
        round(_memory_bytes() / 2**30, 1),
        gpus,
        "cuda" if gpus else "mps" if is_apple_silicon else "cpu",
    )


def _gpus() -> tuple[str, ...]:
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_WAIT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ()
    return () if done.returncode else tuple(done.stdout.decode(errors="replace").splitlines())


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _memory_bytes() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import psutil

    return psutil.virtual_memory().total
