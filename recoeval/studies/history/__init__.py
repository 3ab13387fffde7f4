"""The measures of baselines or of runs over time. Nothing is run, and nothing is written."""

import shlex
from fnmatch import fnmatchcase
from pathlib import Path

from recoeval.core.errors import InputError, suggest
from recoeval.core.progress import stage
from recoeval.records.history import History
from recoeval.records.verdict import Note
from recoeval.studies.history.series import Findings, Series


@stage("reading the history")
def read_history(name: str | None, *, runs: bool, folder: Path | None) -> History:
    """`folder` holds the baselines, or with `runs` the run folders."""
    if runs:
        from recoeval.studies.history.runs import read_runs

        found = read_runs(folder)
    else:
        from recoeval.studies.history.baselines import read_baselines

        found = read_baselines(folder)
    if not found.series:
        hint = (
            "No finished run was found."
            if runs
            else "No baseline was found. `recoeval accept` makes one, and --runs reads run folders."
        )
        found.note("empty", hint)
    return found.history(_chosen(found, name) if name else found.series)


def _chosen(found: Findings, name: str) -> list[Series]:
    """A whole name wins over a former one, and that over a part or a pattern."""
    part = f"/{name.strip('/')}/"
    chosen = (
        [own for own in found.series if own.name == name]
        or [own for own in found.series if name in own.aliases]
        or [
            own
            for own in found.series
            if any(part in f"/{known}/" or fnmatchcase(known, name) for known in own.names)
        ]
    )
    if chosen:
        return chosen
    notes: list[Note] = [note for _, note in found.notes]
    fix = suggest(name, (shlex.quote(own.name) for own in found.series))
    raise InputError(
        f"nothing in the history is called {name!r}",
        "recoeval history",
        fix if found.series else " ".join(note.text for note in notes),
    )
