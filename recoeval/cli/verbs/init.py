"""Give this folder a small system, sample data, an experiment, a test and a GitHub workflow.

A file that is already there is kept as it is.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.cli.install_source import git_source
from recoeval.core.errors import Exit
from recoeval.core.files import write_atomic

_TEMPLATES = Path(__file__).parents[1] / "scaffold"
_WORKFLOW = ".github/workflows/recoeval.yml"
_FILES = (
    "my_system.py",
    "experiments/my_system.yaml",
    *(f"experiments/data/{name}.csv" for name in ("items", "queries", "judgments", "slices")),
    "tests/test_my_system.py",
    _WORKFLOW,
)
_NEXT = f"""
Next:
  python -m recoeval experiment=my_system
  python -m recoeval accept
  git add my_system.py experiments tests/test_my_system.py {_WORKFLOW}
  git commit -m "Gate my_system with recoeval"

Then set title_weight to 0.0 in experiments/my_system.yaml, and see it caught:
  python -m recoeval diff HEAD
  python -m recoeval experiment=my_system drift=gate
"""


def run(arguments: Sequence[str]) -> Exit:
    Parser("init", __doc__).parse_args(arguments)
    source = git_source()
    values = {"@SOURCE@": source or "", "@PYTHON@": "{}.{}".format(*sys.version_info)}
    kept = []
    for name in _FILES:
        text = (_TEMPLATES / f"{Path(name).name}.template").read_text(encoding="utf-8")
        for marker, value in values.items():
            text = text.replace(marker, value)
        if not os.path.lexists(name) and write_atomic(Path(name), text.encode(), replace=False):
            print(f"created {name}")
        else:
            print(f"kept    {name} (already exists)")
            kept.append(name)
    print(_NEXT, end="")
    for note in _notes(source, kept):
        print(f"\n{note}")
    return Exit.DONE


def _notes(source: str | None, kept: list[str]) -> list[str]:
    notes = []
    if 0 < len(kept) < len(_FILES):
        notes.append("The new files use those that were kept, so check that they fit together.")
    if _WORKFLOW in kept:
        return notes
    if source is None:
        notes.append(
            "The workflow fails until it knows where to install recoeval from. Set SOURCE in\n"
            f"{_WORKFLOW}, such as git+https://HOST/OWNER/recoeval@COMMIT."
        )
    if not Path(".git").exists() and any((up / ".git").exists() for up in Path.cwd().parents):
        notes.append(
            "GitHub reads workflows only at the root of a repository. Move .github there, and\n"
            "set the gate job's `defaults.run.working-directory` to this folder."
        )
    return notes
