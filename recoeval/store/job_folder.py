"""Writes and reads a job's folder, and tells a run's files from a user's files of the same name.

The report is deleted first and written last, so a folder that has one is complete. Under
`output.compact` the queries are packed, and a sweep's job has its text files in one xz archive.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import orjson
import yaml

from recoeval.io import own_files
from recoeval.io.own_files import IsOwn, any_of, is_page, is_summary, json_with, starts_with
from recoeval.model.errors import InputError
from recoeval.model.hashing import compact_json, pretty_json
from recoeval.model.progress import stage
from recoeval.model.records.outcome import COMPACT_SWEEP, SWEEP, TUNING
from recoeval.model.records.record import Json, StoredKind
from recoeval.model.records.report import REPORT_FILE, Calibration, Report
from recoeval.model.records.results import (
    PROVENANCE_FILE,
    JobProvenance,
    Questions,
    Responses,
    Results,
)
from recoeval.model.records.verdict import VERDICT_FILE, Verdict
from recoeval.model.secrets import hide_record, hide_settings
from recoeval.store import migrations
from recoeval.store.queries import read_lines, read_packed, write_lines, write_packed

Layout = Literal["plain", "packed", "archived"]
_RERUN = "run the job again"
_CONFIG_FILE = StoredKind("run's config", _RERUN)
_TITLES_FILE = StoredKind("table of titles", _RERUN)
_JUDGE_CHECKS_FILE = StoredKind(
    "check of the judge", "remove it, and run `recoeval calibrate` again"
)
_ARCHIVE_FILE = StoredKind("archive of the job", _RERUN)
# Up to this many query lines take less room in the archive than in a file of their own.
_MOST_ARCHIVED_LINES = 100

# Up to this size, the slower compression takes a few milliseconds, and often saves a disk block.
_SMALL = 1 << 16

REPORT, QUERIES, CONFIG = "report.json", "queries.jsonl", "config.yaml"
PROVENANCE, VERDICT, TITLES = "provenance.json", "verdict.json", "titles.json"
PACKED_QUERIES, ARCHIVE = "queries.packed", "job.packed.xz"
MARKDOWN, JUNIT, PAGE = "summary.md", "junit.xml", "summary.html"
JUDGE_CHECKS = "judge-checks.json"

# A job that has none of these has not finished.
JOB_RESULT = (ARCHIVE, REPORT, VERDICT)
JOB_FILES = (*JOB_RESULT, PROVENANCE, QUERIES, PACKED_QUERIES, TITLES, CONFIG)
SUMMARY_FILES = (SWEEP, COMPACT_SWEEP, TUNING, VERDICT, MARKDOWN, PAGE, JUNIT)
_CONFIG_HEADER = "# The resolved config of a recoeval job.\n"
_SETTING = "output.dir"


# What a run prints, and `output.file` holds: a report, a sweep, a search or a failure.
is_printed_result = any_of(
    json_with("fingerprint_parts", "system", "status"),
    json_with("jobs", "leaderboards"),
    json_with("trials", "untuned_settings"),
    starts_with(rb'\{\n  "error": "[^\n]*",\n  "exit_code": \d,\n  "status": "failed"\n\}\n\Z'),
)
_is_judge_checks = json_with("calibration", "of")


def config_text(config: Mapping[str, Any]) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump(dict(config), Dumper=dumper, allow_unicode=True)
    return text


def report_file(folder: Path) -> Path | None:
    """The file that holds the report, if the job has finished."""
    return next((path for name in (REPORT, ARCHIVE) if (path := folder / name).exists()), None)


def clear_job(folder: Path) -> None:
    remove_files(folder, JOB_FILES)


def void_job(folder: Path) -> None:
    """Delete an earlier job's result. Its other files stay for now, as a plugin may read them."""
    remove_files(folder, JOB_RESULT)


def write_job(
    folder: Path, results: Results, verdict: Verdict, layout: Layout = "plain"
) -> Results:
    """Write a job's files, and return its results with their hashes in the provenance."""
    check_files(folder, JOB_FILES)
    clear_job(folder)
    files: dict[str, bytes] = {}
    lines = len(results.questions.ids) * len(results.systems)
    if layout == "plain":
        queries_hash = _write_hashed(folder, QUERIES, write_lines(results))
    elif layout == "archived" and lines <= _MOST_ARCHIVED_LINES:
        files[QUERIES] = b"".join(write_lines(results))
        queries_hash = hashlib.sha256(files[QUERIES]).hexdigest()
    else:
        queries_hash = _write_hashed(folder, PACKED_QUERIES, write_packed(results))
    as_text = _json_line if layout == "archived" else pretty_json
    config = f"{_CONFIG_HEADER}format: {_CONFIG_FILE.version}\n{config_text(results.config)}"
    files[CONFIG] = config.encode()
    if results.titles or results.details:
        titles = {"format": _TITLES_FILE.version, "titles": results.titles}
        files[TITLES] = as_text(titles | ({"details": results.details} if results.details else {}))
    report = as_text(results.report.to_json())
    report_hash = hashlib.sha256(report).hexdigest()
    provenance = replace(results.provenance, report_sha256=report_hash, queries_sha256=queries_hash)
    files |= {PROVENANCE: as_text(provenance.to_json()), VERDICT: as_text(verdict.to_json())}
    files[REPORT] = report
    if layout == "archived":
        files = {ARCHIVE: _archived(files)}
    for name, content in files.items():
        write_file(folder, name, content)
    return replace(results, provenance=provenance, folder=folder, is_compact=layout != "plain")


