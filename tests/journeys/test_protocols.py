import json
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT

BUDAPEST = Path(__file__).with_name("protocol") / "budapest_reconstruction.json"
BRIDGES = {"Run Lola Run", "Scott Pilgrim vs. the World", "Baby Driver"}
CHECKS = {
    "response-shape",
    "bounded-selection",
    "bridge-selection",
    "participant-names",
    "alex-representation",
    "sam-representation",
    "specific-explanation",
}
GOOD = (
    "Alex gets a playful love story told three times over, and Sam gets a kinetic sprint through "
    "Berlin that never lets up. It is short enough for an easy evening."
)
OFFLINE = ("provider=offline", "strategy=bridge_fit")
LUNCH = """
    prompt: Pick a lunch under ${budget}, at ${oc.env:HOME}.
    people:
      - {name: Mary Jo, signals: "spicy, quick"}
      - {name: 007, signals: [fresh], tone: not greasy}
    constraints: [{field: price, max: 12}]
    candidates:
      - {title: Chips, traits: [quick, greasy], fields: {price: 4}}
      - title: Summer rolls
        id: rolls
        description: Fresh herbs and a spicy dip; never greasy.
        fields: {price: 9.50}
        role: bridge
        signals: {Mary Jo: [spicy], 007: [fresh]}
    checks:
      specific-explanation: false
      no-counting: {none_of: [wishes]}
    questions: [Would you eat it?]
"""


def failed(outcome):
    return {name for name, held in outcome.json["system"]["checks"].items() if not held}


def statuses(outcome):
    return outcome.json["status"], outcome.json["review_status"]


def respond(cli, code, **response):
    cli.write("response.jsonl", json.dumps({"query": "pick", **response}))
    return cli("case=duo", "strategy=file", "strategy.path=response.jsonl", code=code)


def as_json(title, description=GOOD):
    return json.dumps({"title": title, "description": description})


@pytest.mark.parametrize("case", ["duo", "trio"])
def test_the_default_run_is_dry(cli, case):
    outcome = cli(f"case={case}")
    assert statuses(outcome) == ("protocol-ready", "not-run")
    assert outcome.json["provider"]["calls"] == 0
    assert outcome.json["provider"]["planned_calls"]["total"] == 1
    assert list(outcome.json["case"]["checks"].values()) == [True] * 4
    assert len(outcome.json["case"]["review_questions"]) == 3
    assert outcome.json["human"] == {"fair_compromise": "unmeasured"}
    assert "warning" not in outcome.err


def test_a_fluent_answer_with_a_weak_pick_passes_six_of_seven_and_is_blocked(cli):
    outcome = cli("case=duo", "strategy=file", f"strategy.path={BUDAPEST}", code=1)
    assert set(outcome.json["system"]["checks"]) == CHECKS
    assert failed(outcome) == {"bridge-selection"}
    assert outcome.measures["checks_passed"] == pytest.approx(6 / 7)
    assert statuses(outcome) == ("automated-checks-failed", "blocked-by-automated-checks")


@pytest.mark.parametrize(
    "response",
    [
        {"text": as_json("Run Lola Run")},
        {"text": as_json(" run  lola RUN ")},
        {"text": f"```json\n{as_json('Baby Driver')}\n```"},
        {"text": as_json("Run Lola Run"), "items": ["Run Lola Run"]},
        {"text": GOOD, "items": ["Run Lola Run", "The Grand Budapest Hotel"]},
        {"text": as_json("Baby Driver", "ALEX: playful. Sam's bold. ".ljust(120, "."))},
    ],
)
def test_a_passing_response_awaits_its_owner(cli, response):
    outcome = respond(cli, 0, **response)
    assert statuses(outcome) == ("awaiting-owner-review", "pending-owner-review")
    assert outcome.json["human"] == {"fair_compromise": "unmeasured"}


