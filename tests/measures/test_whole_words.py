import pytest

from recoeval.measures.families.protocol import mentions


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("the same", "Sam", False),
        ("balsam", "Sam", False),
        ("Samé", "Sam", False),
        ("the same for SAM", "Sam", True),
        ("Sam\u2019s turn", "Sam", True),
        ("_Sam_", "Sam", True),
        ("for Mary\n Jo.", "mary jo", True),
        ("Zoe\u0308 likes it", "Zoë", True),
        ("O\u2019Neil", "O'Neil", True),
        ("in C++, of course", "C++", True),
        ("axb", "a.b", False),
        ("Samは大胆な映画が好き", "Sam", True),
        ("Samは大胆な映画が好き", "大胆", True),
        ("रामायण", "राम", False),
        ("anything", " ", False),
    ],
)
def test_mentions(text, phrase, expected):
    assert mentions(text, phrase) is expected
