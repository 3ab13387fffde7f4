"""The files of a review, and how to find the reviews of a job from any folder.

A round holds nothing that tells which system is which. Only its key does.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, StringConstraints, ValidationError, model_validator

from recoeval.io.files import write_atomic
from recoeval.io.yaml_files import read_model
from recoeval.model.errors import InputError
from recoeval.model.hashing import Digest, pretty_json
from recoeval.model.job import OUTPUTS
from recoeval.model.records.record import Json, StoredKind
from recoeval.model.records.report import Report
from recoeval.model.records.results import Results, responses_hash
from recoeval.model.settings import Settings, Text
from recoeval.store import migrations

USUAL_RATER = "owner"
Label = Literal["A", "B"]
Value = str | int | bool
# Field to value. `A.question.0`, `A.mark.1.4` and `A.decision` are about the response labelled A;
# `preference` and `reason` are about the query.
Answers = dict[str, Value]

SCALE = (1, 2, 3, 4, 5)
_BUNDLED = Path(__file__).with_name("questionnaires")
_BY_HUMAN_MEASURE = {"listening_preference": "playlist"}
_Words = Annotated[Text, StringConstraints(min_length=1)]

_SETUP, _UNBLINDED = "review.json", "unblinded.json"

REVIEWS = OUTPUTS / "reviews"
# In a job's folder: the folders that hold its reviews, one a line.
_POINTER = "review-folders.txt"


class _Stored(Settings):
    """The base of a review's files. Each kind has its own format version and migrations."""

    kind: ClassVar[StoredKind]

    format: int = 1


_Record = TypeVar("_Record", bound=_Stored)


def _kind(part: str) -> StoredKind:
    return StoredKind(f"review's {part}", "restore it")


class ComparisonSystem(Settings):
    """The system that the one under review is compared with.

    `responses` is a hash. `is_sound` is false for a run that failed a check or broke a rule. A
    reference has no `folder`.
    """

    name: str
    responses: str
    is_sound: bool
    folder: str | None = None


class ReviewSample(Settings):
    """The queries to review, and how many of the case's could not be or were not worth showing."""

    queries: tuple[str, ...]
    held_out: tuple[str, ...]
    total: int
    unanswered: int
    identical: int


