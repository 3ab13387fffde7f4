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
from recoeval.core.stored import read_stored
from recoeval.evaluation.query_lines import read_lines, write_lines
from recoeval.evaluation.results import FORMAT, Json, Results

REPORT, QUERIES, CONFIG = "report.json", "queries.jsonl", "config.yaml"
PROVENANCE, VERDICT, TITLES = "provenance.json", "verdict.json", "titles.json"
_CONFIG_HEADER = f"# The resolved config of a recoeval job.\nformat: {FORMAT}\n"
_RERUN = "run the job again"


def config_text(config: Mapping[str, Any]) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump(dict(config), Dumper=dumper, allow_unicode=True)
    return text


def _is_ours(config: Path) -> bool:
    with config.open("rb") as stream:
        return stream.readline().decode(errors="replace") == _CONFIG_HEADER.splitlines(True)[0]


def check_replaceable(folder: Path) -> None:
    """A user's own config.yaml is too common a name to replace."""
    if (folder / CONFIG).is_file() and not _is_ours(folder / CONFIG):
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


def write_job(folder: Path, results: Results, verdict: Json) -> Results:
    """Returns the results with the hashes that the provenance now holds."""
    clear_job(folder)
    queries_hash = hashlib.sha256()

    def hashed_lines() -> Iterator[bytes]:
        for block in write_lines(results):
            queries_hash.update(block)
            yield block

    write_atomic(folder / QUERIES, hashed_lines())
    write_atomic(folder / CONFIG, (_CONFIG_HEADER + config_text(results.config)).encode())
    if results.titles:
        write_atomic(folder / TITLES, pretty_json({"format": FORMAT, "titles": results.titles}))
    report = pretty_json(results.report)
    provenance = results.provenance | {
        "format": FORMAT,
        "report_sha256": hashlib.sha256(report).hexdigest(),
        "queries_sha256": queries_hash.hexdigest(),
    }
    write_atomic(folder / PROVENANCE, pretty_json(provenance))
    write_atomic(folder / VERDICT, pretty_json(verdict))
    write_atomic(folder / REPORT, report)
    return replace(results, provenance=provenance)


def read_verdict(folder: Path) -> Json:
    return read_stored(folder / VERDICT, "verdict", FORMAT, _RERUN)


def read_job(folder: Path) -> Results:
    report = read_stored(folder / REPORT, "report", FORMAT, _RERUN)
    provenance = read_stored(folder / PROVENANCE, "provenance", FORMAT, _RERUN)
    _verified(folder / REPORT, provenance.get("report_sha256"))
    questions, systems = read_lines(_verified(folder / QUERIES, provenance.get("queries_sha256")))
    titles = {}
    if (folder / TITLES).exists():
        titles = read_stored(folder / TITLES, "table of titles", FORMAT, _RERUN).get("titles", {})
    return Results(report, _read_config(folder / CONFIG), questions, systems, titles, provenance)


def _verified(path: Path, expected: object) -> bytes:
    try:
        # Git may have changed the line ends of a committed folder.
        content = path.read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", str(path), _RERUN) from None
    if hashlib.sha256(content).hexdigest() != expected:
        raise InputError("the file has changed since its run wrote it", str(path), _RERUN)
    return content


def _read_config(path: Path) -> Json:
    try:
        config = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError):
        config = None
    if not isinstance(config, dict) or config.pop("format", None) != FORMAT:
        raise InputError("the run's config is missing or damaged", str(path), _RERUN)
    return config
