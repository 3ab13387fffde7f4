import recoeval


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


def test_help_and_version(cli):
    assert "recoeval accept" in cli("--help").out
    assert cli("--version").out == f"recoeval {recoeval.__version__}\n"
