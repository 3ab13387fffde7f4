import pytest
import yaml
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.model.settings import as_plain
from tests.support import ROOT


def config(cli, *overrides):
    return yaml.safe_load(cli(*overrides, "--cfg", "job").out)


@settings(max_examples=12)
@given(
    case=st.sampled_from(["dense", "narrow_era", "populate_frequency", "synthetic"]),
    retriever=st.sampled_from(["full", "bounded"]),
    values=st.lists(
        st.sampled_from(
            [
                *("seed=3", "case.limit=4", "case.weights.era=0.5", "case.weights={sonic:1}"),
                *("+drift.tolerance=0.1", "++case.year_min=1990", "~case.artist_max"),
                *("measures=[fill,candidates]", "+output.keep=3", "case.mode='average'"),
            ]
        ),
        unique=True,
        max_size=4,
    ),
)
def test_a_job_equals_what_hydra_composes(tmp_path, case, retriever, values):
    choices = [f"case={case}", f"retriever={retriever}", "strategy=current"]
    overrides = [*choices, "provider=offline", "judge=none", *values]
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        expected = OmegaConf.to_container(compose("config", overrides))
    assert as_plain(expand(overrides, Library(tmp_path)).job_configs[0].tree) == expected


@pytest.mark.slow
def test_every_bundled_option_composes_and_lacks_only_its_required_keys(cli):
    listing = cli("list").json
    for group in ("case", "retriever", "strategy", "provider", "judge", "drift", "experiment"):
        for name, entry in listing[group].items():
            assert entry["about"], f"{group}={name} has no opening comment"
            if entry["requires"]:
                errors = cli(f"{group}={name}", code=2).err
                assert all(f"{group}.{key}" in errors for key in entry["requires"])
            else:
                cli(f"{group}={name}", "--cfg", "job")


@pytest.mark.parametrize(
    "opening",
    [
        "defaults:\n  - override /case: sparse\n",
        "# @package _global_\ndefaults:\n  - override /case: sparse\n  - _self_\n",
        "\ufeff# A comment first.\n# @package _global_\ndefaults:\n  - override /case: sparse\n",
        "defaults:\n  - case: sparse\n",
        "case: sparse\r\n",
    ],
)
@pytest.mark.parametrize("suffix", ["yaml", "yml"])
def test_an_experiment_takes_effect_however_it_is_saved(cli, opening, suffix):
    cli.write(f"experiments/mine.{suffix}", f"{opening}seed: 3\ncase.limit: 4\n")
    resolved = config(cli, "experiment=mine")
    assert (resolved["choices"]["case"], resolved["seed"]) == ("sparse", 3)
    assert resolved["case"]["limit"] == 4


def test_an_experiment_pasted_from_a_web_page_is_read(cli):
    cli.write("experiments/mine.yaml", "```yaml\nseed:\xa03\ncase:\n\xa0\xa0limit: 4\n```\n")
    resolved = config(cli, "experiment=mine")
    assert (resolved["seed"], resolved["case"]["limit"]) == (3, 4)


def test_the_command_line_beats_the_experiment_which_beats_the_case(cli):
    cli.write(
        "experiments/mine.yaml",
        "defaults: [override /case: narrow_era, override /retriever: bounded]\ncase: {limit: 4}",
    )
    assert config(cli, "case=narrow_era")["case"]["limit"] == 5
    assert config(cli, "+experiment=mine")["case"]["limit"] == 4
    assert config(cli, "experiment=mine")["choices"]["retriever"] == "bounded"
    resolved = config(cli, "experiment=mine", "case.limit=3", "retriever=full")
    assert (resolved["case"]["limit"], resolved["choices"]["retriever"]) == (3, "full")


def test_an_experiments_case_values_do_not_survive_another_case(cli):
    cli.write("experiments/own.yaml", "defaults: [override /case: sparse]\ncase: {limit: 4}")
    cli.write("experiments/overlay.yaml", "case: {limit: 4}")
    assert config(cli, "experiment=own", "case=dense")["case"]["limit"] == 10
    assert config(cli, "experiment=overlay", "case=sparse")["case"]["limit"] == 4


def test_an_experiment_inherits_from_another(cli):
    cli.write("experiments/base.yaml", "case: sparse\nseed: 1\nreferences: []")
    cli.write("experiments/child.yaml", "defaults: [base]\nseed: 2")
    resolved = config(cli, "experiment=child")
    assert (resolved["choices"]["case"], resolved["seed"]) == ("sparse", 2)
    assert resolved["references"] == []


def test_the_users_options_come_first_and_their_own_app_config_is_ignored(cli):
    cli.write("conf/config.yaml", "database: postgres")
    cli.write("conf/case/sparse.yaml", "defaults: [dense]\nlimit: 2")
    cli.write("elsewhere/case/tiny.yaml", "defaults: [dense]\nlimit: 1")
    assert config(cli, "case=sparse")["case"]["limit"] == 2
    assert config(cli, "case=tiny", "--config-dir", "elsewhere")["case"]["limit"] == 1


def test_ids_keep_their_spelling_in_yaml_and_on_the_command_line(cli):
    ids = ["007", "010", "1.10", "no", "off", "1_000", "7", "1e3", "1.1"]
    cli.write("experiments/ids.yaml", f"case:\n  seed_items: [{', '.join(ids)}]\n  min_score: 0.50")
    assert config(cli, "experiment=ids")["case"]["seed_items"] == ids
    assert config(cli, "experiment=ids")["case"]["min_score"] == 0.5
    assert config(cli, f"case.seed_items=[{','.join(ids)}]")["case"]["seed_items"] == ids


@pytest.mark.parametrize(
    "path", ["données/été.csv", "run (1).txt", "a#b.txt", "k=v/run.txt", "x~1/数据.txt", "2024.10"]
)
def test_ordinary_paths_need_no_quotes(cli, path):
    assert config(cli, f"case.slices={path}")["case"]["slices"] == path


def test_interpolation_reaches_defaults_and_measure_names_can_be_keys(cli):
    resolved = config(cli, "case.per_seed_limit=${seed}", "drift.min_effect=${drift.alpha}")
    assert (resolved["case"]["per_seed_limit"], resolved["drift"]["min_effect"]) == (7, 0.05)
    for override in ("drift.tolerances={ndcg@10:0.02}", "drift.tolerances.ndcg@10=0.02"):
        assert config(cli, override)["drift"]["tolerances"] == {"ndcg@10": 0.02}


def test_a_value_from_the_environment_is_used_and_never_stored_or_shown(cli, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2-secret")
    monkeypatch.setenv("LENGTH", "3")
    cli.write("hunter2-secret.csv", "query,kind\nrequest,a\n1,a\ndense,a")
    result = cli("case.limit=${oc.env:LENGTH}", "case.slices=${oc.env:PRIVATE}.csv")
    assert result.json["case"]["request"]["limit"] == 3
    assert "${oc.env:LENGTH}" in result.read("config.yaml")
    stored = [path.read_text() for path in (cli.home / "outputs").rglob("*") if path.is_file()]
    assert not any("hunter2" in text for text in stored)
    assert "hunter2" not in cli("seed=${oc.env:PRIVATE}", code=2).err
