import csv
import json

import pytest

from recoeval.cases.text import options
from recoeval.cases.text.assembly import read_case
from recoeval.cases.text.beir import read_beir
from recoeval.model.errors import InputError
from recoeval.pipeline.evaluation.fingerprints import prepared_from

DOCUMENTS = [
    {"id": "007", "title": "Café", "text": "The café opens at nine, except on Sundays."},
    {"id": "7", "title": "Ferry", "text": "The ferry leaves at noon."},
    {"id": "pier", "title": "Pier", "text": "The pier is 1,200 metres long."},
]
QUESTIONS = [
    {"id": "q1", "question": "When does the café open?", "relevant": ["007"], "answers": ["nine"]},
    {"id": "q2", "question": "How long?", "relevant": ["7", "pier"], "answers": ["1,200 metres"]},
]


def lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def whole(path, data):
    path.write_text(json.dumps(data, indent=1))
    return path


def table(path, records, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as stream:
        writer = csv.DictWriter(stream, list(records[0]), **dialect)
        writer.writeheader()
        writer.writerows(records)
    return path


def relevant(case):
    grades = case.judgments.grades
    return [case.item_ids.take(grades.row(row)) for row in range(len(grades))]


def fingerprint(case):
    return prepared_from(case).input_parts


@pytest.fixture
def load(tmp_path):
    def read(questions=QUESTIONS, documents=DOCUMENTS):
        corpus = documents and lines(tmp_path / "corpus.jsonl", documents)
        return read_case(lines(tmp_path / "questions.jsonl", questions), corpus)

    return read


def test_own_form(load):
    case = load()
    assert relevant(case) == [["007"], ["7", "pier"]]
    assert case.judgments.answers == (("nine",), ("1,200 metres",))


@pytest.mark.parametrize(
    "write",
    [
        lambda path, records: whole(path, records),
        lambda path, records: whole(path, {"data": records}),
        lambda path, records: whole(path, {r["id"]: {k: r[k] for k in [*r][1:]} for r in records}),
        table,
        lambda path, records: table(path, records, "utf-16", delimiter="\t"),
        lambda path, records: table(path, records, "cp1252", delimiter=";"),
    ],
)
def test_other_formats_and_row_order_give_the_same_case(load, tmp_path, write):
    case = read_case(write(tmp_path / "q", QUESTIONS), write(tmp_path / "c", DOCUMENTS[::-1]))
    assert fingerprint(case) == fingerprint(load())


@pytest.mark.parametrize("cells", [["7|pier"], ["7, pier"], ["7 pier"], ["7", "pier"]])
def test_a_table_lists_ids_in_a_cell_or_over_rows(load, tmp_path, cells):
    rows = [
        {"ID": "q1", "Question": "When does the café open?", "Relevant": "007", "Answer": "nine"}
    ]
    rows += [
        {"ID": "q2", "Question": "How long?", "Relevant": cell, "Answer": "1,200 metres"}
        for cell in cells
    ]
    expected = fingerprint(load())
    case = read_case(table(tmp_path / "q.csv", rows), tmp_path / "corpus.jsonl")
    assert fingerprint(case) == expected


def test_a_quote_names_its_document_whatever_its_spacing(load):
    quoted = [QUESTIONS[0] | {"relevant": [{"quote": "opens  at NINE —\nexcept"}]}, QUESTIONS[1]]
    assert fingerprint(load(quoted)) == fingerprint(load())


def test_grades_and_fields(load):
    documents = [d | {"metadata": {"year": 2000 + at}} for at, d in enumerate(DOCUMENTS)]
    case = load([QUESTIONS[1] | {"relevant": {"pier": 2, "7": 0}}], documents)
    assert case.judgments.grades.values.tolist() == [0, 2]
    assert case.corpus.fields["year"].values.tolist() == [2000, 2001, 2002]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relevant": ["peir"]}, r"(?s)'q2'.*'peir'.*not in the corpus.*line 2.*did you mean pier"),
        ({"relevant": ["07"]}, "leading zeros"),
        ({"relevant": [{"quote": "at dusk"}]}, "'at dusk', which is not in any document"),
        ({"relevant": [{"id": "7", "quote": "at nine"}]}, "not in document '7'"),
        ({"relevant": {"7": "high"}}, "not a usable number"),
        ({"id": "q1"}, "two different questions"),
        ({"question": " "}, "question is missing"),
        ({"question": "\ud800"}, "surrogate"),
        ({"unanswerable": "perhaps"}, "true or false"),
    ],
)
def test_a_bad_question_is_named(load, change, message):
    with pytest.raises(InputError, match=message):
        load([QUESTIONS[0], QUESTIONS[1] | change])


def test_an_empty_document_is_a_warning_unless_it_is_relevant(load, caplog):
    case = load(documents=[*DOCUMENTS, {"id": "blank", "text": " "}])
    assert case.observations == ["1 of 4 documents has no text."]
    assert "'blank'" in caplog.text and "line 4" in caplog.text
    with pytest.raises(InputError, match=r"(?s)'pier' is empty.*line 3"):
        load(documents=[*DOCUMENTS[:2], {"id": "pier", "text": ""}])


