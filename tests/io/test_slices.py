import pytest

from recoeval.io.runs.queries import read_slices
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from tests.io.samples import FORMS, stored

QUERIES = Ids(["q1", "q2", "q3"])


def slices(source):
    return {name: rows.tolist() for name, rows in read_slices(source, QUERIES)[0].items()}


@pytest.mark.parametrize("form", FORMS[:8])
def test_every_format_gives_the_same_slices(tmp_path, form):
    rows = [("NA", "q3", 1.0), ("EU", "q2", None), ("NA", "q1", 2.0)]
    path = stored(form, ["Region", "user_id", "tier"], rows, tmp_path)
    assert slices(path) == {"region=EU": [1], "region=NA": [0, 2], "tier=1": [2], "tier=2": [0]}


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("who,kind\nq1,cold\nq2,very warm\nq3,cold\n", "kind"),
        ("Export\n\nwho;kind\nq1;cold\nq2;very warm\nq3;cold\n", "kind"),
        ("search,topic\nq1,cold\nq2,very warm\nq3,cold\n", "topic"),
        ("q1,cold\nq2,very warm\nq3,cold\nq3,cold\n", "slice"),
        ("q9 cold\nq1 cold\nq2 very warm\nq3 cold\n", "slice"),
        ('{"q1": "cold", "q2": "very warm", "q3": "cold"}', "slice"),
        (
            '{"q1": {"kind": ["cold"]}, "q2": {"kind": ["very warm"]}, "q3": {"kind": ["cold"]}}',
            "kind",
        ),
    ],
)
def test_the_first_column_holds_the_ids_under_any_name_or_none(saved, content, column):
    assert slices(saved(content)) == {f"{column}=cold": [0, 2], f"{column}=very warm": [1]}


def test_spellings_of_one_value_are_one_slice(saved):
    content = "qid,n,kind,code\nq1,2.0e+00,a\u00a0b,1.10\nq2,２,a b,1.1\n"
    assert slices(saved(content)) == {
        "n=2": [0, 1],
        "kind=a b": [0, 1],
        "code=1.10": [0],
        "code=1.1": [1],
    }


def test_a_partial_overlap_is_observed_without_ids(saved, caplog):
    found, observations = read_slices(saved("qid,kind\nq1,a\nq9,b\n"), QUERIES)
    assert list(found) == ["kind=a"]
    assert "2 of the 3" in observations[0]
    assert "q9" in caplog.text
    assert "q9" not in "".join(observations)


@pytest.mark.parametrize(
    ("content", "message"), [("qid,kind\nQ1,a\n", "letter case"), ("qid\nq1\n", "no slice")]
)
def test_a_table_that_slices_nothing_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_slices(saved(content), QUERIES)
