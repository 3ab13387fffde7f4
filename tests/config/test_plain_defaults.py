"""The defaults lists and values that are read without Hydra, beside Hydra's own reading of them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from recoeval.config.defaults import plain_selection
from recoeval.config.groups import GROUPS
from recoeval.config.hydra_plugins import HydraDefaults
from recoeval.config.library import Library
from recoeval.config.overrides import Override, _parse_value, _simple_value


@pytest.mark.parametrize("group", GROUPS)
def test_every_bundled_option_is_plain_and_read_as_hydra_reads_it(tmp_path, group):
    library = Library(tmp_path)
    hydra = HydraDefaults(library)
    for option in library.options(group):
        choices = [Override(group, (option,))]
        assert plain_selection(library, choices) == hydra.select(choices)


def entries(later):
    usual = st.sampled_from(["_self_", *later])
    return st.lists(usual, max_size=3, unique=True) | st.lists(usual, max_size=3)


PICKS = st.dictionaries(
    st.sampled_from(["override /case", "override /retriever"]), st.sampled_from("abc"), max_size=2
)
ODD = ["absent", "a", "/case/c", "c@other", "c.yaml", {"override /case": None}, {"/extra": "x"}, 7]
CHOICES = st.lists(
    st.builds(
        Override,
        st.sampled_from(["case", "retriever", "experiment"]),
        st.tuples(st.sampled_from(["a", "b", "c.yaml", None])),
        st.sampled_from(["", "", "+", "~"]),
    ),
    max_size=3,
)


@settings(max_examples=60)
@given(st.data(), CHOICES, st.none() | st.sampled_from([*ODD, "# @package _global_"]))
def test_whatever_is_taken_as_plain_is_read_as_hydra_reads_it(data, choices, oddity):
    odd_file = data.draw(st.sampled_from(["case/a", "case/b", "experiment/a", "experiment/b"]))
    choices = [Override("experiment", ("a",)), *choices]
    with TemporaryDirectory() as folder:
        is_plain = oddity is None
        for group in ("case", "retriever", "experiment"):
            (place := Path(folder, "conf", group)).mkdir(parents=True)
            for name, later in (("a", "bc"), ("b", "c"), ("c", "")):
                listed, header = data.draw(entries(later)), ""
                is_plain &= listed.count("_self_") < 2
                if group == "experiment":
                    listed += [{key: option} for key, option in data.draw(PICKS).items()]
                if oddity is not None and f"{group}/{name}" == odd_file:
                    header = oddity if str(oddity).startswith("#") else ""
                    listed = listed if header else [oddity, *listed]
                text = yaml.safe_dump({"defaults": listed, "name": name})
                (place / f"{name}.yaml").write_text(f"{header}\n{text}")
        library = Library(Path(folder))
        plain = plain_selection(library, choices)
        if is_plain or plain is not None:
            assert plain == HydraDefaults(library).select(choices)


NAMES = st.lists(
    st.from_regex(r"[a-eE][ae01_@.-]{0,4}", fullmatch=True)
    | st.sampled_from(["ndcg@10", "p@010", "Null", "TRUE", "inf", "NaN", "no", "range", "1e3", ""]),
    max_size=3,
).map(",".join)
RANGES = st.from_regex(r"range\(([019]{1,2},)?[019]{1,2}\)", fullmatch=True)


@settings(max_examples=200)
@given(NAMES.filter(bool) | NAMES.map("[{}]".format) | RANGES)
def test_a_simple_value_is_read_as_hydra_reads_it(source):
    if (simple := _simple_value(source)) is not None:
        assert repr(simple) == repr(_parse_value("key", source, lambda _: [], "here"))
