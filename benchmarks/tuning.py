"""One search of 50 trials, beside the same trials as separate commands."""

import json
import statistics
from pathlib import Path

from benchmarks.records import Json
from benchmarks.timing import RECOEVAL, run_process

TRIALS = 50
JOB = ("case=shop", "retriever=ease", "references=[]", "drift=none")
SEARCH = (*RECOEVAL, "tune", *JOB, "retriever.l2=tag(log,interval(1,1e4))", f"tune.trials={TRIALS}")
_SEARCH_EVERY = 25


def tuning(folder: Path) -> list[Json]:
    found = json.loads(run_process(SEARCH, folder).output)["trials"]
    assert len(found) == TRIALS
    searches, commands = [], []
    for index, trial in enumerate(found):
        if index % _SEARCH_EVERY == 0:
            searches.append(run_process(SEARCH, folder))
        command = (*RECOEVAL, *JOB, "case.part=validation", *trial["overrides"])
        commands.append(run_process(command, folder))
        assert json.loads(commands[-1].output)["system"]["measures"] == trial["validation"]
    return [
        {
            "work": f"`tune` with {TRIALS} trials of EASE on `case=shop`",
            "peer": f"{TRIALS} separate commands",
            "seconds": [
                statistics.median(sample.seconds for sample in searches),
                sum(sample.seconds for sample in commands),
            ],
            "megabytes": [max(s.megabytes or 0 for s in own) for own in (searches, commands)],
            "at_most": 1 / 3,
        }
    ]
