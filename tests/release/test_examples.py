"""The Python examples in the manual of a release give the same results there and here."""

import json
import re
import shlex
import sys

import pytest

from tests.journeys.test_manual import FENCE
from tests.release.running import commands, python
from tests.release.test_stored import holds
from tests.support import ROOT, Command

_API = """
import json
from example import report, values, verdict
import test_mine

test_mine.test_contract()
print(json.dumps({
    "values": [values, values.per_query, values.violations, values.tie_ranges],
    "verdict": {key: verdict[key] for key in ("status", "comparison", "violations")},
    "texts": [type(text).__name__ for text in verdict["reasons"] + verdict["notes"]],
    "report": [report["fingerprints"], report["system"]],
    "outcome": [report.exit_code, report.verdict["status"]],
}))
"""
_USES_AN_EXAMPLE = re.compile(r"(?m)^(?:python -m )?recoeval (.*(?:\.target=|serve\.py).*)$")


@pytest.fixture
def sides(release, tmp_path):
    """Each copy of recoeval, with a folder that holds the manual's files."""
    found = [(release, tmp_path / "released"), (ROOT, tmp_path / "current")]
    for _, title, body in blocks(release):
        for _, folder in found if title else ():
            Command(folder).write(title, body)
    return found


def blocks(release):
    pages = ("python-api", "own-system", "protocols", "interactions")
    return [b for page in pages for b in FENCE.findall((release / f"docs/{page}.md").read_text())]


def test_the_api_and_the_contract_checks(sides):
    old, new = (json.loads(python(root, folder, _API)) for root, folder in sides)
    assert holds(new, old)


def test_the_plugins(release, sides):
    scripts = "".join(body for language, _, body in blocks(release) if language == "sh")
    jobs = [shlex.split(line) for line in _USES_AN_EXAMPLE.findall(scripts)]
    assert len(jobs) == {"0.1.0": 6, "0.2.0": 7}[release.name]
    jobs = [[word.replace("[python,", f"['{sys.executable}',") for word in job] for job in jobs]
    results = []
    for root, folder in sides:
        printed = commands(root, folder, *jobs, ["case=shop", "case.write_split=split"])
        python(root, folder, "import rank")
        # The split keeps the log's order, which orders the example's tied items in another way.
        run, first = folder / "run.csv", sides[0][1] / "run.csv"
        assert sorted(run.read_text().splitlines()) == sorted(first.read_text().splitlines())
        run.write_bytes(first.read_bytes())
        printed += commands(root, folder, ["case=shop", "retriever=file", "retriever.path=run.csv"])
        reports = map(json.loads, printed)
        results.append(
            [(report["fingerprints"], report["system"]["measures"]) for report in reports]
        )
    assert results[0] == results[1]
