"""Benchmark reports: what was measured, with where and when."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recoeval.io.files import write_atomic
from recoeval.model.hashing import pretty_json
from recoeval.model.records.results import Provenance
from recoeval.pipeline.provenance import repository_state, stamped

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks" / "peers"
REPORTS = ROOT / "benchmarks" / "reports"


class UnavailableError(Exception):
    """A peer, a model or a data set is not on this machine."""


def public_data(name: str) -> Path:
    folder = Path(os.environ.get("RECOEVAL_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.exists():
        raise UnavailableError(f"set RECOEVAL_TEST_DATA to a folder that holds {name}")
    return folder.resolve()


def read_report(name: str) -> Json:
    path = REPORTS / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {"format": 1, "parts": {}}


def record(name: str, parts: Mapping[str, Callable[[Path], list[Json]]]) -> None:
    """Runs the parts named on the command line, or all. Each keeps its own provenance."""
    parser = argparse.ArgumentParser(name)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    for part in chosen:
        try:
            with TemporaryDirectory() as scratch:
                rows = parts[part](Path(scratch))
        except UnavailableError as error:
            print(f"{part}: not run, so its earlier figures stay: {error}", file=sys.stderr)
            continue
        print(*(f"{part}: {json.dumps(row)}" for row in rows), sep="\n")
        report = read_report(name)
        report["parts"][part] = {
            "rows": rows,
            "provenance": stamped(Provenance(), repository_state()).to_json(),
        }
        write_atomic(REPORTS / f"{name}.json", pretty_json(report))
