import pytest

from tests.cases.test_qa import lines, whole

TEXT = "Staff get 28 days of leave. Unused days lapse in March. Receipts are due in two weeks."
JOB = "case=qa", "case.path=q.jsonl", "case.corpus=corpus.jsonl"


def write_case(cli, *quotes):
    other = {"id": "old", "text": "Staff get 28 days of leave."}
    lines(cli.home / "corpus.jsonl", [{"id": "d", "title": "Rules", "text": TEXT}, other])
    relevant = [{"id": "d", "quote": quote} for quote in quotes]
    asked = {"id": "q", "question": "Leave and receipts?", "relevant": relevant}
    lines(cli.home / "q.jsonl", [asked])


def measured(cli, passages, *names):
    lines(
        cli.home / "r.jsonl", [{"query": "q", "items": ["d"], "evidence": {"passages": passages}}]
    )
    run = cli(*JOB, "strategy=file", "strategy.path=r.jsonl", f"measures=[{','.join(names)}]")
    return [run.measures[name] for name in names]


def test_own_passages_by_rank_and_within_a_budget(cli):
    write_case(cli, "get 28 days", "due in two weeks")
    passages = [
        "STAFF get 28\ndays of leave.",
        {"id": "d", "text": "Receipts are due in two weeks."},
    ]
    names = "quote_recall@1", "quote_recall@2", "quote_recall@11w", "quote_recall@12w"
    assert measured(cli, passages, *names, "context_words") == [0.5, 1, 0.5, 1, 12]


@pytest.mark.parametrize(
    ("passages", "value"),
    [
        (["days of leave.", "Rules\n\nStaff get 28"], 1),
        (["Staff get 28 days", "28 days of leave. Unused"], 1),
        (["Staff get", "days of leave."], 0),
        (["Staff get 28", "days lapse in March."], 0),
        ([{"id": "old", "text": "Staff get 28 days of leave."}], 0),
        ([], 0),
    ],
)
def test_only_neighbours_in_its_own_document_share_a_quote(cli, passages, value):
    write_case(cli, "get 28 days")
    assert measured(cli, passages, "quote_recall@5") == [value]


def test_a_document_may_show_several_chunks(cli):
    write_case(cli, "28 days of leave", "Receipts are due")
    job = *JOB, "retriever.chunk_size=6"
    one, two = (cli(*job, f"retriever.chunks_per_document={n}").measures for n in (1, 2))
    assert (one["quote_recall@5"], two["quote_recall@5"]) == (0.5, 1)
    assert one["ndcg@10"] == two["ndcg@10"]


def test_an_edited_quote_keeps_the_inputs_and_is_never_compared(cli):
    write_case(cli, "get 28 days")
    before = cli(*JOB).json["fingerprints"]
    cli("accept")
    write_case(cli, "Get 28 days!")
    assert cli(*JOB, "drift=gate").verdict["status"] == "unchanged"
    write_case(cli, "lapse in March")
    run = cli(*JOB, "drift=gate", code=1)
    assert run.json["fingerprints"]["inputs"] == before["inputs"]
    assert run.verdict["status"] == "incomparable"
    assert "1 edited" in run.verdict["reasons"][0]


def test_squad_marks_the_sentence_of_its_answer(cli):
    answers = [{"text": "days", "answer_start": TEXT.rindex("days")}]
    qas = [{"id": "q", "question": "When do they lapse?", "answers": answers}]
    whole(cli.home / "s.json", {"data": [{"paragraphs": [{"context": TEXT, "qas": qas}]}]})
    job = "case=qa", "case.path=s.json"
    values = [cli(*job, f"retriever.chunk_size={n}").measures["quote_recall@1"] for n in (2, 6)]
    assert values == [0, 1]


@pytest.mark.parametrize("redact", ["false", "true"])
def test_shared_queries_leave_out_the_one_whose_quote_was_edited(cli, redact):
    def write(last):
        quotes = "lapse in March", "due in two weeks", last
        rows = [{"id": at, "question": "Leave?", "quote": q} for at, q in enumerate(quotes)]
        lines(cli.home / "q.jsonl", rows)

    write_case(cli)
    write("Unused days")
    cli(*JOB, f"output.redact={redact}")
    write("Receipts are")
    verdict = cli(*JOB, f"output.redact={redact}", "drift.queries=shared").verdict
    assert (verdict["status"], verdict["queries"]["edited"]) == ("unchanged", ["2"])
    assert verdict["comparison"]["measures"]["quote_recall@5"]["queries"] == 2
