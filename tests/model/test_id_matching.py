import pytest

from recoeval.model.errors import InputError
from recoeval.model.id_matching import Match, Overlap, choose
from recoeval.model.ids import Ids


def test_a_partial_overlap_lists_the_ids_that_miss():
    met = Overlap(Ids(["a", "007", "B", "new"]), Ids(["b", "7", "a", "old"]))
    assert (met.codes.tolist(), met.shared) == ([2, -1, -1, -1], 1)
    assert (met.missing, met.spare) == (["007", "B", "new"], ["b", "7", "old"])
    assert met.cause is not None and not met.is_misspelled


@pytest.mark.parametrize(
    ("known", "message"),
    [("7", r"leading zeros \('007' against '7'\)"), ("x", "it has 'x', and the log has '007'")],
)
def test_no_shared_id_is_refused_with_the_cause_or_examples(known, message):
    with pytest.raises(InputError, match=message):
        Overlap(Ids(["007"]), Ids([known])).require("nothing is shared", "the log", "here")


def test_another_column_must_match_clearly_better():
    assert choose([Match("id", 10), Match("sku", 20)], "item", "here").name == "sku"
    with pytest.raises(InputError, match="'sku' and 'id' could both be the item"):
        choose([Match("id", 10), Match("sku", 12)], "item", "here")
