import pytest

import recoeval


@pytest.mark.slow
def test_list_says_what_fits_each_case_including_the_users_own(cli):
    cli.write("conf/case/mine.yaml", "# My short lists.\ndefaults: [dense]\nlimit: 3")
    cases = cli("list").json["case"]
    assert cases["mine"]["about"] == "My short lists."
    assert "bounded" in cases["mine"]["fits"]["retriever"]
    assert "bm25" not in cases["mine"]["fits"]["retriever"]
    assert "bm25" in cases["golden_qa"]["fits"]["retriever"]
    assert cases["qrels"]["requires"] == ["path"]


def test_list_reads_a_case_of_the_users_files_on_request(cli):
    cli.write("qrels.txt", "q 0 a 1")
    listed = cli("list", "case=qrels", "case.path=qrels.txt").json["case"]
    assert list(listed) == ["qrels"] and listed["qrels"]["offers"] == ["judgments"]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["dense", "shop"])
def test_list_and_planning_agree_on_every_pair(cli, case):
    listed = cli("list", f"case={case}").json["case"][case]
    retrievers = ["full", "bounded", "none", "popular", "bm25"]
    strategies = ["as_is", "mmr", "current"]
    grid = [f"retriever={','.join(retrievers)}", f"strategy={','.join(strategies)}"]
    quick = ["case.max_queries=2", "references=[]", "drift=none"]
    jobs = cli("-m", f"case={case}", *grid, *quick, code=None).json["jobs"]
    systems = [job["report"]["system"] for job in jobs if job.get("report")]
    ran = {(system["retriever"], system["strategy"]) for system in systems}
    pairs = listed["retrievers_by_strategy"]
    assert ran == {(r, s) for r in retrievers for s in strategies if r in pairs.get(s, ())}
    fits = listed["fits"]
    offered = {(r, s) for r in fits["retriever"] for s in fits["strategy"]}
    assert set() < {(r, s) for r, s in offered if r in retrievers and s in strategies} <= ran


def test_list_imports_none_of_the_users_code(cli):
    cli.write("mine.py", "open('imported', 'w')")
    cli.write("conf/retriever/mine.yaml", "defaults: [python]\ntarget: mine:retrieve")
    assert "mine" in cli("list", "case=dense").json["case"]["dense"]["fits"]["retriever"]
    assert not (cli.home / "imported").exists()


def test_help_and_version(cli):
    assert "recoeval accept" in cli("--help").out
    assert cli("--version").out == f"recoeval {recoeval.__version__}\n"
