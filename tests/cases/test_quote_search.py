"""Quotes are found where Python's `in` finds them, also once there are enough for an index."""

import json
import random
from itertools import pairwise

import pytest

from recoeval.io.substrings import Substrings


@pytest.mark.parametrize("letters", ["ab", "abcdefgh", "aé漢字𠀀"])
def test_the_search_agrees_with_pythons_own(letters):
    draw = random.Random(0)
    texts = ["".join(draw.choices(letters, k=draw.choice([0, 3, 3000]))) for _ in range(120)]
    search, whole = Substrings(texts), "".join(texts)
    strings = [whole[:20], whole[-20:], *filter(None, texts[:20])]
    for _ in range(900):
        at = draw.randrange(len(whole))
        strings.append(whole[at : at + draw.choice([1, 2, 4, 7, 8, 15, 16, 17, 60])])
    strings += [a[-9:] + b[:9] + "a" for a, b in pairwise(texts)]
    for string in strings + strings[:2]:
        among = draw.choice([None, None, draw.sample(range(120), 3), draw.sample(range(120), 99)])
        expected = [n for n in among or range(120) if string in texts[n]]
        assert search.holding(string, among) == expected


def test_each_of_many_quotes_finds_its_document(cli):
    def rows(records):
        return "\n".join(map(json.dumps, records))

    text = "Some filler. " * 30 + "The [code](https://example.com) of room {0} is w{0}."
    cli.write("docs.jsonl", rows({"id": f"d{n}", "text": text.format(n)} for n in range(200)))
    quotes = [{"quote": f"the code of room {n} is"} for n in range(200)]
    questions = [{"question": f"w{n}", "relevant": [quote]} for n, quote in enumerate(quotes)]
    cli.write("questions.jsonl", rows(questions))
    job = "case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "measures=[recall@1]"
    assert cli(*job).measures["recall@1"] == 1
