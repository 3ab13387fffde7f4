"""Every kind of case has the fingerprints and the per-query digests that release 0.2.0 gave it.

`fingerprints.json` is what `hashes_under` returns for that release. It must never be regenerated
from newer code.
"""

import json
from pathlib import Path

from tests.release.running import python
from tests.release.small_cases import CASES, write_data
from tests.support import ROOT

_LOG = CASES["interactions"]
JOBS = [
    *CASES.values(),
    "case=trio",
    "case=sparse",
    "case=golden_qa case.holdout=0.3 case.part=validation",
    "case=catalog case.path=tracks.csv case.seed_items=[t1,t2]",
    f"{CASES['qrels']} case.queries=topics.tsv case.relevant_from=2",
    f"{_LOG} case.users=users.csv case.constraints=[{{field:genre,match_user:taste}}]",
    f"{_LOG} case.split=leave_last case.graded=true case.max_queries=5",
    f"{_LOG} case.split=random",
    f"{_LOG} case.split=next_item case.users=users.csv",
    f"{_LOG} case.columns.session=visit case.split=next_item",
    f"{_LOG} case.columns.session=visit case.split=leave_last",
    f"{_LOG} case.folds=3 case.horizon=2d case.users=users.csv case.graded=true",
    f"{_LOG} case.folds=2 case.horizon=2d case.split=next_item case.max_queries=60",
    "case=shop case.folds=3 case.horizon=14d case.max_queries=200",
]
_HASHES = """
import hashlib, json, sys
from pathlib import Path
from recoeval.cli.main import main

found = {}
for job in json.loads(sys.argv[1]):
    assert main([*job.split(), "drift=none", "output.format=json"]) == 0, job
    folder = Path(Path("outputs/latest").read_text().strip())
    prints = json.loads((folder / "report.json").read_text())["fingerprints"]
    lines = map(json.loads, (folder / "queries.jsonl").read_text().splitlines())
    digests = " ".join(line["digest"] for line in lines if line["system"] == "system")
    found[job] = {name: prints[name] for name in ("inputs", "measures", "system")}
    found[job]["digests"] = hashlib.sha256(digests.encode()).hexdigest()
Path("found.json").write_text(json.dumps(found, indent=2))
"""


def hashes_under(root, folder):
    write_data(folder)
    python(root, folder, _HASHES, json.dumps(JOBS))
    return json.loads((folder / "found.json").read_text())


def test_every_kind_of_case_is_hashed_as_in_the_release(tmp_path):
    released = json.loads(Path(__file__).with_name("fingerprints.json").read_text())
    found = hashes_under(ROOT, tmp_path)
    # The formulas of the measures of answers have been revised since.
    assert found[CASES["traces"]].pop("measures") != released[CASES["traces"]].pop("measures")
    assert found == released
