import io
import os
import zipfile

import pytest

from recoeval.cases.text import documents as folders
from recoeval.io import text
from recoeval.model.errors import InputError
from tests.cases.documents import pdf, word, write_handbook
from tests.support import ROOT


def read(folder):
    documents, observations = folders.read_folder(folder, folder / "questions.jsonl")
    return {one.id: (one.title, one.text.split("\n\n")) for one in documents}, observations


def test_headings_survive_and_scripts_and_navigation_do_not(tmp_path):
    (write_handbook(tmp_path) / "~$pay.docx").write_bytes(b"lock")
    leave = "Staff get 28 days of paid leave in each year. Unused days lapse at the end of March."
    salary = "Salaries are paid on the 25th day of every month."
    travel = [
        *("Book all trains through the café office in Leeds.", "## Receipts"),
        *("- Receipts are due within 14 days of the journey.", "City | Rate", "Oslo | 90 €"),
    ]
    expected = {
        "leave.pdf": ("Leave", ["## Allowance", leave]),
        "pay.docx": ("Pay", ["## Dates", salary, "Grade | Pay", "A | 100"]),
        "travel.html": ("Travel", travel),
    }
    assert read(tmp_path) == (expected, [])


def test_a_sentence_crosses_pages_without_their_heads_and_numbers(tmp_path):
    parts = enumerate(["The ferry leaves", "the northern pier", "at noon."], 1)
    pages = [[(10, "Timetable"), (10, part), (10, f"Page {at} of 3")] for at, part in parts]
    (tmp_path / "a.pdf").write_bytes(pdf(*pages))
    assert read(tmp_path)[0]["a.pdf"][1] == ["The ferry leaves the northern pier at noon."]


def test_a_running_head_may_change_and_a_sentence_may_change_its_font(tmp_path):
    parts = enumerate(["The ferry leaves", "the northern pier", "at noon."], 1)
    pages = [[(10, f"Part {'ABC'[at - 1]} {at}"), (10 + at / 4, part)] for at, part in parts]
    (tmp_path / "a.pdf").write_bytes(pdf(*pages))
    assert read(tmp_path)[0]["a.pdf"][1] == ["The ferry leaves the northern pier at noon."]


def test_tracked_changes_count_as_accepted(tmp_path):
    changed = b"<w:del><w:r><w:delText>old</w:delText></w:r></w:del>"
    changed += b"<w:ins><w:r><w:t>new</w:t></w:r></w:ins>"
    with (
        zipfile.ZipFile(io.BytesIO(word((0, "X")))) as source,
        zipfile.ZipFile(tmp_path / "a.docx", "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"<w:r><w:t>X</w:t></w:r>", changed))
    assert read(tmp_path)[0]["a.docx"][1] == ["new"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", lambda: pdf(None), "scan"),
        ("a.pdf", lambda: pdf([(10, "Hi")], locked=True), "locked"),
        ("a.pdf", lambda: b"%PDF-1.4 cut", "damaged"),
        ("a.pdf", lambda: pdf([(10, "Hi")], padding=b" " * 3_000_000), "unpacks"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0 encrypted", "locked"),
        ("a.docx", lambda: word((0, "Hi"))[:500], "damaged"),
        ("a.docx", lambda: word((0, "a" * 6_000_000)), "unpacks"),
        ("a.html", lambda: b"<script>render()</script>", "no text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, caplog, monkeypatch, name, content, cause):
    monkeypatch.setattr(text, "ALWAYS_UNPACKED_BYTES", text.MIB)
    (tmp_path / name).write_bytes(content())
    with pytest.raises(InputError, match=f"(?s){cause}.*{name}"):
        read(tmp_path)
    (tmp_path / "b.md").write_text("Text.")
    documents, observations = read(tmp_path)
    assert list(documents) == ["b.md"]
    assert observations == ["1 file could not be read, and the corpus lacks it."]
    assert name in caplog.text


def test_scanned_pages_are_named(tmp_path, caplog):
    (tmp_path / "a.pdf").write_bytes(pdf([(10, "Typed.")], None))
    assert read(tmp_path)[0]["a.pdf"][1] == ["Typed."]
    assert "a.pdf, page 2" in caplog.text


@pytest.mark.parametrize(
    ("name", "library"), [("a.pdf", "pypdfium2"), ("a.docx", "docx"), ("sub/a.HTML", "selectolax")]
)
def test_a_missing_extra_stops_the_job_though_no_question_needs_the_file(cli, name, library):
    cli.write("sitecustomize/sitecustomize.py", f"import sys\nsys.modules[{library!r}] = None")
    cli.write("handbook/leave.md", "Staff get 28 days of leave.")
    cli.write("questions.jsonl", '{"question": "How much leave?", "relevant": ["leave.md"]}')
    cli.write(f"handbook/{name}", "Leave")
    env = {"PYTHONPATH": os.pathsep.join([str(cli.home / "sitecustomize"), str(ROOT)])}
    job = "case=qa", "case.path=questions.jsonl", "case.corpus=handbook"
    error = cli.process(*job, env=env, code=2).err
    assert name in error and "pip install '.[documents]'" in error


def test_a_deeply_nested_page(tmp_path):
    (tmp_path / "a.html").write_text("<div>" * 3000 + "Deep.")
    assert read(tmp_path)[0]["a.html"][1] == ["Deep."]