def test_two_documents_may_not_share_an_id(load):
    with pytest.raises(InputError, match=r"line 2 and .*line 4"):
        load(documents=[*DOCUMENTS, {"id": 7, "text": "other"}])


def test_only_a_marked_question_is_unanswerable(load):
    marks = [{}, {"unanswerable": True}, {"answerable": False}, {"answers": []}]
    others = [{"id": at, "question": "?", "relevant": []} | mark for at, mark in enumerate(marks)]
    case = load([QUESTIONS[0], *others])
    assert case.judgments.unanswerable.tolist() == [False, False, True, True, True]


def test_a_folder_of_markdown(tmp_path):
    folder = tmp_path / "docs"
    (folder / "guide").mkdir(parents=True)
    (folder / "guide" / "ferry.md").write_bytes(
        b"\xef\xbb\xbf# Ferry\r\n\r\nIt leaves at **noon**."
    )
    (folder / "pier.md").write_text('---\ntitle: "The pier"\n---\nIt is long.')
    (folder / "opening_hours.txt").write_bytes("The café opens.".encode("cp1252"))
    (folder / "._pier.md").write_bytes(b"\0\5")
    (folder / "map.pdf").write_bytes(b"%PDF")
    names = ["guide\\ferry.md", "./pier", {"quote": "leaves at noon"}, {"quote": "café opens"}]
    questions = [{"id": at, "question": "?", "relevant": [name]} for at, name in enumerate(names)]
    case = read_case(lines(folder / "questions.txt", questions), folder)
    assert case.corpus.titles == ("Ferry", "opening hours", "The pier")
    assert relevant(case) == [
        ["guide/ferry.md"],
        ["pier.md"],
        ["guide/ferry.md"],
        ["opening_hours.txt"],
    ]
    assert "1 file could not be read" in case.observations[0]


def test_squad_2_nested_and_flat(load, tmp_path):
    asked = [
        {"id": "a", "question": "When?", "answers": [{"text": "noon", "answer_start": 3}]},
        {"id": "b", "question": "Who?", "answers": [], "is_impossible": True},
    ]
    paragraphs = [{"context": "At noon.", "qas": asked}]
    articles = [{"title": "The_Ferry", "paragraphs": paragraphs}]
    nested = read_case(whole(tmp_path / "s.json", {"data": articles}), None)
    assert nested.judgments.answers == (("noon",), ())
    assert relevant(nested) == [["The Ferry"], []]
    shared = {"title": "The_Ferry", "context": "At noon."}
    flat = [
        asked[0] | shared | {"answers": {"text": ["noon"], "answer_start": [3]}},
        {"id": "b", "question": "Who?", "answers": {"text": [], "answer_start": []}} | shared,
    ]
    assert fingerprint(load(flat, None)) == fingerprint(nested)
    articles.append({"title": "Pier", "paragraphs": [{"context": "Never asked.", "qas": []}]})
    assert len(read_case(whole(tmp_path / "s.json", {"data": articles}), None).corpus) == 2


def test_hotpot_in_rows_and_in_columns(load):
    shared = {"_id": "a", "question": "Q?", "answer": "yes", "type": "bridge"}
    rows = {
        "context": [["A", ["One.", " Two."]], ["B", ["x"]]],
        "supporting_facts": [["A", 0], ["A", 1]],
    }
    columns = {
        "context": {"title": ["A", "B"], "sentences": [["One.", " Two."], ["x"]]},
        "supporting_facts": {"title": ["A", "A"], "sent_id": [0, 1]},
    }
    case = load([shared | rows], None)
    assert (case.corpus.texts, relevant(case), [*case.slices]) == (
        ("One. Two.", "x"),
        [["A"]],
        ["type=bridge"],
    )
    assert fingerprint(load([shared | columns], None)) == fingerprint(case)
    with pytest.raises(InputError, match="looks like HotpotQA"):
        load([shared | rows | {"context": [["A"]]}], None)


def test_musique_matches_on_text_where_titles_repeat(load):
    paragraphs = [
        {"title": "A", "paragraph_text": text, "is_supporting": text == "second"}
        for text in ("first", "second")
    ]
    question = {"id": "a", "question": "Q?", "answer": "x", "paragraphs": paragraphs}
    case = load([question | {"answerable": False}, question], None)
    assert [case.corpus.texts[code] for code in case.judgments.grades.codes] == ["second"]
    assert "unanswerable variant" in case.observations[0]
    with pytest.raises(InputError, match="not in the corpus"):
        load([question], [{"title": "A", "text": "first"}])


