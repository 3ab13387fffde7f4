import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.tables.cells import encoded
from recoeval.model.ids import tie_key

PLAIN = st.integers(0, 12).map(str)
ODD = ["007", "00", "+7", "-0", "-7", "7.0", " 7", "1e1", "٧", "a", "", str(2**63), "9" * 18, None]


@given(st.lists(PLAIN, max_size=130), st.lists(st.sampled_from(ODD), max_size=2))
def test_every_spelling_is_an_id_of_its_own_in_tie_order(plain, odd):
    ids = plain + odd
    codes, distinct = encoded(pl.Series(ids, dtype=pl.String))
    assert distinct.tolist() == sorted(set(ids) - {None}, key=tie_key)
    assert [distinct[code] if code >= 0 else None for code in codes] == ids