class ReviewQuestion(Settings):
    """A question about a response: a scale from `low` to `high`, or without them yes or no."""

    ask: _Words
    low: _Words | None = None
    high: _Words | None = None

    @model_validator(mode="after")
    def _has_both_ends(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("a scale needs both low and high")
        return self


class ItemMark(Settings):
    """A mark that a rater can put on an item, or on the step from one item to the next."""

    label: _Words
    on: Literal["item", "step"] = "item"


def _from_text(question: Any) -> Any:
    return {"ask": question} if isinstance(question, str) else question


class Questionnaire(Settings):
    questions: tuple[Annotated[ReviewQuestion, BeforeValidator(_from_text)], ...] = ()
    marks: tuple[ItemMark, ...] = ()
    preference: _Words | None = None


class ReviewSetup(_Stored):
    """What a review asks about which responses. `rival` is the comparison system's stored key."""

    kind = _kind("setup")

    case: str
    system: str
    results: str
    inputs: str
    rival: ComparisonSystem | None
    questionnaire: Questionnaire
    needs_decision: bool
    sample: ReviewSample
    questions_file: str | None = None


class Item(Settings):
    id: str
    title: str | None = None
    passage: str | None = None
    artist: str | None = None
    facts: str | None = None
    link: str | None = None
    picture: str | None = None
    audio: str | None = None


class Shown(Settings):
    """One response as a rater sees it.

    `passages` are those that the system read and that belong to no listed or cited item.
    """

    items: tuple[Item, ...]
    text: str | None
    abstained: bool = False
    citations: tuple[Item, ...] = ()
    passages: tuple[str, ...] = ()


class ReviewTask(Settings):
    query: str
    question: str | None
    seeds: tuple[Item, ...]  # Seed items.
    reference_answers: tuple[str, ...]
    responses: dict[Label, Shown]
    candidates: tuple[Item, ...] = ()  # Of a protocol.
    unanswerable: bool = False
    history: tuple[dict[str, str], ...] = ()


class Round(_Stored):
    """One rater's pass over the sample. `finished` is a date, after which nothing changes."""

    kind = _kind("round")

    number: int
    rater: str
    automated: bool
    tasks: tuple[ReviewTask, ...]
    answers: tuple[Answers, ...]
    finished: str | None = None
    finished_at: float | None = None  # Seconds since the epoch.
    after_unblinding: bool = False

    @model_validator(mode="after")
    def _answers_match_tasks(self) -> Self:
        if len(self.answers) != len(self.tasks):
            raise ValueError("its answers do not match its queries")
        return self


class Key(_Stored):
    """For each query of one round, the label of the system under test."""

    kind = _kind("key")

    system: dict[str, Label]


class Address(_Stored):
    """Where a round was served, so that a tab that is still open finds a restarted server."""

    kind = _kind("address")

    port: int
    token: str


class _Unblinded(_Stored):
    kind = _kind("list of opened rounds")

    rounds: tuple[int, ...]


@dataclass(frozen=True)
class Review:
    """A review's folder under outputs/, which holds its setup, rounds and keys."""

    folder: Path

    @cached_property
    def setup(self) -> ReviewSetup:
        return self._read(_SETUP, ReviewSetup)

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
        return self._read(_UNBLINDED, _Unblinded).rounds if exists else ()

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
        _write(self.folder / _UNBLINDED, _Unblinded(rounds=tuple(numbers)))

    def _read(self, name: str, model: type[_Record]) -> _Record:
        path, repair = self.folder / name, f"restore it, or remove {self.folder} to start again"
        kind = replace(model.kind, repair=repair)
        try:
            return model.model_validate(kind.read(path))
        except ValidationError as error:
            finding = error.errors()[0]
            cause = f"{'.'.join(map(str, finding['loc']))} {finding['msg'].lower()}".strip()
            raise kind.damaged(cause, str(path)) from None


def open_review(results: Results, setup: ReviewSetup) -> Review:
    """Return the review with this setup, and create it if it is new.

    The folder's name holds hashes of the job, the results and the setup.
    """
    prefix = f"{_job_part(results.report)}-{_results_part(results.report)}"
    known = [r for r in _matching(results, f"{prefix}-*") if _is_same(r.setup, setup)]
    if known:
        found = max(known, key=lambda review: any(not r.finished for r in review.rounds()))
        if found.setup.questions_file != setup.questions_file:
            # An edit of that file makes the review stale, so it follows the one in use.
            moved = found.setup.model_copy(update={"questions_file": setup.questions_file})
            _write(found.folder / _SETUP, moved)
        return Review(found.folder)
    home = _review_folders(results.folder)[0]
    folder = home / f"{prefix}-{_short('setup', _identity(setup))}"
    # Reviews hold users' data, which must not be committed by accident.
    write_atomic(home / ".gitignore", b"*\n", replace=False)
    _write(folder / _SETUP, setup)
    return Review(folder)


def reviews_of(results: Results) -> list[Review]:
    return _matching(results, f"*-{_results_part(results.report)}-*")


def reviews_of_job(results: Results) -> list[Review]:
    """Return the reviews of the same case, seed and system, whatever its results were."""
    return _matching(results, f"{_job_part(results.report)}-*")


def reviews_against(results: Results) -> list[Review]:
    """Return the reviews of other runs in which these results were the comparison system."""
    found = []
    for review in _matching(results, "*"):
        # The run that a damaged review belongs to reports it.
        with suppress(InputError):
            if review.setup.rival and review.setup.inputs == results.report.fingerprints.inputs:
                found.append((review, review.setup.rival.responses))
    own = responses_hash(results.questions.ids, results.responses) if found else None
    return [review for review, responses in found if responses == own]


def asks_other_questions(setup: ReviewSetup, report: Report) -> bool:
    """Tell whether the questions have been edited since a review, in the case or in their file."""
    path = Path(setup.questions_file) if setup.questions_file else None
    if path and not path.is_file():
        return False
    try:
        now = questionnaire_for(report, path)
    except InputError:
        return True
    # Version 0.1.0 did not record the file. Questions that share none with a protocol's had one.
    may_be_a_files = "questions_file" not in setup.model_fields_set and not (
        report.is_protocol
        and any(asked in now.questions for asked in setup.questionnaire.questions)
    )
    return now != setup.questionnaire and not may_be_a_files


def questionnaire_for(report: Report, path: Path | None) -> Questionnaire:
    """The user's file, or a protocol's own questions, or a bundled set."""
    bundled = _BUNDLED / f"{_BY_HUMAN_MEASURE.get(next(iter(report.human)), 'general')}.yaml"
    asked = report.case.review_questions
    if path is None and report.is_protocol:
        chosen = Questionnaire.model_validate({"questions": list(filter(None, asked))})
    else:
        chosen = read_model(path or bundled, Questionnaire, "docs/review.md")
    # Outside a protocol, a case's one question asks which of two responses is better.
    preference = asked[0] if asked and not report.is_protocol else "Which is better?"
    return chosen.model_copy(update={"preference": chosen.preference or preference})


def _write(path: Path, record: _Stored) -> None:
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


def _identity(setup: ReviewSetup) -> Json:
    """What was asked about which responses, without the places that they were read from."""
    places: dict[str, Any] = {"rival": {"name", "folder"}, "questions_file": True}
    return setup.model_dump(mode="json", exclude=places) | {"format": 1}


def _is_same(stored: ReviewSetup, wanted: ReviewSetup) -> bool:
    """Tell whether two setups are one review, even if an earlier version drew another sample."""
    sizes = len(stored.sample.queries), len(wanted.sample.queries)
    took_all = sizes[0] < sizes[1] and sizes[0] == stored.sample.total - stored.sample.unanswered
    took_all &= stored.sample.unanswered != wanted.sample.unanswered
    as_sampled = wanted.model_copy(update={"sample": stored.sample})
    return (sizes[0] == sizes[1] or took_all) and _identity(stored) == _identity(as_sampled)


def _matching(results: Results, pattern: str) -> list[Review]:
    return [
        Review(path.parent)
        for folder in _review_folders(results.folder)
        for path in sorted(folder.glob(f"{pattern}/{_SETUP}"))
    ]


def _is_project(folder: Path) -> bool:
    return (folder / OUTPUTS / "latest").is_file() or (folder / REVIEWS).is_dir()


def _project_around(job: Path) -> Path | None:
    return next(filter(_is_project, job.resolve().parents), None)


def project_of(job: Path | None) -> Path:
    """The folder that the job was run from, as far as its place tells; else the current one."""
    here = Path.cwd().resolve()
    if job is None or (around := _project_around(job)) is None:
        return here
    is_its_output = job.resolve().is_relative_to(around / OUTPUTS)
    return around if is_its_output or not (here / OUTPUTS / "latest").is_file() else here


def _review_folders(job: Path | None) -> list[Path]:
    """List the folders that may hold a job's reviews. A new review goes into the first."""
    folders = [project_of(job) / REVIEWS, REVIEWS]
    if job is not None:
        if around := _project_around(job):
            folders.append(around / REVIEWS)
        folders += _remembered(job)
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def _remembered(job: Path) -> list[Path]:
    try:
        lines = (job / _POINTER).read_bytes().splitlines()
    except OSError:
        return []
    return [(job / os.fsdecode(line)).resolve() for line in lines if line and b"\0" not in line]


def remember(job: Path, folders: list[Path]) -> None:
    """Record in a job's folder where its reviews are, unless it is read-only.

    The paths are relative, so that a project can be moved.
    """
    known = _remembered(job)
    if not set(folders) <= set(known):
        with suppress(InputError, ValueError):
            paths = (os.path.relpath(f, job.resolve()) for f in dict.fromkeys(known + folders))
            write_atomic(job / _POINTER, b"".join(os.fsencode(path) + b"\n" for path in paths))


def as_typed(path: Path) -> str:
    """Return a path for a message, relative if it lies under the current folder."""
    here = Path.cwd().resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
