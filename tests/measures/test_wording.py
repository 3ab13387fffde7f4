"""Refusals, citation marks and numbers in written answers. The examples are model-written."""

import pytest

from recoeval.measures.wording import is_refusal
from tests.measures.test_answers import measured

REFUSALS = """\
I'm sorry, the documents do not say.
I’m sorry, I don’t know.
The context does not say who chairs the board.
I could not find that in the documents.
Based on the provided context, I cannot determine the fee.
Based on the context provided, there is no mention of a cafe.
Unfortunately, the provided passages don't contain information about pets, parking, or fees.
The opening hours are not mentioned in the provided documents.
I don't have enough information to answer that. Could you tell me which branch you mean?
The text does not specify a date. It only discusses the building. Please contact the library.
I apologize for the confusion. I was unable to find any details. Is there anything else I can do?
As an AI language model, I do not have access to live prices.
That information isn't available.
Sorry, I can't help with that.
None of the sources mention a late fee.
No relevant information was found.
This question cannot be answered from the given context.
That is outside my knowledge; for current prices, I recommend checking the official website.
The documents do not cover this, so I can't answer. Let me know if you have other questions!
**I don't know.**
While I'd love to help, I don't have that information.
I have no information about that.
The answer is not in the documents.
There's nothing in the documents about that.
It is not mentioned.
I don't have that information, but you may find it on their website.
There isn't enough information in the context to answer this.
The information provided does not include the chair's name.
I'm afraid I'm not able to answer that question.
I'm not sure. You may want to ask a librarian."""
ANSWERS = """\
I'm not sure, but I think it is Paris.
I don't have the exact figure. It is about 40%.
While the documents do not give a date, the tower was lit in the 1880s.
I don't know the exact year, probably 1887.
The context does not name the chair; however, Ann Lee signs as chair.
The fee is $5. I do not have information about refunds.
The fee is $5 and I don't know more.
I'm not sure, it's likely 1887.
i don't know for sure. it closes at six.
Members cannot borrow more than six books.
No, the library does not have a cafe.
There is no late fee.
We don't offer refunds after 30 days.
We do not have a branch in Leeds.
I'm sorry to hear that. Reset the router.
Please contact the help desk.
"I Don't Know" is a song by Ozzy Osbourne.
I Can't Help Myself
The policy does not cover floods.
Scientists do not know why.
The documents do not give a date, but they mention that it followed the war.
I don't know the fee. You must provide a passport.
I am not sure of the date (probably 1887).
I don't know much about it, Paris I guess
I cannot confirm this and the answer is 5.
No.
Which branch do you mean?"""


@pytest.mark.parametrize("text", REFUSALS.splitlines())
def test_a_refusal_in_a_sentence(text):
    assert is_refusal(text)


@pytest.mark.parametrize("text", ANSWERS.splitlines())
def test_a_hedge_or_a_negative_answer_is_an_answer(text):
    assert not is_refusal(text)


def test_a_reference_that_reads_like_a_refusal_can_be_matched():
    title = "I Don't Know How to Love Him"
    assert measured("exact_match", title, answers=(title,)).mean == 1
    assert measured("token_f1", "I don't know him", answers=(title,)).mean == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("2.5%", "25%"), ("-8", "8"), ("1/2", "12"), ("−8 °C", "8 °C"), ("-$8", "$8")),
        *((".5", "5"), ("2,5", "25"), ("1:30", "130"), ("1-2", "12"), ("1½", "11/2")),
        *(("2.5kg", "25kg"), ("1e-5", "1e5"), ("2.5", "5.2"), ("是-8度", "是8度")),
    ],
)
def test_different_numbers_differ(one, other):
    for given, wanted in ((one, other), (other, one)):
        assert measured("exact_match", given, answers=(wanted,)).mean == 0
        assert measured("token_f1", given, answers=(wanted,)).mean < 1
        passages = {"passages": [{"text": f"The tall granite tower measured {wanted} today."}]}
        claim = f"The tall granite tower measured {given} today."
        assert measured("faithfulness", claim, passages).mean == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("−8", "-8"), ("+8", "8"), ("½", "1/2"), (".5", "0.5"), ("1,200.50", "1200.50")),
        *(("1887.", "1887"), ("- 8", "8"), ("COVID-19", "covid19"), ("1914–18", "1914-18")),
        *(("$5", "5"), ("May 5, 2020", "May 5 2020"), ("$-8", "-$8"), ("[1, 2]", "1, 2")),
    ],
)
def test_spellings_of_one_number_match(one, other):
    assert measured("exact_match", one, answers=(other,)).mean == 1


@pytest.mark.parametrize(
    "mark",
    [
        *("[1]", "[doc1]", "[1][2]", "[1, 2]", "[1-2]", "[^1]", "[a]", "[Source 2]"),
        *("[rules.pdf#page=4]", "[rules.pdf, p. 4]", "(Source: the rules)", "(doc1)"),
        *("【4:0†source】", "[1](https://example.org/a)", "[doc1, doc2]", "[[1]]"),
    ],
)
def test_a_citation_mark_is_no_claim(mark):
    claim = "The tower was first lit in 1887"
    for text in (f"{claim} {mark}.", f"{claim}. {mark}", f"{claim}.{mark}\nSources: [1]"):
        assert measured("faithfulness", text).mean == 1
        assert measured("exact_match", text, answers=(claim,)).mean == 1


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        *(("The range is [1, 2]", "The range is"), ("Lit [1887]", "Lit"), ("Use `a[1]`", "Use a")),
        *(("Lit (2)", "Lit"), ("Lit [by a keeper].", "Lit"), ("Lit.\nSource: the sun", "Lit")),
    ],
)
def test_other_brackets_stay(given, wanted):
    assert measured("exact_match", given, answers=(wanted,)).mean == 0


TOWER, SEALS = "The tower was lit in 1887", "Seals give birth in autumn"


@pytest.mark.parametrize(
    ("text", "citations", "value"),
    [
        (f"{TOWER} [a]. {SEALS} [b].", None, 1),
        (f"{TOWER}. [1] {SEALS}. [doc2]", None, 1),
        (f"{TOWER}.[1] {SEALS}.[2]", None, 1),
        (f"{TOWER} [b]. {SEALS} [a].", None, 0),
        (f"{TOWER} [a]. {SEALS} [a#page=2].", None, 0.5),
        (f"{TOWER} [a]. {SEALS} [doc9].", None, 0.5),
        (f"{TOWER} [a]. Nobody cites this.", None, 1),
        (f"{SEALS} [1].", ["b"], 1),
        (f"{TOWER}. {SEALS}.", ["b"], 0.5),
        (f"{TOWER}.", None, None),
        ("The documents do not say [1].", None, None),
    ],
)
def test_citation_support(text, citations, value):
    assert measured("citation_support", text, {"citations": citations}).mean == value
