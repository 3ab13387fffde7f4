"""What releases stored under redaction, and the keys that later versions supply."""

import json
import shutil

from recoeval.store.baseline_file import read_baseline
from recoeval.store.migrations import completed_report
from tests.support import ROOT


def test_accepting_over_a_baseline_without_a_key_compares_with_it_and_then_has_one(cli):
    shutil.copytree(ROOT / "tests/stored/format-2", cli.home, dirs_exist_ok=True)
    path = next((cli.home / "experiments/baselines/hashed").rglob("*.json"))
    old = read_baseline(path)
    cli("experiment=hashed", "drift=gate")
    assert "replaces: unchanged" in cli("accept").out
    new = read_baseline(path)
    assert json.loads(path.read_text())["format"] == 3
    assert len(old.query_ids) == 70 and set(old.query_ids).isdisjoint(new.query_ids)
    assert sorted(old.values["novelty"]) == sorted(new.values["novelty"])


def test_an_old_report_counts_a_slice_as_named_only_where_its_config_says_so():
    def unnamed(**case):
        config = {"case": {"slices": None} | case, "output": {"redact": True}}
        report = completed_report({"case": {}}, config, ["history=1-4", "owner=Ada Quill"])
        return report["case"]["unnamed_slices"]

    assert unnamed(type="traces") == unnamed(type="interactions", users="users.csv") == ["owner"]
    assert unnamed(type="traces", slice_by=["owner"]) == []
    assert unnamed(type="interactions", users="users.csv", slices=["owner"]) == []
