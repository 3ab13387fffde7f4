import numpy as np
import pytest

from recoeval.measures.judges.proxy import WordOverlapJudge
from recoeval.measures.measure import MeasureOptions, Scoring
from recoeval.measures.registry import find_measure
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Judgments, Queries, Run
from recoeval.model.components import Grades
from recoeval.model.corpus import Corpus
from recoeval.model.ids import Ids

CORPUS = Corpus(
    Ids(["a", "b", "c"]),
    texts=["The tall granite tower was first lit in 1887.", "Seals give birth in autumn.", "Bay."],
)
PROXY = MeasureOptions(judge={"type": "proxy"})


def measured(name, text, evidence=None, items=(0, 1), answers=("1887",), judge=None, **run):
    case = Case(
        Queries(Ids(["q"]), ["When was the tower lit?"]),
        CORPUS,
        judgments=Judgments(answers=[answers], unanswerable=np.array([not answers])),
    )
    response = Run(Ragged.from_rows([items]), texts=[text], evidence=[evidence], **run)
    return find_measure(name, PROXY).compute(
        Scoring(case, response, judge=judge or WordOverlapJudge())
    )


@pytest.mark.parametrize(
    ("text", "answers", "exact", "f1"),
    [
        ("The Eiffel Tower!", ("eiffel tower",), 1, 1),
        ("in Paris, France", ("London", "Paris"), 0, 1 / 2),
        ("go go go", ("go home",), 0, 2 / 5),
        ("1,200", ("1200",), 1, 1),
        ("北京大学。", ("北京",), 0, 2 / 3),
        ("３０８分", ("308 分",), 1, 1),
        ("the", ("A",), 0, 0),
        ("", ("1887",), 0, 0),
        ("1887 [a]", ("1887",), 1, 1),
    ],
)
def test_squad_definitions(text, answers, exact, f1):
    cited = {"citations": ["a"]}
    assert measured("exact_match", text, cited, answers=answers).mean == exact
    assert measured("token_f1", text, cited, answers=answers).mean == pytest.approx(f1)


@pytest.mark.parametrize(
    "name", ["exact_match", "token_f1", "citation_validity", "faithfulness", "answer_relevancy"]
)
def test_nothing_is_measured_without_text_or_on_an_unanswerable_question(name):
    assert measured(name, None).mean is None
    assert measured(name, "1887", {"citations": ["a"]}, answers=()).mean is None
    assert measured(name, "1887", {"citations": ["a"]}).mean == 1


@pytest.mark.parametrize(
    ("evidence", "value"),
    [
        ({"citations": ["a", "a", "c"]}, 0.5),
        ({"citations": ["x"], "passages": [{"id": "x", "text": "made up"}]}, 0),
        ({"citations": [{"id": "b"}]}, 1),
        ({"citations": []}, 0),
        ({}, None),
    ],
)
def test_a_citation_must_name_a_real_document_that_was_retrieved(evidence, value):
    assert measured("citation_validity", "1887", evidence).mean == value


@pytest.mark.parametrize(
    ("text", "evidence", "if_answerable", "if_not"),
    [
        ("1887", None, 1, 0),
        ("", None, 0, 1),
        ("I don't know.", None, 0, 1),
        ("Sorry, not in the passages.", {"abstained": True}, 0, 1),
        (None, {"abstained": False}, 0, 0),
    ],
)
def test_abstention(text, evidence, if_answerable, if_not):
    assert measured("abstention", text, evidence).mean == if_answerable
    assert measured("abstention", text, evidence, answers=()).mean == if_not


def test_a_crash_is_no_abstention():
    assert measured("abstention", "", answers=(), errors={0: "failed"}).mean == 0


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("The tower was lit in 1887.", 1),
        ("The tower was lit in 1887. Dragons guard it.", 0.5),
        ("The tall granite tower was first lit in 1888.", 0),
        ("The tower was not lit in 1887.", 0),
    ],
)
def test_proxy_faithfulness(text, value):
    result = measured("faithfulness", text)
    assert result.mean == value
    assert "proxy" in result.observations[0]


def test_proxy_relevancy_and_precision():
    assert measured("answer_relevancy", "Seals give birth.").mean == 0
    assert measured("answer_relevancy", "When was the tower lit?").mean == 0
    assert measured("context_precision", None, items=(1, 2, 0)).mean == pytest.approx(1 / 3)


class Fixed:
    def __init__(self, errors):
        self.errors = errors

    def grade(self, aspect, case, run):
        return Grades(np.ones(1), self.errors)


def test_no_judge_makes_an_answer_without_context_faithful():
    assert measured("faithfulness", "1887", judge=Fixed({})).mean == 1
    assert measured("faithfulness", "1887", items=(), judge=Fixed({})).mean == 0
    assert measured("faithfulness", "1887", {"passages": []}, judge=Fixed({})).mean == 0


def test_a_failed_judge_gives_no_score():
    result = measured("faithfulness", "1887", judge=Fixed({0: "timed out"}))
    assert (result.mean, result.errors) == (None, {0: "timed out"})


def test_the_judge_is_part_of_the_definition():
    proxy, bare = (find_measure("faithfulness", options) for options in (PROXY, MeasureOptions()))
    assert (proxy.label, bare.label) == ("proxy", None)
    assert proxy.definition != bare.definition