def read_judge_checks(folder: Path, results: Results) -> dict[str, Calibration]:
    """Return what `recoeval calibrate` stored, by measure, if that was about this very report."""
    if not own_files.is_own_file(path := folder / JUDGE_CHECKS, _is_judge_checks):
        return {}
    stored = _JUDGE_CHECKS_FILE.read(path)
    found = stored["calibration"] if stored["of"] == results.provenance.report_sha256 else {}
    return {
        n: Calibration.from_json(own, _JUDGE_CHECKS_FILE, str(path)) for n, own in found.items()
    }


def add_judge_checks(folder: Path, results: Results, found: dict[str, Calibration]) -> None:
    known = read_judge_checks(folder, results) | found
    stored = {
        "format": _JUDGE_CHECKS_FILE.version,
        "of": results.provenance.report_sha256,
        "calibration": {name: own.to_json() for name, own in known.items()},
    }
    own_files.replace_own(
        folder / JUDGE_CHECKS, pretty_json(stored), _is_judge_checks, "run folder"
    )


def _json_line(value: Json) -> bytes:
    return compact_json(value) + b"\n"


def _write_hashed(folder: Path, name: str, blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for block in blocks:
            digest.update(block)
            yield block

    write_file(folder, name, hashed())
    return digest.hexdigest()


def write_verdict(folder: Path, verdict: Verdict) -> None:
    write_file(folder, VERDICT, pretty_json(verdict.to_json()))


@dataclass(frozen=True)
class StoredJob:
    """Reads a job's folder in any layout.

    A loose file takes precedence over the archive's, because a later failure leaves one.
    """

    folder: Path

    @cached_property
    def _archive(self) -> dict[str, bytes]:
        if (path := report_file(self.folder)) is None or path.name != ARCHIVE:
            return {}
        return _read_archive(path)

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists() or name in self._archive

    def _is_archived(self, name: str) -> bool:
        return not (self.folder / name).exists() and name in self._archive

    def _place(self, name: str) -> str:
        is_archived = self._is_archived(name)
        return f"{self.folder / ARCHIVE}, {name}" if is_archived else str(self.folder / name)

    def _content(self, name: str) -> bytes:
        return self._archive[name] if self._is_archived(name) else (self.folder / name).read_bytes()

    def _document(self, name: str, kind: StoredKind) -> Json:
        if self._is_archived(name):
            return kind.parse(self._archive[name], self._place(name))
        return kind.read(self.folder / name)

    def verdict(self, report: Report | None = None) -> Verdict:
        """Read the verdict. With the `report`, its exit code is right for any release."""
        stored = self._document(VERDICT, migrations.ANY_VERDICT)
        verdict = Verdict.from_json(stored, VERDICT_FILE, self._place(VERDICT))
        if report is None:
            return verdict
        return replace(
            verdict, exit_code=migrations.completed_exit_code(verdict.exit_code, report.exit_code)
        )

    def report(self) -> Report:
        stored = self._document(REPORT, REPORT_FILE)
        return Report.from_json(stored, REPORT_FILE, self._place(REPORT))

    def provenance(self) -> JobProvenance:
        stored = self._document(PROVENANCE, PROVENANCE_FILE)
        return JobProvenance.from_json(stored, PROVENANCE_FILE, self._place(PROVENANCE))

    def config(self) -> Json:
        place = self._place(CONFIG)
        try:
            stored = yaml.load(self._content(CONFIG), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except (OSError, yaml.YAMLError):
            raise InputError("the run's config is missing or damaged", place, _RERUN) from None
        config = _CONFIG_FILE.upgraded(stored, place)
        # Older releases stored keys that were typed into a config.
        return hide_settings({key: value for key, value in config.items() if key != "format"})

    def results(self) -> Results:
        stored, provenance = self._document(REPORT, REPORT_FILE), self.provenance()
        self._verified(REPORT, provenance.report_sha256)
        questions, systems = self._queries(provenance.queries_sha256)
        config = self.config()
        # A file that lacks a section is reported below, or by whoever needs that section.
        with suppress(KeyError, TypeError):
            stored = migrations.completed_report(stored, config, questions.slices)
        report = Report.from_json(stored, REPORT_FILE, self._place(REPORT))
        items = self._document(TITLES, _TITLES_FILE) if self._has(TITLES) else {}
        return Results(
            *(report, config, questions, systems, items.get("titles", {}), hide_record(provenance)),
            details=items.get("details", {}),
            folder=self.folder,
            is_compact=not (self.folder / QUERIES).exists(),
        )

    def _queries(self, expected: str | None) -> tuple[Questions, dict[str, Responses]]:
        # The lines may be a copy that `export` wrote, or be from a version that packs nothing.
        is_packed = self._has(PACKED_QUERIES) or (self._archive and QUERIES not in self._archive)
        if is_packed:
            try:
                content = self._verified(PACKED_QUERIES, expected)
            except InputError:
                if not self._has(QUERIES):
                    raise
            else:
                return read_packed(content, self._place(PACKED_QUERIES))
        return read_lines(self._verified(QUERIES, expected), self._place(QUERIES))

    def _verified(self, name: str, expected: str | None) -> bytes:
        place = self._place(name)
        try:
            content = self._content(name)
        except OSError as error:
            raise InputError(f"cannot read the file: {error.strerror}", place, _RERUN) from None
        if name != PACKED_QUERIES:
            # Git may have changed the line ends of a committed folder.
            content = content.replace(b"\r\n", b"\n")
        if hashlib.sha256(content).hexdigest() != expected:
            raise InputError("the file has changed since its run wrote it", place, _RERUN)
        return content


@stage("reading a job's files")
def read_job(folder: Path) -> Results:
    return StoredJob(folder).results()


def read_verdict(folder: Path, report: Report | None = None) -> Verdict:
    return StoredJob(folder).verdict(report)


def compressed(content: bytes) -> bytes:
    import lzma

    # A dictionary longer than the content only takes time to set up.
    size = min(max(len(content), 1 << 12), 1 << 20)
    preset = 6 if len(content) <= _SMALL else 1
    options = {"id": lzma.FILTER_LZMA2, "preset": preset, "dict_size": size, "pb": 0, "lc": 2}
    return lzma.compress(content, check=lzma.CHECK_CRC32, filters=[options])


def read_compressed(path: Path, kind: StoredKind) -> bytes:
    import lzma

    try:
        return lzma.decompress(path.read_bytes())
    except OSError as error:
        cause = f"cannot read the {kind.name}: {error.strerror}"
        raise InputError(cause, str(path), kind.repair) from None
    except lzma.LZMAError as error:
        raise kind.damaged(str(error).lower(), str(path)) from None


def _archived(files: Mapping[str, bytes]) -> bytes:
    """Return an xz archive that holds a line of JSON with each file's size, and then the files."""
    head = {
        "format": _ARCHIVE_FILE.version,
        "files": {name: len(own) for name, own in files.items()},
    }
    return compressed(b"".join([orjson.dumps(head), b"\n", *files.values()]))


def _read_archive(path: Path) -> dict[str, bytes]:
    first, _, content = read_compressed(path, _ARCHIVE_FILE).partition(b"\n")
    sizes, files, start = _ARCHIVE_FILE.parse(first, str(path)).get("files"), {}, 0
    if not isinstance(sizes, dict) or not all(type(size) is int for size in sizes.values()):
        raise _ARCHIVE_FILE.damaged("it does not list its files", str(path))
    for name, size in sizes.items():
        files[name] = content[start : start + size]
        start += size
    return files


def _compressed_with(start: bytes) -> IsOwn:
    def is_own(path: Path) -> bool:
        import lzma

        with suppress(lzma.LZMAError, EOFError), lzma.open(path) as stream:
            return stream.read(len(start)) == start
        return False

    return is_own


def is_query_lines(path: Path) -> bool:
    with path.open("rb") as stream, suppress(orjson.JSONDecodeError):
        first = orjson.loads(stream.readline())
        return isinstance(first, dict) and first.keys() >= {"format", "query", "system"}
    return False


_IS_OWN: dict[str, IsOwn] = {
    **dict.fromkeys((REPORT, SWEEP, TUNING), is_printed_result),
    QUERIES: is_query_lines,
    PACKED_QUERIES: starts_with(rb'\{"format":\d+,'),
    CONFIG: starts_with(_CONFIG_HEADER.encode()),
    PROVENANCE: json_with("format", "report_sha256", "packages"),
    VERDICT: json_with("format", "fails_gate", "baseline"),
    TITLES: json_with("format", "titles"),
    ARCHIVE: _compressed_with(b'{"format":'),
    COMPACT_SWEEP: _compressed_with(b'{"duplicates":'),
    MARKDOWN: is_summary,
    PAGE: is_page,
    JUNIT: starts_with(rb'<\?xml [^>]*>\s*<testsuites[^>]*>\s*<testsuite name="recoeval"'),
}


def check_files(folder: Path, names: Iterable[str] = _IS_OWN) -> None:
    """Refuse a folder in which one of these names is taken by an input or by a user's file."""
    for name in names:
        own_files.check_replaceable(folder / name, _IS_OWN[name], _SETTING)


def write_file(folder: Path, name: str, content: bytes | Iterable[bytes]) -> None:
    own_files.replace_own(folder / name, content, _IS_OWN[name], _SETTING)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Delete the run's files of these names. Inputs and users' files stay."""
    for name in names:
        own_files.remove_own(folder / name, _IS_OWN[name])


def holds_a_run(folder: Path) -> bool:
    signs = *SUMMARY_FILES, CONFIG, ARCHIVE
    return any(own_files.is_own_file(folder / name, _IS_OWN[name]) for name in signs)
