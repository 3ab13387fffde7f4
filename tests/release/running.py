"""Run commands under a chosen copy of recoeval, many in one process to save its start."""

import json
import os
import subprocess
import sys

_COMMANDS = """
import contextlib, io, json, sys
from recoeval.cli.main import main

printed = []
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(arguments) == 0, arguments
    printed.append(out.getvalue())
print(json.dumps(printed))
"""
_IS_THAT_COPY = (
    "import os, recoeval\nassert recoeval.__file__.startswith(os.environ['PYTHONPATH'])\n"
)


def python(root, folder, code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", _IS_THAT_COPY + code, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(root)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def commands(root, folder, *lines):
    """What each command printed. Each must exit 0."""
    return json.loads(python(root, folder, _COMMANDS, json.dumps(lines)))
