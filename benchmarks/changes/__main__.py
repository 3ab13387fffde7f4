"""Gates harmful and harmless changes, and exits with 1 if any gets the wrong colour."""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.changes.scenarios import SCENARIOS
from benchmarks.changes.trials import Row, trials


def _line(row: Row) -> str:
    truth = f"{row['before']:.3f} to {row['after']:.3f}" if "before" in row else ""
    return (
        f"{'ok' if row['right'] else 'WRONG':5} {row['change']:44} {row['expected']:8} "
        f"{row['exit_code']!s:4} {row['status']:13} {truth:14} {row['reason']}"
    )


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.changes", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help="parts of names, such as rag/ or 'search/*gain'"
    )
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    parser.add_argument("--keep", action="store_true", help="keep the repositories")
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(fnmatch(scenario.name, f"*{pattern}*") for scenario in SCENARIOS):
            parser.error(f"no scenario matches {pattern}; see --list")
    chosen = [
        scenario
        for scenario in SCENARIOS
        if any(fnmatch(scenario.name, f"*{pattern}*") for pattern in options.patterns or [""])
    ]
    if options.list:
        print(*(f"{'red' if s.harmful else 'green':5} {s.name}" for s in chosen), sep="\n")
        return 0

    print(f"{'':5} {'change':44} expected exit {'status':13} {'true value':14} first reason")
    rows = []
    with TemporaryDirectory() as scratch:
        folder = Path(mkdtemp(prefix="changes-") if options.keep else scratch).resolve()
        for row in trials(chosen, folder):
            print(_line(row), flush=True)
            rows.append(row)
    for colour, name in (("red", "Harms"), ("green", "Harmless changes")):
        right = [row["right"] for row in rows if row["expected"] == colour]
        print(f"{name} that were {colour}: {sum(right)} of {len(right)}")
    if options.keep:
        print(f"Kept in {folder}/NAME/repository. Use the Python in each one's .venv.")
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
