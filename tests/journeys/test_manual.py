"""The manual's commands run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import figures
from tests.support import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PLAIN_COMMAND = re.compile(r"""(?:python -m )?recoeval ((?:'[^']*'|[^'"|&<>$;(){}*`])*)""")
RUNNABLE = [page for page in [ROOT / "README.md", *PAGES] if "```sh\n" in page.read_text()]


def run_block(cli, body):
    """A command that needs nothing of a shell runs in this process, which is much quicker.

    Returns the arguments and the exit code of the last such command.
    """
    last = None
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
    }
    for line in filter(str.strip, body.replace("\\\n", " ").splitlines()):
        command, code = re.fullmatch(r"(.*?)(?:\s+# exit (\d).*)?", line).groups("0")
        if plain := PLAIN_COMMAND.fullmatch(command):
            last = shlex.split(plain[1], comments=True), int(code)
            cli(*last[0], code=last[1])
        else:
            done = subprocess.run(
                ["bash", "-ec", command], env=environment, capture_output=True, text=True
            )
            assert done.returncode == int(code), f"{line}\n{done.stderr}"
    return last


def check_output(cli, command, shown):
    """Each paragraph that a page shows is in what the command prints in a terminal."""
    arguments, code = command
    as_table = "output.format=table" if "=" in arguments[0] else "--format=table"
    printed = " ".join(cli(*arguments, as_table, code=code).out.split())
    for paragraph in shown.split("\n\n"):
        assert " ".join(paragraph.split()) in printed


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_a_pages_commands_work_in_an_empty_folder(cli, page):
    """A block with a title is a file. A command that must fail ends in `# exit N`.

    An `output` block shows parts of what the command before it prints.
    """
    ran = 0
    for language, title, body in FENCE.findall(page.read_text()):
        if title:
            cli.write(title, body)
        elif language == "sh" and not body.startswith("make "):
            last = run_block(cli, body)
            ran += 1
        elif language == "output":
            check_output(cli, last, body)
    assert ran


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.stem
)
def test_links_lead_to_files_and_headings_that_exist(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.stem)
def test_figures_are_those_of_the_benchmark_reports(page):
    assert "<!-- figures: " in page.read_text()
    assert figures.rendered(page) == page.read_text(), "run `make figures`"