PICK = {"bounded-selection", "bridge-selection"}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"text": as_json("Amélie")}, PICK),
        ({"text": GOOD, "items": ["Amélie"]}, PICK),
        ({"text": GOOD}, PICK | {"response-shape"}),
        ({"text": as_json("Run Lola Run")[:-9]}, CHECKS),
        ({"text": as_json("Run Lola Run", 5)}, CHECKS - PICK),
        ({"items": ["Run Lola Run"]}, CHECKS - PICK),
        ({"text": as_json("Run Lola Run"), "items": ["Baby Driver"]}, {"response-shape"}),
        ({"text": as_json("Baby Driver", GOOD.replace("Sam", "the same"))}, {"participant-names"}),
        (
            {"text": as_json("Baby Driver", GOOD.replace("kinetic", "boldly"))},
            {"sam-representation"},
        ),
        (
            {"text": as_json("Baby Driver", GOOD.replace("playful", "warm"))},
            {"alex-representation"},
        ),
        (
            {"text": as_json("Baby Driver", "Alex: playful. Sam: bold. ".ljust(119, ".") + "  ")},
            {"specific-explanation"},
        ),
    ],
)
def test_each_fault_fails_its_own_checks(cli, response, expected):
    outcome = respond(cli, 1, **response)
    assert failed(outcome) == expected
    assert statuses(outcome) == ("automated-checks-failed", "blocked-by-automated-checks")


@pytest.mark.parametrize(
    ("override", "check"),
    [
        ("case.people.sam.signals=[]", "valid-people"),
        ("case.people.sam.name=ALEX", "valid-people"),
        ("case.candidates.0.title='baby driver'", "unique-candidates"),
        ("case.candidates.0.title='Baby Driver'", "unique-candidates"),
        ("case.candidates.3.fields.minutes=126", "candidates-within-constraints"),
        ("case.candidates.3.fields.minutes=null", "candidates-within-constraints"),
        ("case.candidates.1.fields.genres=[Horror]", "candidates-within-constraints"),
        ("case.candidates.1.fields.genres='action, horror'", "candidates-within-constraints"),
        ("case.candidates.3.role=Bridge", "bridges-for-everyone"),
        ("case.people.kim.signals=[calm]", "bridges-for-everyone"),
    ],
)
def test_a_broken_protocol_runs_no_system(cli, override, check):
    outcome = cli("case=duo", *OFFLINE, override, code=1)
    assert [name for name, held in outcome.json["case"]["checks"].items() if not held] == [check]
    assert outcome.json["system"]["examples"] == []
    assert check in outcome.err


def test_bridge_fit_ranks_by_the_least_satisfied_person(cli):
    outcome = cli("case=duo", *OFFLINE)
    (line,) = outcome.queries
    assert line["items"][0] in BRIDGES
    assert not failed(outcome)
    shares = line["evidence"]["signals"]
    assert line["scores"] == list(map(min, shares["Alex"], shares["Sam"]))
    assert line["scores"] == sorted(line["scores"], reverse=True)
    assert any("No model wrote" in note for note in outcome.json["observations"])


def test_bridge_fit_follows_the_profiles(cli):
    def pick(*overrides, code):
        return cli("case=duo", *OFFLINE, "drift=none", *overrides, code=code).queries[0]["items"][0]

    assert pick("case.people.sam.signals=[witty,melancholy]", code=1) == "The Grand Budapest Hotel"
    assert pick("case.people.alex.signals=[musical,romantic]", code=0) == "Baby Driver"


def test_bridge_fit_does_not_follow_the_roles(cli):
    before = cli("case=duo", *OFFLINE, "drift=none")
    swapped = [f"case.candidates.{index}.role=valid" for index in range(3)]
    swapped += ["case.candidates.3.role=bridge", "case.candidates.3.signals={alex:[a],sam:[b]}"]
    after = cli("case=duo", *OFFLINE, "drift=none", *swapped, code=1)
    assert after.queries[0]["items"] == before.queries[0]["items"]
    assert failed(after) == {"bridge-selection"}
    assert any("roles may not hold" in note for note in after.json["observations"])


def test_three_people_get_a_check_each(cli):
    outcome = cli("case=trio", *OFFLINE)
    named = {name for name in outcome.json["system"]["checks"] if name.endswith("representation")}
    assert named == {"badger-representation", "fox-representation", "owl-representation"}


