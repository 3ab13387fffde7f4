import contextlib
import io
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[1]
PROGRESS = re.compile(r"^\[\d+ s\] .*\n", re.MULTILINE)


@dataclass
class Outcome:
    """`err` is without the lines of progress, which depend on the machine's speed."""

    code: int
    out: str
    err: str
    home: Path

    def __post_init__(self):
        self.err = PROGRESS.sub("", self.err)
        latest = self.home / "outputs" / "latest"
        self.folder = self.home / latest.read_text().strip() if latest.exists() else None

    @cached_property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def measures(self):
        return self.json["system"]["measures"]

    @property
    def verdict(self):
        return json.loads(self.read("verdict.json"))

    @property
    def queries(self):
        """The lines of queries.jsonl that belong to the system under test."""
        lines = map(json.loads, self.read("queries.jsonl").split("\n")[:-1])
        return [line for line in lines if line["system"] == "system"]

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")


@dataclass
class Command:
    home: Path

    def __call__(self, *arguments, code=0):
        """Run in this process, which is quick. `code=None` accepts any exit code."""
        from recoeval.cli.main import main

        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            returned = main([str(argument) for argument in arguments])
        return self._checked(Outcome(returned, out.getvalue(), err.getvalue(), self.home), code)

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "recoeval", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            text=True,
            **{"cwd": self.home, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def process(self, *arguments, code=0, env=None, timeout=180, **options):
        """Run as a real process."""
        with self.start(*arguments, env=env, **options) as child:
            try:
                out, err = child.communicate(timeout=timeout)
            finally:
                child.kill()
        return self._checked(Outcome(child.returncode, out, err, self.home), code)

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    @staticmethod
    def _checked(outcome, code):
        assert code is None or outcome.code == code, f"exit {outcome.code}\n{outcome.err}"
        return outcome


def write_ranks(cli, name, ranks):
    """A run in which each query's one relevant item, `hit`, stands at the given rank."""
    lines = [
        f"q{query} Q0 {'hit' if place == rank else f'miss{place}'} {place} {100 - place} run"
        for query, rank in enumerate(ranks)
        for place in range(1, min(max(rank, 3), 12) + 1)
    ]
    return cli.write(name, "\n".join(lines))


def one_hit_job(cli, ranks):
    """Writes judgments and a run for `write_ranks`, and returns the overrides that measure it."""
    cli.write("qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(len(ranks))))
    write_ranks(cli, "run.txt", ranks)
    return ["case=qrels", "case.path=qrels.txt", "retriever.path=run.txt", "measures=[mrr,ndcg@10]"]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def commit_all(folder):
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Change")


def accepted(cli, *job):
    """Makes the job's results the baseline, and returns the overrides that gate it."""
    cli(*job, "drift=none")
    cli("accept")
    return [*job, "drift=gate"]


def write_slices(cli, name="slices.csv", **columns):
    """Each column has a value for the queries q0, q1 and so on."""
    rows = (
        ",".join(map(str, [f"q{q}", *own]))
        for q, own in enumerate(zip(*columns.values(), strict=True))
    )
    cli.write(name, "\n".join([",".join(["query", *columns]), *rows]))
    return f"case.slices={name}"
