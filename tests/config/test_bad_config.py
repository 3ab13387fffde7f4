import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.yaml_files import parse_yaml
from recoeval.model.errors import InputError


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["sede=1"], "did you mean seed?"),
        (["+sede=1"], "did you mean seed?"),
        (["case.limt=3"], "did you mean case.limit?"),
        (["limit=3"], "did you mean case.limit?"),
        (["strategy.weights.sonc=1"], "did you mean strategy.weights.sonic?"),
        (["case=denes"], "did you mean case=dense?"),
        (["case=../../etc/passwd"], "there is no case="),
        (["experiment=nothing"], "there is no experiment=nothing"),
        (["measures=[ndgc@5]"], "did you mean ndcg@5?"),
        (["references=[bouned]"], "did you mean bounded?"),
        (["case=qrels"], "case.path is required"),
        (["seed=true"], "a number is needed"),
        (["seed=-1"], "greater than or equal to 0"),
        (["case.limit=100000000000000000000"], "too large"),
        (["drift.tolerance=nan"], "finite"),
        (["drift.tolerances={mrr:0.1}"], "not among this job's measures"),
        (["seed=1,2"], "add -m"),
        (["seed=${nothing}"], "cannot resolve seed"),
        (["seed=${oops"], "seed"),
        (["-m", "seed=range(1,1000000000)"], "limited to 100,000 jobs"),
        (["-m", "seed=range(400)", "case.limit=range(1,400)"], "limited to 100,000 jobs"),
        (["-m", "seed=interval(0,1)"], "cannot run over an interval"),
        (["-m", "hydra/launcher=nothing"], "joblib"),
        (["-m", "hydra/launcher=joblib", "hydra.launcher.n_job=2"], "n_job"),
        (["hydra.job.chdir=true"], "no effect"),
        (["measures=[]"], "nothing would be measured"),
        (["measures=[mrr]"], "needs relevance judgments"),
        (["strategy=as_is"], "needs a ranked list"),
        (["case.constraints=[{field:yaer,min:1}]"], "did you mean year?"),
        (["case.constraints=[{field:styles,min:1}]"], "a range needs numbers"),
        (["case.constraints=[{field:year}]"], "needs min, max"),
        (["output.resume=true"], "output.dir=RUN"),
        (["acept"], "did you mean accept?"),
        (["--nothing"], "--help"),
    ],
)
def test_a_mistake_exits_2_with_cause_place_and_fix(cli, overrides, expected):
    result = cli(*overrides, code=2)
    assert expected in result.err
    assert "at:" in result.err and "fix:" in result.err
    assert not result.out and not (cli.home / "outputs").exists()


def test_every_error_is_reported_at_once_with_its_file_and_line(cli):
    cli.write("experiments/mine.yaml", "seed: 1\ncase:\n  limt: 3\n  mode: fastest\nmesures: []")
    errors = cli("experiment=mine", "drift.alpha=2", code=2).err
    assert "4 problems" in errors
    assert all(f"experiments/mine.yaml, line {line}" in errors for line in (3, 4, 5))
    assert "drift.alpha is 2" in errors


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed: 1\nseed: 2", "lines 1 and 2"),
        ("case:\n\tlimit: 3", "line 2"),
        ("- seed", "map of keys"),
        ("defaults: [mine]", "inherits from itself"),
        ("defaults: [override /case: sprase]", "did you mean sparse?"),
        ("case: {_target_: builtins.open}", "unknown key case._target_"),
        ("case: {type: os}", "no known `type`"),
        ("a: &a [*a]", "exceeds the limit"),
        ("a: " + "[" * 60 + "]" * 60, "exceeds the limit"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "exceeds the limit",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_experiment_file_is_explained(cli, text, expected):
    cli.write("experiments/mine.yaml", text)
    assert expected in cli("experiment=mine", code=2).err


def test_a_missing_file_and_a_malformed_line_give_no_traceback(cli):
    cli.write("qrels.txt", "q1 0 a 1\nq1 0 b 1\nq2 0 c high\nq3 0 c 1")
    cli.write("run.txt", "q1 Q0 a 1 2 s")
    for judgments, place in (("absent.txt", "absent.txt"), ("qrels.txt", "qrels.txt, line 3")):
        errors = cli.process(
            "case=qrels", f"case.path={judgments}", "retriever.path=run.txt", code=2
        ).err
        assert place in errors and "fix:" in errors and "Traceback" not in errors


def test_a_cutoff_above_the_limit_is_an_error_only_when_asked_for(cli):
    cli.write("qrels.txt", "q1 0 a 1")
    cli.write("run.txt", "q1 Q0 a 1 2 s")
    job = ["case=qrels", "case.path=qrels.txt", "retriever.path=run.txt", "case.limit=5"]
    assert "case.limit=5" in cli(*job, "measures=[ndcg@10]", code=2).err
    assert cli(*job).measures["ndcg@5"] == 1


@given(st.text("ab1:-[]{},&*!<#'\"?| \n\t", max_size=30))
def test_the_yaml_reader_fails_only_with_an_input_error(text):
    try:
        document = parse_yaml(text, "fuzz.yaml")
    except InputError as error:
        assert "fuzz.yaml" in error.place
    else:
        assert all(line >= 1 for line in document.lines.values())


@given(
    st.sampled_from(
        ["seed", "case.name", "case", "measures", "references", "case.weights", "output"]
    ),
    st.text("ab1.=[]{},:()$'\\é ", max_size=8),
)
def test_any_override_is_either_taken_or_explained(cli, key, value):
    assert cli(f"{key}={value}", "--cfg", "job", code=None).code in (0, 2)
