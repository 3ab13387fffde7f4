"""The benchmark of changes counts only a real harm with a red verdict as caught."""

from benchmarks.changes.projects import SEARCH, comment
from benchmarks.changes.scenarios import SCENARIOS, harm, harmless, no_titles
from benchmarks.changes.trials import trials


def test_each_scenario_has_a_name_of_its_own():
    assert len({scenario.name for scenario in SCENARIOS}) == len(SCENARIOS)


def test_only_the_right_verdict_on_a_rightly_labelled_change_counts(tmp_path):
    scenarios = [
        harm(SEARCH, "caught", no_titles),
        harmless(SEARCH, "passed", comment("engine.py")),
        harm(SEARCH, "missed", no_titles, keys=("drift=none",)),
        harm(SEARCH, "refused", no_titles, keys=("drift=gate", "no_such_key=1")),
        harm(SEARCH, "mislabelled", comment("engine.py")),
    ]
    rows = list(trials(scenarios, tmp_path))
    assert [(row["right"], row["exit_code"]) for row in rows] == [
        (True, 1),
        (True, 0),
        (False, 0),
        (False, 2),
        (False, None),
    ]
    assert rows[0]["after"] < rows[0]["before"] == rows[1]["after"]
    assert rows[-1]["reason"].startswith("mislabelled")
