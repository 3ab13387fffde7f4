import bz2
import gzip

import pytest

from recoeval.io.text import read_text
from recoeval.model.errors import InputError

TEXT = "id,name\n1,Café “Zoë”\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_encoding_and_line_end_gives_the_same_text(saved, encoding, end, pack):
    assert read_text(saved(pack(TEXT.replace("\n", end).encode(encoding)))) == TEXT


@pytest.mark.parametrize(
    "text", ["q4,red shoe,3™\n", "q0;d0;2µg\n", "×\x01±\n", "coding: cp1252 é"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_ids_that_look_unlike_prose_are_not_taken_for_another_encoding(saved, text, encoding):
    assert read_text(saved(text.encode(encoding))) == text


@pytest.mark.parametrize("stray", [b"\xe9", b"\xa0", b"\xff", b"\xc3", b"\xe2\x82"])
@pytest.mark.parametrize("start", ["q1,café\n", "\ufeffq1,a\n", "q1,Ü\n"])
def test_a_stray_byte_never_turns_utf8_into_other_characters(saved, start, stray):
    with pytest.raises(InputError, match=r"(?s)is not UTF-8.*line 2"):
        read_text(saved(start.encode() + b"q2,b" + stray + b"\nq3,c\n"))


def test_joined_files_lose_each_mark(saved):
    assert read_text(saved(TEXT.encode("utf-8-sig") * 2)) == TEXT * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (gzip.compress(b"abc" * 100, mtime=0)[:-9], "cut short"),
        (bz2.compress(b"abc"), "archive"),
        ("東京の天気。\n".encode("shift_jis"), "not UTF-8, UTF-16 or Windows-1252"),
        (b"id,name\n1,a zero\0 byte\n", "binary"),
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
