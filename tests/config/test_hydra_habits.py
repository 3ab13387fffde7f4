import pytest
import yaml
from omegaconf import OmegaConf

from recoeval.config.interpolation import resolve
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from tests.config.test_composition import config


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-cn", "mine"], "experiment=NAME"),
        (["--config-name=mine"], "experiment=NAME"),
        (["--config-path", "conf"], "--config-dir"),
        (["--info"], "--cfg job"),
        (["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=3"], "hydra/sweeper=optuna is not"),
        (["experiment=tuned"], "hydra/sweeper=optuna is not"),
        (["~case.nonsense"], "nothing to delete"),
        (["~case.limt"], "did you mean ~case.limit?"),
        (["~nonsense"], "nothing to delete"),
        (["~case.weights.limit"], "nothing to delete"),
        (["~drift.tolerances.alpha"], "nothing to delete"),
        (["~measures.99"], "position from 0"),
        (["~measures.fill"], "position from 0"),
        (["~drift"], "drift=NAME"),
    ],
)
def test_what_does_not_apply_says_what_to_use(cli, arguments, expected):
    cli.write("experiments/tuned.yaml", "defaults: [override hydra/sweeper: optuna]")
    assert expected in cli(*arguments, code=2).err


def test_deleting_takes_an_entry_from_a_list_and_lets_an_unset_key_be(cli):
    assert config(cli, "~measures.0")["measures"] == config(cli)["measures"][1:]
    assert config(cli, "measures=[fill,candidates]", "~measures.0")["measures"] == ["candidates"]
    assert list(cli("~references.1").json["references"]) == ["bounded", "exhaustive_oracle"]
    assert config(cli, "~case.max_queries", "~output.dir", "hydra/sweeper=basic") == config(cli)
    cli("-m", "case=shop", "retriever=popular,bm25", "~retriever.chunk_size", "--cfg", "job")


def test_one_job_has_the_run_folder_and_a_sweep_the_sweep_folder(cli):
    folders = ["hydra.run.dir=one", "hydra.sweep.dir=many"]
    assert cli(*folders).folder.name == "one"
    assert cli("-m", *folders).folder.name == "many"


def test_the_printed_config_has_every_key_of_each_option(cli):
    from recoeval.config.groups import OPTION_GROUPS, keys_of

    for job in (["case=shop", "provider=live"], ["case=beir", "case.path=x", "provider=local"]):
        printed = config(cli, *job)
        for group in OPTION_GROUPS:
            assert set(printed[group]) == keys_of(group, printed[group]["type"]) - {"default"}


def test_a_command_that_stands_for_all_experiments_knows_which_exist(cli):
    for name in ("a", "b", "_part", "more/c"):
        cli.write(f"experiments/{name}.yaml", "seed: 1")

    def known(*arguments):
        return expand(arguments, Library(cli.home), multirun=True).known_experiments

    assert known() is None and known("experiment=a") is None
    assert known("experiment=glob(a*)") == known("experiment='a','b'")
    assert known("experiment=a,b") >= {"a", "b", "_part", "more/c", "smoke"}


def levels(shape, first="x"):
    params = {"l0": first}
    for level in range(1, 11):
        params[f"l{level}"] = shape(f"retriever.params.l{level - 1}")
    return params


BOMBS = {
    "lists": levels(lambda key: [f"${{{key}}}"] * 10),
    "maps": levels(lambda key: {f"k{n}": f"${{{key}}}" for n in range(10)}),
    "strings": levels(lambda key: f"${{{key}}}" * 10, ""),
    "long strings": levels(lambda key: f"${{{key}}}" * 10, "x" * 200_000),
    "a long list": {"big": [0] * 1000, "uses": "${retriever.params.big}" * 200},
    "select": levels(lambda key: f"${{oc.select:{key}}}" * 10),
    "decode": levels(lambda key: f"${{oc.decode:'\\${{{key}}}'}}" * 10),
    "decode at once": {
        "big": "x" * 200_000,
        "uses": "${oc.decode:'" + "\\${retriever.params.big}" * 60 + "'}",
    },
    "values": {
        "big": {"a": [0] * 1000},
        "uses": ["${oc.dict.values:retriever.params.big}"] * 200,
    },
}


def write_bomb(cli, params):
    retriever = {"target": "mine:retrieve", "params": params}
    text = yaml.safe_dump({"defaults": [{"override /retriever": "python"}], "retriever": retriever})
    cli.write("experiments/bomb.yaml", text)


@pytest.mark.slow
@pytest.mark.parametrize("params", BOMBS.values(), ids=BOMBS)
def test_references_that_multiply_are_refused_once_for_a_whole_sweep(cli, params):
    write_bomb(cli, params)
    errors = cli("-m", "experiment=bomb", "seed=range(200)", code=2).err
    assert "exceeds the limit on ${...}" in errors and "experiments/bomb.yaml, line" in errors


def test_aliases_in_the_text_for_a_resolver_are_bounded(cli):
    aliases = ", ".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(30))
    write_bomb(cli, {"made": f"${{oc.create:'{{a0: &a0 [x], {aliases}}}'}}"})
    assert "exceeds the limit" in cli("experiment=bomb", code=2).err


@pytest.mark.slow
def test_diff_is_bounded_too(cli):
    from tests.support import commit_all

    write_bomb(cli, {})
    commit_all(cli.home)
    write_bomb(cli, BOMBS["strings"])
    result = cli("diff", "HEAD", code=None)
    assert "exceeds the limit" in result.out + result.err


def test_two_levels_of_ten_references_resolve(cli):
    write_bomb(cli, dict(list(BOMBS["lists"].items())[:3]))
    assert config(cli, "experiment=bomb")["retriever"]["params"]["l2"] == [["x"] * 10] * 10


@pytest.mark.parametrize(
    "text",
    [
        *("${n}", "${.n}", "${map}", "${map.${key}}", "${map[a]}", "${none}", "é ${n}${key} }"),
        *(r"\${n} ${n}", r"\\${n}", "${ n }", "${odd}", "${oc.select:absent,'a, ${n}'}"),
        *("${oc.env:ABSENT_VARIABLE,null}", "${oc.select:absent,[1, {b: ${n}}]}"),
        *(r"${oc.decode:'[\${n}, 2.5]'}", "${oc.decode:null}", "${oc.decode: ${key} }"),
        *(r"${oc.create:'{b: \'\${n}\'}'}", "${oc.create:{b: ${n}}}", "${oc.create:${map}}"),
        *("${oc.dict.values:map}", "${oc.dict.keys:map}"),
    ],
)
def test_counting_leaves_values_as_omegaconf_gives_them(text):
    tree = {"n": 7, "key": "a", "none": None, "odd": r"a,'b} \${n}", "map": {"a": ["${n}"]}}
    tree["value"] = text
    expected = OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
    assert resolve(tree, str, call_resolvers=True) == expected
