"""Whoever chooses an option decides its `type`, and which of an experiment's values apply."""

from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.config.test_composition import config
from tests.support import Command, one_hit_job, write_ranks

SAYS_LOCAL = {
    "its body": {"experiments/mine.yaml": "drift: {type: local}"},
    "a dotted key": {"experiments/mine.yaml": "drift.type: none"},
    "beside the same choice": {"experiments/mine.yaml": "drift: gate\ndrift.type: local"},
    "a job": {"experiments/mine.yaml": "jobs: [{drift: {type: local}}]"},
    "a grid": {"experiments/mine.yaml": "hydra.sweeper.params: {drift.type: 'local,none'}"},
    "a parent": {
        "experiments/mine.yaml": "defaults: [_base]",
        "experiments/_base.yaml": "drift: {type: local}",
    },
    "the user's gate": {"experiments/mine.yaml": "seed: 7", "conf/drift/gate.yaml": "alpha: 0.1"},
}


@pytest.mark.parametrize("files", SAYS_LOCAL.values(), ids=SAYS_LOCAL)
def test_a_gate_on_the_command_line_is_a_gate_whatever_a_file_says(cli, files):
    for name, text in files.items():
        cli.write(name, text)
    job = ["experiment=mine", *one_hit_job(cli, [1] * 30)]
    cli(*job, "drift=local")
    cli("accept")
    cli(*job, "drift=gate")
    write_ranks(cli, "run.txt", [5] * 30)
    cli(*job, "drift=gate", code=1)


@pytest.mark.parametrize(
    "overrides", [["drift=gate", "drift={alpha:0.1}"], ["drift.type=local", "drift=gate"]]
)
def test_other_words_of_the_command_line_do_not_undo_a_gate(cli, overrides):
    assert config(cli, *overrides)["drift"]["type"] == "gate"


@cache
def plain_config(*overrides):
    """Without an experiment, so it is the same for every chooser."""
    return config(Command(Path.cwd()), *overrides)


@pytest.mark.parametrize("chooser", ["command line", "sweep", "job", "child"])
@pytest.mark.parametrize("has_choices", [True, False])
@pytest.mark.parametrize(
    "choice",
    [
        *("case=sparse", "case=shop", "retriever=bounded", "strategy=exhaustive_oracle"),
        *("provider=dry", "judge=proxy", "drift=gate", "drift=strict", "strategy=novel"),
    ],
)
def test_a_chosen_option_beats_a_pasted_one(cli, choice, has_choices, chooser):
    cli.write("conf/drift/strict.yaml", "defaults: [gate]\ntolerance: 0.01")
    cli.write("conf/strategy/novel.yaml", "defaults: [current]\nweights: {novelty: 0.9}")
    group, name = choice.split("=")
    pasted = plain_config()
    kept = [group, "choices"] if has_choices else [group]
    text = yaml.safe_dump({key: pasted[key] for key in kept})
    cli.write("experiments/mine.yaml", text + f"jobs: [{{{group}: {name}}}]" * (chooser == "job"))
    cli.write("experiments/child.yaml", f"defaults: [mine]\n{group}: {name}")
    arguments = {
        "command line": ["experiment=mine", choice],
        "sweep": ["-m", "experiment=mine", f"{choice},{name}", "seed=7"],
        "job": ["experiment=mine"],
        "child": ["experiment=child"],
    }[chooser]
    resolved = next(yaml.safe_load_all(cli(*arguments, "--cfg", "job").out))
    assert resolved[group] == plain_config(choice)[group]
    assert resolved["choices"][group] == name


def test_an_option_for_the_whole_job_does_not_set_the_type_of_a_chosen_one(cli):
    whole = "# @package _global_\nstrategy: {type: exhaustive_oracle}\nretriever: {type: full}"
    cli.write("conf/strategy/whole.yaml", whole)
    assert config(cli, "strategy=whole", "retriever=bounded")["retriever"]["type"] == "bounded"


def test_values_for_the_chosen_type_and_the_rule_of_the_gate_are_kept(cli):
    cli.write(
        "experiments/mine.yaml",
        "retriever: {type: file, path: run.txt}\ndrift: {type: local, alpha: 0.2}",
    )
    resolved = config(cli, "experiment=mine", "retriever=file", "drift=gate")
    assert (resolved["retriever"]["path"], resolved["drift"]["alpha"]) == ("run.txt", 0.2)


def test_a_type_without_its_option_runs_under_the_options_name_and_says_so(cli):
    cli.write("experiments/mine.yaml", "retriever: {type: bounded}")
    assert "override /retriever: bounded" in cli("experiment=mine").err
    assert (cli.home / "outputs/baselines/mine/dense/full+current/seed-7.json").exists()


@pytest.mark.parametrize(
    "job",
    [
        ["case=sparse", "retriever=bounded", "case.limit=4"],
        ["case=shop", "retriever=ease", "case.max_queries=20"],
        ["case=golden_qa", "case.max_queries=5"],
        ["case=duo", "strategy=bridge_fit", "provider=offline"],
    ],
    ids=lambda job: job[0],
)
def test_a_pasted_config_is_the_same_job_under_the_experiments_name(cli, job):
    original = cli(*job)
    baselines = cli.home / "outputs/baselines"
    (baseline,) = baselines.rglob("*.json")
    cli.write("experiments/stored.yaml", original.read("config.yaml"))
    cli.write("experiments/printed.yaml", cli(*job, "--cfg", "job").out)
    for name in ("stored", "printed"):
        again = cli(f"experiment={name}")
        assert again.json["fingerprints"] == original.json["fingerprints"]
        assert again.json["system"] == original.json["system"]
        assert (baselines / name / baseline.relative_to(baselines)).exists()


@pytest.mark.parametrize(("old", "new"), [("replay", "live"), ("live", "replay"), ("live", "dry")])
def test_the_cap_and_the_cassette_survive_a_change_of_provider(cli, old, new):
    values = {"cassette": "mine.jsonl", "max_usd": 0.5, "model": "m", "repeats": 2}
    text = yaml.safe_dump({"defaults": [{"override /provider": old}], "provider": values})
    cli.write("experiments/mine.yaml", text)
    cli.write("experiments/pasted.yaml", cli("experiment=mine", "--cfg", "job").out)
    for name in ("mine", "pasted"):
        provider = config(cli, f"experiment={name}", f"provider={new}")["provider"]
        assert provider["type"] == new and values.items() <= provider.items()
        assert new != "live" or provider["max_tokens"] == 2048


def test_a_value_that_means_something_else_to_the_new_option_is_dropped(cli):
    cli.write("conf/provider/other.yaml", "defaults: [live]\nmodel: theirs")
    cli.write("conf/retriever/newer.yaml", "defaults: [file]\npath: newer.txt")
    cli.write(
        "experiments/mine.yaml",
        """
        defaults: [override /provider: live, override /retriever: file]
        provider: {model: served, max_calls: 3}
        retriever: {path: older.txt}
        """,
    )
    other = config(cli, "experiment=mine", "provider=other", "retriever=newer")
    assert (other["provider"]["model"], other["provider"]["max_calls"]) == ("theirs", 3)
    assert other["retriever"]["path"] == "newer.txt"
    local = config(cli, "experiment=mine", "provider=local")
    assert local["provider"] == config(cli, "provider=local")["provider"]