@pytest.mark.parametrize("as_option", [False, True])
def test_a_protocol_of_ones_own(cli, as_option):
    if as_option:
        cli.write("conf/case/lunch.yaml", "    defaults: [_protocol, _self_]" + LUNCH)
    else:
        cli.write("lunch.yaml", LUNCH)
    case = ["case=lunch"] if as_option else ["case=protocol", "case.path=lunch.yaml"]
    outcome = cli(*case, *OFFLINE, "output.keep=${seed}", code=1)
    (line,) = outcome.queries
    assert line["question"].startswith("Pick a lunch under ${budget}, at ${oc.env:HOME}.")
    assert line["items"] == ["rolls", "Chips"]
    assert line["evidence"]["wishes_met"]["007"] == [["fresh", "not greasy"], []]
    assert outcome.json["case"]["name"] == "lunch"
    assert outcome.json["case"]["review_questions"] == ["Would you eat it?"]
    assert failed(outcome) == {"no-counting"}
    assert {"mary-jo-representation", "007-representation"} < set(outcome.json["system"]["checks"])
    assert "specific-explanation" not in outcome.json["system"]["checks"]


def test_a_copy_of_an_option_is_a_protocol_file_and_takes_the_same_overrides(cli):
    shutil.copy(ROOT / "conf/case/duo.yaml", "copy.yaml")
    for overrides in ([], ["case.people.sam.tone=[loud]"], ["case.people.sam=null"]):
        copy = cli("case=protocol", "case.path=copy.yaml", *overrides)
        assert copy.json["fingerprints"] == cli("case=duo", *overrides).json["fingerprints"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("role: bridge", "rol: bridge", ["line 12", "did you mean role?"]),
        ("role: bridge", "role: best", ["line 12", "'bridge' or 'valid'"]),
        ("{title: Chips, ", "{", ["line 7", "title is required"]),
        ("{none_of: [wishes]}", "{}", ["line 16", "a check needs one of"]),
        ("specific-explanation", "specific-explanations", ["did you mean specific-explanation?"]),
        ("specific-explanation", "bounded-selection", ["cannot be changed"]),
        ("field: price", "field: prize", ["did you mean price?"]),
    ],
)
def test_mistakes_in_a_protocol_file_are_located(cli, old, new, said):
    cli.write("lunch.yaml", LUNCH.replace(old, new))
    error = cli("case=protocol", "case.path=lunch.yaml", code=2).err
    assert all(words in error for words in said), error


def test_the_prompt_file_is_part_of_the_system_fingerprint(cli):
    def fingerprints(name, text):
        cli.write(name, text)
        return cli("case=duo", f"strategy.prompt={name}").json["fingerprints"]

    first, changed = fingerprints("a.txt", "Be fair."), fingerprints("a.txt", "Be bold.")
    assert first["system"] != changed["system"]
    assert first["inputs"] == changed["inputs"]
    assert fingerprints("b.txt", "Be fair.\r\n") == first
    bundled = (ROOT / "recoeval/systems/prompts/llm_pick.txt").read_text()
    assert fingerprints("c.txt", bundled) == cli("case=duo").json["fingerprints"]


def test_a_reply_is_shown_as_its_pick_and_description(cli):
    summary = respond(cli, 0, text=as_json("Run Lola Run")).read("summary.md")
    assert f"Run Lola Run\n\n{GOOD}" in summary and "No items" not in summary
    summary = respond(cli, 1, text='{"title": "Run Lola Run", "why": "Fast."}').read("summary.md")
    assert "Fast." in summary and "No items" not in summary


def test_each_failed_check_says_why(cli):
    assert "check_failures" not in respond(cli, 0, text=as_json("Run Lola Run")).json["system"]
    outcome = respond(cli, 1, text=as_json("The Grand Budapest Hotel", "Alex finds it playful."))
    reasons = outcome.json["system"]["check_failures"]
    assert set(reasons) == failed(outcome)
    assert reasons["participant-names"] == 'does not mention "Sam"'
    assert reasons["specific-explanation"] == "needs at least 120 characters, has 22"
    assert '"kinetic"' in reasons["sam-representation"]
    assert "the pick is not a bridge" in outcome.read("summary.md")
    misnamed = respond(cli, 1, text=json.dumps({"title": "Run Lola Run", "explanation": GOOD}))
    assert 'no "description"' in misnamed.json["system"]["check_failures"]["response-shape"]
