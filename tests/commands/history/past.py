"""Repositories with a past. Each baseline's MRR is known from the rank of its one relevant item."""

import subprocess

from tests.support import git, one_hit_job

NAME = "qrels/file+as_is/seed-7"
FILE = f"experiments/baselines/{NAME}.json"


def accept(cli, rank, *overrides, queries=4):
    ranks = [rank] * queries if isinstance(rank, int) else rank
    cli(*one_hit_job(cli, ranks), "drift=none", *overrides)
    cli("accept", "--reason", "It is cheaper")


def output(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit(folder, subject="Change"):
    """Without the run and its judgments, so that only baselines can conflict."""
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
        (folder / ".git/info").mkdir(exist_ok=True)
        (folder / ".git/info/exclude").write_text("*.txt\n")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", subject)
    return output(folder, "rev-parse", "HEAD")


def accepted(cli, rank, *overrides, subject="Change", **options):
    accept(cli, rank, *overrides, **options)
    return commit(cli.home, subject)


def trend(outcome):
    return [(row["commit"], row["measures"]["mrr"]) for row in outcome.json["rows"]]
