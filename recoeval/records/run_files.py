"""The names of the files in a run folder, and how each is told from a user's file of that name."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import orjson

from recoeval.core import own_files
from recoeval.core.own_files import IsOwn, any_of, is_page, is_summary, json_with, starts_with

REPORT, QUERIES, CONFIG = "report.json", "queries.jsonl", "config.yaml"
PROVENANCE, VERDICT, TITLES = "provenance.json", "verdict.json", "titles.json"
PACKED_QUERIES, ARCHIVE = "queries.packed", "job.packed.xz"
MARKDOWN, JUNIT, PAGE = "summary.md", "junit.xml", "summary.html"
SWEEP, COMPACT_SWEEP, TUNING = "sweep.json", "sweep.json.xz", "tuning.json"

# A job that has none of these has not finished.
JOB_RESULT = (ARCHIVE, REPORT, VERDICT)
JOB_FILES = (*JOB_RESULT, PROVENANCE, QUERIES, PACKED_QUERIES, TITLES, CONFIG)
SUMMARY_FILES = (SWEEP, COMPACT_SWEEP, TUNING, VERDICT, MARKDOWN, PAGE, JUNIT)
CONFIG_HEADER = "# The resolved config of a recoeval job.\n"
_SETTING = "output.dir"


def _compressed_with(start: bytes) -> IsOwn:
    def is_own(path: Path) -> bool:
        import lzma

        with suppress(lzma.LZMAError, EOFError), lzma.open(path) as stream:
            return stream.read(len(start)) == start
        return False

    return is_own


# What a run prints, and `output.file` holds: a report, a sweep, a search or a failure.
is_printed_result = any_of(
    json_with("fingerprint_parts", "system", "status"),
    json_with("jobs", "leaderboards"),
    json_with("trials", "untuned_settings"),
    starts_with(rb'\{\n  "error": "[^\n]*",\n  "exit_code": \d,\n  "status": "failed"\n\}\n\Z'),
)


def is_query_lines(path: Path) -> bool:
    with path.open("rb") as stream, suppress(orjson.JSONDecodeError):
        first = orjson.loads(stream.readline())
        return isinstance(first, dict) and first.keys() >= {"format", "query", "system"}
    return False


_IS_OWN: dict[str, IsOwn] = {
    **dict.fromkeys((REPORT, SWEEP, TUNING), is_printed_result),
    QUERIES: is_query_lines,
    PACKED_QUERIES: starts_with(rb'\{"format":\d+,'),
    CONFIG: starts_with(CONFIG_HEADER.encode()),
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
    """Inputs and users' files stay."""
    for name in names:
        own_files.remove_own(folder / name, _IS_OWN[name])


def holds_a_run(folder: Path) -> bool:
    signs = *SUMMARY_FILES, CONFIG, ARCHIVE
    return any(own_files.is_own_file(folder / name, _IS_OWN[name]) for name in signs)
