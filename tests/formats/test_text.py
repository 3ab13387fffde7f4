import bz2
import gzip

import pytest

from recoeval.core.errors import InputError
from recoeval.formats.text.decoding import read_text

TEXT = "id,name\n1,Café “Zoë”\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_encoding_and_line_end_gives_the_same_text(saved, encoding, end, pack):
    assert read_text(saved(pack(TEXT.replace("\n", end).encode(encoding)))) == TEXT


def test_joined_files_lose_each_mark(saved):
    assert read_text(saved(TEXT.encode("utf-8-sig") * 2)) == TEXT * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (gzip.compress(b"abc" * 100, mtime=0)[:-9], "cut short"),
        (bz2.compress(b"abc"), "archive"),
        ("é é é\n".encode() + b"caf\xe9\n", "line 2"),
    ],
)
def test_what_is_not_text_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_text(saved(content))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.txt"):
        read_text(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="folder"):
        read_text(tmp_path)
