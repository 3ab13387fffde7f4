"""Finds the base of a change: the commit that the work tree is compared with.

It is the merge base with a pull request's target, or else with the default branch. On that branch
itself it is HEAD, if there are uncommitted edits.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from recoeval.io import git

_USUAL_NAMES = ("main", "master", "trunk", "develop")
_MERGE_QUEUE = re.compile(r"refs/heads/gh-readonly-queue/(.+)/pr-\d+-(\w+)")
FETCH = (
    "Fetch it: give actions/checkout `fetch-depth: 0`, set `GIT_DEPTH: 0` on GitLab, or run "
    "`git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`."
)


class Revision(NamedTuple):
    """A commit, with the name that users know it by."""

    name: str
    commit: str


class MissingBaseError(Exception):
    """The change has a base, and this clone cannot tell which commit it is."""


def is_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def find_base() -> Revision | None:
    """Return the base, or None outside git and where nothing has changed."""
    if not git.is_in_repository() or (head := git.resolved("HEAD")) is None:
        return None
    branches, current = git.branches(), git.current_branch()
    target, given = _target_of_the_request()
    name = target or _default_branch(branches)
    if name is None:
        advice = FETCH if git.is_shallow() else "Name it with drift.against=BRANCH."
        raise MissingBaseError(f"The base branch was not found, so it was not compared. {advice}")
    if not target and name == (current or os.environ.get("CI_COMMIT_BRANCH")):
        commit: str | None = head
    else:
        refs = [ref for ref, (_, own) in branches.items() if own == name]
        # A fork's branch may have the name of its target.
        refs = [ref for ref in refs if ref != f"refs/heads/{current}"]
        commit = git.common_ancestor([*refs, *filter(git.resolved, given)])
    if commit is None:
        raise MissingBaseError(
            f"This clone lacks the commit at which the change left {name}, so the base was not "
            f"compared. {FETCH}"
        )
    if commit == head and not git.changed_files([head]):
        return None
    return Revision("HEAD" if name == current and not target else name, commit)


def _target_of_the_request() -> tuple[str | None, list[str]]:
    """The branch that a pull request is for, and the commits of it that the CI service names."""
    variable = os.environ.get
    if queued := _MERGE_QUEUE.fullmatch(variable("GITHUB_REF", "")):
        return queued[1], [queued[2]]
    if target := variable("GITHUB_BASE_REF"):
        # GitHub checks out a merge into the target. Under `pull_request_target` it does not.
        is_merge = variable("GITHUB_REF", "").endswith("/merge") and variable("GITHUB_SHA")
        return target, [f"{variable('GITHUB_SHA')}^1"] if is_merge else []
    commits = (variable(f"CI_MERGE_REQUEST_{own}_SHA") for own in ("TARGET_BRANCH", "DIFF_BASE"))
    return variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME") or None, list(filter(None, commits))


def _default_branch(branches: dict[str, tuple[bool, str]]) -> str | None:
    if declared := os.environ.get("CI_DEFAULT_BRANCH") or _default_on_github():
        return declared
    names = {name for _, name in branches.values()}
    for name in (git.default_of_origin(), *_USUAL_NAMES):
        if name in names:
            return name
    # A CI job may have fetched one branch of many.
    is_partial = is_ci() and any(is_remote for is_remote, _ in branches.values())
    return names.pop() if len(names) == 1 and not is_partial else None


def _default_on_github() -> str | None:
    with suppress(KeyError, TypeError, OSError, ValueError):
        event = orjson.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        return str(event["repository"]["default_branch"])
    return None
