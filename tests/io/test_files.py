import errno

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoeval.io.files import safe_name, write_atomic
from recoeval.model.errors import InputError


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    def disk_fills():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomic(tmp_path / "file", b"old")
    with pytest.raises(InputError, match="No space left"):
        write_atomic(tmp_path / "file", disk_fills())
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_without_replace_the_first_writer_wins(tmp_path):
    assert write_atomic(tmp_path / "file", b"first", replace=False)
    assert not write_atomic(tmp_path / "file", b"second", replace=False)
    assert (tmp_path / "file").read_bytes() == b"first"


@given(st.text(max_size=300) | st.text("./\\a"))
def test_a_safe_name_is_one_short_path_component(text):
    name = safe_name(text)
    assert name not in ("", ".", "..")
    assert not set(name) & set("/\\\0:")
    assert len(name.encode()) < 120


def test_names_that_differ_only_in_unsafe_characters_stay_distinct():
    assert len({safe_name(name) for name in ("a b", "a?b", "a_b")}) == 3