@pytest.mark.parametrize(("name", "size"), [("hotpotqa", 994), ("musique", 1890)])
def test_a_separate_corpus_equals_the_pooled_one(public_data, name, size):
    folder = public_data(f"{name}-100")
    pooled = read_case(folder / f"{name}_train.json", None)
    apart = read_case(folder / f"{name}_train.json", folder / f"{name}_train_corpus.json")
    assert len(pooled.corpus) == size
    assert fingerprint(pooled) == fingerprint(apart)


@pytest.fixture
def beir(tmp_path):
    def read(qrels, subset="test"):
        lines(tmp_path / "corpus.jsonl", [{"_id": d["id"], "text": d["text"]} for d in DOCUMENTS])
        lines(
            tmp_path / "queries.jsonl", [{"_id": q["id"], "text": q["question"]} for q in QUESTIONS]
        )
        (tmp_path / "qrels").mkdir(exist_ok=True)
        (tmp_path / "qrels" / "test.tsv").write_text(qrels)
        return read_beir(tmp_path, subset)

    return read


def test_beir_takes_the_judged_queries_by_either_reader(beir):
    case = beir("query-id\tcorpus-id\tscore\nq2\tpier\t2\nq2\t7\t1\n")
    assert (case.queries.texts, relevant(case)) == (("How long?",), [["7", "pier"]])
    assert fingerprint(beir("q2 0 7 1\nq2 0 pier 2\n")) == fingerprint(case)


def test_beir_faults(beir):
    case = beir("q1 0 007 1\nq1 0 gone 1\n")
    assert case.judgments.extra_ids.tolist() == ["gone"]
    assert "count as misses" in case.observations[0]
    for qrels, subset, message in [
        ("q1 0 gone 1\n", "test", "not in the corpus"),
        ("q9 0 7 1\n", "test", "no text, such as 'q9'"),
        ("q1 0 7 1\n", "tset", "case.subset=test"),
        ("query-id\tcorpus-id\tscore\nq1\t7\t1\nq1\t7\t2\n", "test", "conflicting"),
    ]:
        with pytest.raises(InputError, match=message):
            beir(qrels, subset)


def test_golden_qa_is_frozen():
    """New data needs a new version, since baselines were accepted on the old."""
    case = options.GoldenQaCaseSettings(type="golden_qa").load(7)
    hashes = [fingerprint(case)[part][:8] for part in ("corpus", "queries", "judgments")]
    assert (case.version, hashes) == (1, ["7896fc0e", "fe973df8", "d1c02fc6"])
    assert {name: len(rows) for name, rows in case.slices.items()} == {
        "kind=direct": 14,
        "kind=multi-hop": 14,
        "kind=paraphrased": 14,
        "kind=unanswerable": 8,
    }
    for row, answers in enumerate(case.judgments.answers):
        codes = case.judgments.grades.row(row)
        source = " ".join(case.corpus.texts[code] for code in codes).lower()
        assert not answers or any(answer.lower() in source for answer in answers)


@pytest.mark.parametrize("column", ["file", "Source", "document", "doc_id", "File Name"])
def test_usual_names_of_the_relevant_column(tmp_path, column):
    rows = [{"question": "How long?", column: "7; pier", "answer": "1,200 metres"}]
    case = read_case(table(tmp_path / "q.csv", rows), lines(tmp_path / "c.jsonl", DOCUMENTS))
    assert relevant(case) == [["7", "pier"]]


@pytest.mark.parametrize(("column", "cell"), [("relevent", "pier"), ("source", "a ticket")])
def test_without_judgments_the_columns_found_are_named(tmp_path, caplog, column, cell):
    row, corpus = {"question": "How long?", column: cell}, lines(tmp_path / "c.jsonl", DOCUMENTS)
    case = read_case(table(tmp_path / "q.csv", [row | {"answer": "far"}]), corpus)
    assert case.judgments.grades is None
    assert (
        f"'question', '{column}', 'answer'" in caplog.text
        and "case.columns.relevant" in caplog.text
    )
    assert read_case(table(tmp_path / "q.csv", [row]), corpus).judgments.grades is None
    assert f"'question', '{column}'" in caplog.text


@pytest.mark.parametrize(("count", "words"), [(1, "1 question names"), (2, "2 questions name ")])
def test_unjudged_questions_are_counted_in_the_right_number(load, count, words):
    unjudged = [{"question": f"Why {n}?", "relevant": []} for n in range(count)]
    assert load([*QUESTIONS, *unjudged]).observations[0].startswith(words)


@pytest.mark.parametrize(
    "written",
    [
        "Run [the undo script](https://example.com/a_(b) 'Undo') at once",
        "Run [the **undo** script][undo] at _once_",
        'Run <a href="x">the undo</a>&nbsp;script ![icon](i.png) at once',
    ],
)
def test_a_quote_may_be_copied_from_rendered_markdown(load, written):
    quotes = ["run the undo script at once", written]
    questions = [{"id": n, "question": "How?", "quotes": [q]} for n, q in enumerate(quotes)]
    case = load(questions, [*DOCUMENTS, {"id": "undo", "title": "Undo", "text": written}])
    assert relevant(case) == [["undo"], ["undo"]]
