"""Helpers for the tests of `tests/stored/`, whose files must never be edited or renewed."""

import json
import shutil

from tests.support import ROOT


def with_format(cli, number):
    """Copies a format's files into the current folder."""
    shutil.copytree(ROOT / "tests" / "stored" / f"format-{number}", cli.home, dirs_exist_ok=True)
    return cli


def verdict(run):
    return run.json["jobs"][0]["verdict"]


def keys(value, path=""):
    """The path of each key in a document."""
    if isinstance(value, list):
        return {path}.union(*(keys(entry, path) for entry in value))
    if not isinstance(value, dict):
        return {path}
    return {path}.union(*(keys(entry, f"{path}.{key}") for key, entry in value.items()))


def lost_keys(record, kind, path):
    """The keys of a file that are gone once it has been read as this record."""
    opened = record.from_json(kind.read(path), kind, str(path))
    return keys(kind.read(path)) - keys(json.loads(json.dumps(opened.to_json())))


def unprinted_keys(cli, command):
    """The keys that a command printed when the format was frozen, and no longer prints."""
    frozen = json.loads((cli.home / "printed" / f"{command[0]}.json").read_text())
    return keys(frozen) - keys(cli(*command, code=None).json)
