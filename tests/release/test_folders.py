"""This version replaces what a release wrote, and nothing that a user put in its place."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

JOB = ["case=shop", "retriever=popular", "drift=none"]
PLACES = ["output.dir=run", "output.file=out.json", "case.write_split=split"]
EXPORTS = [("export", "run", "--to", name) for name in ("a.csv", "a.tex", "a.trec")]


@pytest.mark.parametrize("ending", [[], ["seed=x"]])
def test_what_a_release_wrote_is_replaced(cli, release, ending):
    def old(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(release)}
        command = [sys.executable, "-m", "recoeval", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    assert old(*JOB, *PLACES) == 0
    if ending:
        assert old(*JOB, *PLACES, *ending) == 2
        train = Path("split/train.csv")
        train.write_text("user_id,item_id,rating,timestamp\n1,2,3,4\n")
        assert "did not write" in cli(*JOB, *PLACES, code=2).err
        train.unlink()
    else:
        assert not any(old(*export) for export in EXPORTS)
    cli(*JOB, *PLACES, "case.cutoff=0.7")
    for export in EXPORTS:
        cli(*export)
