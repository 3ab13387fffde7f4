"""Write an example system, sample data, an experiment, a test and a GitHub workflow here.

A file that is already there is kept as it is.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.cli.install_source import git_source
from recoeval.cli.scaffold.examples import KINDS, PLAIN, WORKFLOW, Example
from recoeval.core.errors import Exit
from recoeval.core.files import write_atomic


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("init", __doc__)
    parser.add_argument(
        "--kind",
        choices=list(KINDS),
        help="the kind of example, whose gate also works when the data changes "
        "(default: a tiny search on fixed data)",
    )
    example = KINDS.get(parser.parse_args(arguments).kind, PLAIN)
    source = git_source()
    files, kept = example.files(source or ""), []
    for name, text in files.items():
        if not os.path.lexists(name) and write_atomic(Path(name), text.encode(), replace=False):
            print(f"created {name}")
        else:
            print(f"kept    {name} (already exists)")
            kept.append(name)
    print(_next_steps(example))
    if 0 < len(kept) < len(files):
        print("\nThe new files use those that were kept, so check that they fit together.")
    for note in _on_kept_workflow(example) if WORKFLOW in kept else _on_new_workflow(source):
        print(f"\n{note}")
    return Exit.DONE


def _next_steps(example: Example) -> str:
    name = example.name
    job = f"experiment={name}"
    against = " drift.against=HEAD" if example.is_against_base else ""
    gate = f"{job} drift=gate{against}"
    commands = ("diff HEAD", gate) if example is PLAIN else (gate, f"blame {job}{against}")
    return f"""
Next:
  python -m recoeval {job}
  python -m recoeval accept
  git add {name}.py experiments tests/test_{name}.py {WORKFLOW}
  git commit -m "Gate {name} with recoeval"

Then set {example.setting} to {example.harmful} in experiments/{name}.yaml, and see it caught:
  python -m recoeval {commands[0]}
  python -m recoeval {commands[1]}"""


def _on_kept_workflow(example: Example) -> Iterator[str]:
    if example.is_against_base:
        yield (
            f"The workflow compares {example.name} with the base branch only if its against_base\n"
            "list has that name. If it has no such list, move it aside and run this command again."
        )


def _on_new_workflow(source: str | None) -> Iterator[str]:
    if source is None:
        yield (
            "The workflow fails until it knows where to install recoeval from. Set SOURCE in\n"
            f"{WORKFLOW}, such as git+https://HOST/OWNER/recoeval@COMMIT."
        )
    if not Path(".git").exists() and any((up / ".git").exists() for up in Path.cwd().parents):
        yield (
            "GitHub reads workflows only at the root of a repository. Move .github there, and\n"
            "set the gate job's `defaults.run.working-directory` to this folder."
        )
