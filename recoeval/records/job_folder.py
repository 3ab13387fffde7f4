"""A job's folder. report.json goes first and comes last, so a folder that has one is whole."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError
from recoeval.core.files import write_atomic
from recoeval.core.stored import Json, StoredKind
from recoeval.records.provenance import PROVENANCE_FILE, JobProvenance
from recoeval.records.query_lines import read_lines, write_lines
from recoeval.records.report import REPORT_FILE, Report
from recoeval.records.results import Results
from recoeval.records.verdict import VERDICT_FILE, Verdict

REPORT, QUERIES, CONFIG = "report.json", "queries.jsonl", "config.yaml"
PROVENANCE, VERDICT, TITLES = "provenance.json", "verdict.json", "titles.json"
_RERUN = "run the job again"
_CONFIG_FILE = StoredKind("run's config", _RERUN)
_TITLES_FILE = StoredKind("table of titles", _RERUN)
_CONFIG_HEADER = "# The resolved config of a recoeval job.\n"


def config_text(config: Mapping[str, Any]) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump(dict(config), Dumper=dumper, allow_unicode=True)
    return text


def check_replaceable(folder: Path) -> None:
    """A user's own config.yaml is too common a name to replace."""
    if not (folder / CONFIG).is_file():
        return
    with (folder / CONFIG).open("rb") as stream:
        if stream.readline().decode(errors="replace") != _CONFIG_HEADER:
            raise InputError(
                "the run folder holds a config.yaml that recoeval did not write",
                str(folder / CONFIG),
                "choose another output.dir",
            )


def clear_job(folder: Path) -> None:
    check_replaceable(folder)
    for name in (REPORT, VERDICT, PROVENANCE, QUERIES, TITLES, CONFIG):
        with suppress(OSError):
            (folder / name).unlink()


def write_job(folder: Path, results: Results, verdict: Verdict) -> Results:
    """Returns the results with the hashes that the provenance now holds."""
    clear_job(folder)
    queries_hash = hashlib.sha256()

    def hashed_lines() -> Iterator[bytes]:
        for block in write_lines(results):
            queries_hash.update(block)
            yield block

    write_atomic(folder / QUERIES, hashed_lines())
    config = f"{_CONFIG_HEADER}format: {_CONFIG_FILE.version}\n{config_text(results.config)}"
    write_atomic(folder / CONFIG, config.encode())
    if results.titles or results.details:
        titles = {"format": _TITLES_FILE.version, "titles": results.titles}
        titles |= {"details": results.details} if results.details else {}
        write_atomic(folder / TITLES, pretty_json(titles))
    report = pretty_json(results.report.to_json())
    provenance = replace(
        results.provenance,
        report_sha256=hashlib.sha256(report).hexdigest(),
        queries_sha256=queries_hash.hexdigest(),
    )
    write_atomic(folder / PROVENANCE, pretty_json(provenance.to_json()))
    write_verdict(folder, verdict)
    write_atomic(folder / REPORT, report)
    return replace(results, provenance=provenance, folder=folder)


def write_verdict(folder: Path, verdict: Verdict) -> None:
    write_atomic(folder / VERDICT, pretty_json(verdict.to_json()))


def read_verdict(folder: Path, report: Report | None = None) -> Verdict:
    """Version 0.1.0 stored no exit code, which the `report` then completes."""
    path = folder / VERDICT
    verdict = Verdict.from_json(VERDICT_FILE.read(path), VERDICT_FILE, str(path))
    if report is None:
        return verdict
    return replace(verdict, exit_code=max(verdict.exit_code, report.exit_code))


def read_report(folder: Path) -> Report:
    return Report.from_json(REPORT_FILE.read(folder / REPORT), REPORT_FILE, str(folder / REPORT))


def read_provenance(folder: Path) -> JobProvenance:
    path = folder / PROVENANCE
    return JobProvenance.from_json(PROVENANCE_FILE.read(path), PROVENANCE_FILE, str(path))


def read_job(folder: Path) -> Results:
    stored, provenance = REPORT_FILE.read(folder / REPORT), read_provenance(folder)
    _verified(folder / REPORT, provenance.report_sha256)
    report = Report.from_json(stored, REPORT_FILE, str(folder / REPORT))
    lines = _verified(folder / QUERIES, provenance.queries_sha256)
    questions, systems = read_lines(lines, str(folder / QUERIES))
    items = _TITLES_FILE.read(folder / TITLES) if (folder / TITLES).exists() else {}
    titles, details = items.get("titles", {}), items.get("details", {})
    config = read_config(folder)
    return Results(
        report, config, questions, systems, titles, provenance, details=details, folder=folder
    )


def _verified(path: Path, expected: str | None) -> bytes:
    try:
        # Git may have changed the line ends of a committed folder.
        content = path.read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", str(path), _RERUN) from None
    if hashlib.sha256(content).hexdigest() != expected:
        raise InputError("the file has changed since its run wrote it", str(path), _RERUN)
    return content


def read_config(folder: Path) -> Json:
    path = folder / CONFIG
    try:
        stored = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError):
        raise InputError("the run's config is missing or damaged", str(path), _RERUN) from None
    config = _CONFIG_FILE.upgraded(stored, str(path))
    return {key: value for key, value in config.items() if key != "format"}
