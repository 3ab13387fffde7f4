"""A review's folder under outputs/, and finding the reviews of a job's results."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from recoeval.core.canonical import pretty_json
from recoeval.core.files import write_atomic
from recoeval.core.hashing import Digest
from recoeval.core.job import OUTPUTS
from recoeval.records.report import Report
from recoeval.review.records import Key, Round, Setup, Stored, Unblinded

REVIEWS = OUTPUTS / "reviews"
_SETUP, _UNBLINDED = "review.json", "unblinded.json"
Record = TypeVar("Record", bound=Stored)


@dataclass(frozen=True)
class Review:
    folder: Path

    @cached_property
    def setup(self) -> Setup:
        return self._read(_SETUP, Setup)

    def numbers(self) -> list[int]:
        names = (path.stem for path in (self.folder / "rounds").glob("*.json"))
        return sorted(int(name) for name in names if name.isascii() and name.isdigit())

    def round(self, number: int) -> Round:
        return self._read(f"rounds/{number}.json", Round)

    def rounds(self) -> list[Round]:
        return [self.round(number) for number in self.numbers()]

    def key(self, number: int) -> Key:
        return self._read(f"keys/{number}.json", Key)

    def unblinded(self) -> tuple[int, ...]:
        """The rounds whose keys have been opened."""
        exists = (self.folder / _UNBLINDED).exists()
        return self._read(_UNBLINDED, Unblinded).rounds if exists else ()

    def save_round(self, round_: Round) -> None:
        _write(self.folder / f"rounds/{round_.number}.json", round_)

    def save_key(self, number: int, key: Key) -> None:
        _write(self.folder / f"keys/{number}.json", key)

    def save_unblinded(self, numbers: list[int]) -> None:
        _write(self.folder / _UNBLINDED, Unblinded(rounds=tuple(numbers)))

    def _read(self, name: str, model: type[Record]) -> Record:
        path, repair = self.folder / name, f"restore it, or remove {self.folder} to start again"
        kind = replace(model.kind, repair=repair)
        try:
            return model.model_validate(kind.read(path))
        except ValidationError as error:
            finding = error.errors()[0]
            cause = f"{'.'.join(map(str, finding['loc']))} {finding['msg'].lower()}".strip()
            raise kind.damaged(cause, str(path)) from None


def _write(path: Path, record: Stored) -> None:
    write_atomic(
        path,
        pretty_json(record.model_dump(mode="json") | {"format": record.kind.version}),
        durable=True,
    )


def _short(subject: str, value: object) -> str:
    return Digest(subject).data(value).hex()[:12]


def _job_part(report: Report) -> str:
    case, system = report.case, report.system
    return _short("job", [case.name, case.seed, system.retriever, system.strategy])


def _results_part(report: Report) -> str:
    # The same response to another request is not what was reviewed.
    return _short("results", [report.fingerprints.results, report.fingerprints.inputs])


def open_review(report: Report, setup: Setup) -> Review:
    """The review with this setup, made if it is new. A folder's name alone says what it is of."""
    described = setup.model_dump(mode="json", exclude={"rival": {"name"}}) | {"format": 1}
    folder = REVIEWS / f"{_job_part(report)}-{_results_part(report)}-{_short('setup', described)}"
    if not (folder / _SETUP).exists():
        # Reviews hold users' data, which must not be committed by accident.
        write_atomic(REVIEWS / ".gitignore", b"*\n")
        _write(folder / _SETUP, setup)
    return Review(folder)


def reviews_of(report: Report) -> list[Review]:
    return _matching(f"*-{_results_part(report)}-*")


def reviews_of_job(report: Report) -> list[Review]:
    """Of the same case, seed and system, whatever its results were."""
    return _matching(f"{_job_part(report)}-*")


def _matching(pattern: str) -> list[Review]:
    return [Review(path.parent) for path in sorted(REVIEWS.glob(f"{pattern}/{_SETUP}"))]
