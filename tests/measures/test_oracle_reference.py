import pytest


@pytest.mark.parametrize("name", ["full+exhaustive_oracle", "mine", "everything+mine"])
def test_the_oracle_is_known_under_any_name(cli, name):
    cli.write("conf/strategy/mine.yaml", "defaults: [exhaustive_oracle]")
    cli.write("conf/retriever/everything.yaml", "defaults: [full]")
    job = ["case=narrow_era", "retriever=bounded"]
    expected = cli(*job, "references=[exhaustive_oracle]").measures
    assert expected["oracle_overlap"] is not None
    assert cli(*job, f"references=[bounded+exhaustive_oracle,{name}]").measures == expected


def test_neither_a_cut_pool_nor_the_name_alone_makes_an_oracle(cli):
    assert cli("references=[bounded+exhaustive_oracle]").measures["oracle_overlap"] is None
    cli.write("conf/strategy/exhaustive_oracle.yaml", "defaults: [sonic_novelty_baseline]")
    assert cli("references=[exhaustive_oracle]").measures["oracle_overlap"] is None
