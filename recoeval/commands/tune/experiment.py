"""Writes a search's winner as an experiment file, which stands alone and holds no secret."""

import filecmp
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.config.search_space import TuneSettings
from recoeval.config.trees import Tree, assign, leaves
from recoeval.io.files import write_atomic
from recoeval.io.own_files import check_replaceable, check_unread, replace_own
from recoeval.model.errors import InputError
from recoeval.model.job import Job
from recoeval.model.records.studies import EXPERIMENT
from recoeval.model.records.verdict import Note
from recoeval.model.secrets import HIDDEN
from recoeval.store.job_folder import config_text

_FOLDER = Path("experiments")
_OWN_FILE = _FOLDER / f"{EXPERIMENT}.yaml"
_SEAL = "# Written by `recoeval tune`; unedited while the rest has the hash "


def check_tuning_places(folder: Path | None, settings: TuneSettings) -> None:
    """Check that the winner can be written. Call it before the search, so a refusal is free."""
    own = folder and folder / _OWN_FILE
    if own is not None:
        check_replaceable(own, _is_unedited, "output.dir")
    for path in _saved_paths(settings.save) if settings.save is not None else ():
        check_unread(path, "tune.save")
        is_earlier = own and own.exists() and path.exists() and filecmp.cmp(own, path, False)
        if os.path.lexists(path) and not (settings.overwrite or is_earlier):
            fix = "choose another tune.save, or replace the file with tune.overwrite=true"
            raise InputError("this experiment exists already", str(path), fix)


def take_earlier(folder: Path) -> bytes | None:
    """Removes an earlier run's winner, which must not pass for this run's."""
    own = folder / _OWN_FILE
    with suppress(OSError):
        if _is_unedited(own):
            content = own.read_bytes()
            own.unlink()
            return content
    return None


def write_experiment(
    job: Job, about: str, folder: Path, config_dirs: tuple[Path, ...]
) -> tuple[bytes, list[Note]]:
    config, variables = _without_secrets(job)
    rest = f"# {' '.join(about.split())}\n{config_text(config)}".encode()
    replace_own(folder / _OWN_FILE, _seal(rest) + rest, _is_unedited, "output.dir")
    if variables:
        text = f"The experiment holds no secret. To run it, set {', '.join(variables)}."
        return _seal(rest) + rest, [Note("secrets", text)]
    return _seal(rest) + rest, list(_differences(job, Library(Path.cwd(), [folder, *config_dirs])))


def save(content: bytes, settings: TuneSettings, earlier: bytes | None) -> Path | None:
    """Write the experiment that `tune.save` names. None if that file appeared or changed since."""
    assert settings.save is not None
    path = _saved_paths(settings.save)[0]
    is_ours = path.exists() and path.read_bytes() in (earlier, content)
    return path if write_atomic(path, content, replace=settings.overwrite or is_ours) else None


def _saved_paths(name: str) -> list[Path]:
    stem = name.removesuffix(".yaml").removesuffix(".yml")
    return [_FOLDER / f"{stem}.yaml", _FOLDER / f"{stem}.yml"]


def _seal(rest: bytes) -> bytes:
    return f"{_SEAL}{hashlib.sha256(rest).hexdigest()[:12]}.\n".encode()


def _is_unedited(path: Path) -> bool:
    content = path.read_bytes()
    rest = content.partition(b"\n")[2]
    return content == _seal(rest) + rest


def _without_secrets(job: Job) -> tuple[Tree, list[str]]:
    """Replace each typed secret with an environment variable, and list those variables."""
    config: Tree = {**job.config, "choices": {**job.config["choices"], "experiment": None}}
    variables = []
    for path, value in leaves(config):
        if isinstance(value, str) and _is_secret(job, path, value):
            variables.append(re.sub(r"\W", "_", "_".join(("recoeval", *path)), flags=re.A).upper())
            config = assign(config, path, f"${{oc.env:{variables[-1]}}}")
    return config, variables


def _is_secret(job: Job, path: tuple[str, ...], stored: str) -> bool:
    # A stored address has lost its user and password without a trace.
    given: Any = getattr(job.system.parts.get(path[0]), "url", stored)
    return HIDDEN in stored or (path[1:] == ("url",) and "${" not in stored and given != stored)


def _differences(job: Job, library: Library) -> Iterator[Note]:
    """Note where the written experiment differs from the winner, as it cannot delete a key."""
    try:
        again = one_job([f"experiment={EXPERIMENT}"], library)
    except InputError as error:
        yield Note("experiment-differs", f"The written experiment does not run: {error.cause}.")
        return
    keys = [
        key for key in job.config if key != "choices" and job.config[key] != again.config.get(key)
    ]
    if keys:
        text = f"The written experiment differs from the winner in {', '.join(keys)}; correct it."
        yield Note("experiment-differs", text)
