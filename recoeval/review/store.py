"""A review's folder under outputs/, and finding the reviews of a job's results."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError
from recoeval.core.files import write_atomic
from recoeval.core.hashing import Digest
from recoeval.core.stored import Json
from recoeval.records import migrations
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.review.places import REVIEWS as REVIEWS
from recoeval.review.places import review_folders
from recoeval.review.records import Address, Key, Round, Setup, Stored, Unblinded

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

    def finish_time(self, round_: Round) -> tuple[str, float]:
        path = self.folder / f"rounds/{round_.number}.json"
        return round_.finished or "", migrations.completed_finish_time(round_.finished_at, path)

    def address(self, number: int) -> Address | None:
        with suppress(InputError):
            return self._read(f"addresses/{number}.json", Address)
        return None

    def save_address(self, number: int, address: Address) -> None:
        # The token lets its holder answer, so other users of the machine must not read it.
        with suppress(OSError):
            (self.folder / "addresses").mkdir(mode=0o700)
        _write(self.folder / f"addresses/{number}.json", address)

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


def _identity(setup: Setup) -> Json:
    """What was asked about which responses, without the places that they were read from."""
    places: dict[str, Any] = {"rival": {"name", "folder"}, "questions_file": True}
    return setup.model_dump(mode="json", exclude=places) | {"format": 1}


def _is_same(stored: Setup, wanted: Setup) -> bool:
    """An earlier version may have drawn another sample of this size. Its rounds must continue."""
    sizes = len(stored.sample.queries), len(wanted.sample.queries)
    took_all = sizes[0] < sizes[1] and sizes[0] == stored.sample.total - stored.sample.unanswered
    took_all &= stored.sample.unanswered != wanted.sample.unanswered
    as_sampled = wanted.model_copy(update={"sample": stored.sample})
    return (sizes[0] == sizes[1] or took_all) and _identity(stored) == _identity(as_sampled)


def open_review(results: Results, setup: Setup) -> Review:
    """The review with this setup, made if it is new. A folder's name alone says what it is of."""
    prefix = f"{_job_part(results.report)}-{_results_part(results.report)}"
    known = [r for r in _matching(results, f"{prefix}-*") if _is_same(r.setup, setup)]
    if known:
        return max(known, key=lambda review: any(not r.finished for r in review.rounds()))
    home = review_folders(results.folder)[0]
    folder = home / f"{prefix}-{_short('setup', _identity(setup))}"
    # Reviews hold users' data, which must not be committed by accident.
    write_atomic(home / ".gitignore", b"*\n", replace=False)
    _write(folder / _SETUP, setup)
    return Review(folder)


def reviews_of(results: Results) -> list[Review]:
    return _matching(results, f"*-{_results_part(results.report)}-*")


def reviews_of_job(results: Results) -> list[Review]:
    """Of the same case, seed and system, whatever its results were."""
    return _matching(results, f"{_job_part(results.report)}-*")


def _matching(results: Results, pattern: str) -> list[Review]:
    return [
        Review(path.parent)
        for folder in review_folders(results.folder)
        for path in sorted(folder.glob(f"{pattern}/{_SETUP}"))
    ]
