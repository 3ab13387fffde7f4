"""One job's system, run as often as the contract checks ask, here or in another process."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import orjson

from recoeval.config import jobs
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.core.canonical import canonical
from recoeval.core.errors import IncompleteError
from recoeval.core.ids import decode
from recoeval.core.job import Job, System
from recoeval.core.run import Run
from recoeval.evaluation.answering import Answer, answer
from recoeval.evaluation.design import check_provider, design
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.proxying import host_of, proxy_to
from recoeval.runner.case_store import CaseStore

_QUERIES = 100
_REPEAT = "import sys; from recoeval.testing.trial import repeat; repeat(*sys.argv[1:])"


@dataclass(frozen=True)
class TrialAnswer:
    items: list[str]
    scores: list[float | None]
    text: str | None
    error: str | None


def jobs_of(overrides: Sequence[str]) -> list[Job]:
    return jobs.jobs_of(expand(overrides, Library(Path.cwd(), ())))


def replies_of(run: Run, prepared: PreparedCase) -> dict[str, TrialAnswer]:
    lists = run.lists
    return {
        query: TrialAnswer(
            decode(lists.row(row), prepared.case.item_ids, run.extra_ids),
            [] if lists.values is None else canonical(lists.values[lists.span(row)]),
            None if run.texts is None else run.texts[row],
            run.errors.get(row),
        )
        for row, query in enumerate(prepared.case.queries.ids)
    }


@dataclass(frozen=True)
class Trial:
    """All runs share `scratch`, and with it a live provider's budget."""

    overrides: Sequence[str]
    number: int
    scratch: Path

    @cached_property
    def job(self) -> Job:
        return jobs_of(self.overrides)[self.number]

    @cached_property
    def prepared(self) -> PreparedCase:
        job = self.job
        case = job.case.model_copy(update={"max_queries": job.case.max_queries or _QUERIES})
        with host_of(job):
            prepared = CaseStore().prepare(case, job.seed)
        check_provider(job, design(job, prepared.case).opens_provider)
        return prepared

    def answer(self, system: System | None = None, prepared: PreparedCase | None = None) -> Answer:
        prepared = prepared or self.prepared
        with (
            closing(self.job.provider.open(self.scratch)) as provider,
            proxy_to(provider, self.job, len(prepared.case.queries)),
        ):
            return answer(system or self.job.system, prepared, self.job.seed, provider)

    def replies(
        self, system: System | None = None, prepared: PreparedCase | None = None
    ) -> dict[str, TrialAnswer]:
        return replies_of(self.answer(system, prepared).run, prepared or self.prepared)

    def replies_in_new_process(self) -> dict[str, TrialAnswer]:
        """With another hash seed, which changes the order of every set of strings."""
        hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        paths = os.pathsep.join(map(str, filter(None, sys.path)))
        child = subprocess.run(
            [sys.executable, "-c", _REPEAT, str(self.scratch), str(self.number), *self.overrides],
            env={**os.environ, "PYTHONHASHSEED": hash_seed, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if child.returncode:
            last_lines = child.stderr.decode(errors="replace")[-1000:]
            raise IncompleteError(f"the system cannot be run in a new process:\n{last_lines}")
        saved = orjson.loads((self.scratch / "replies.json").read_bytes())
        return {query: TrialAnswer(**reply) for query, reply in saved.items()}


def repeat(scratch: str, number: str, *overrides: str) -> None:
    replies = Trial(overrides, int(number), Path(scratch)).replies()
    plain = {query: asdict(reply) for query, reply in replies.items()}
    Path(scratch, "replies.json").write_bytes(orjson.dumps(plain))
    # A thread that the system left running must not hold up the test.
    os._exit(0)
