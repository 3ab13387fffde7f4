"""One file as both the questions and the responses would grade each answer against itself."""

from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.core.hashing import hash_path, split_part
from recoeval.core.job import Job


def refuse_self_grading(job: Job) -> None:
    if job.case.type not in ("qa", "traces") or job.system.strategy.type != "file":
        return
    questions, responses = (dict(part)["path"] for part in (job.case, job.system.strategy))
    if _is_same(questions, responses):
        raise InputError(
            "case.path and strategy.path hold the same rows, so each answer would be graded "
            "against itself",
            str(responses),
            f"to score recorded answers, run case=traces case.path={responses} without a strategy",
        )


def _is_same(first: Path, second: Path) -> bool:
    """A copy counts too. Two sheets of one workbook do not."""
    (one, one_part), (other, other_part) = split_part(first), split_part(second)
    if one_part != other_part or not (one.is_file() and other.is_file()):
        return False
    return one.stat().st_size == other.stat().st_size and hash_path(one) == hash_path(other)
