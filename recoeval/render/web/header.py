"""A page's first screen: the verdict, its caveats, and the answers to the first questions."""

from collections.abc import Sequence

from recoeval.render.blocks import Tone
from recoeval.render.glance import Answer
from recoeval.render.web.drawing import draw
from recoeval.render.web.markup import Child, Markup, breakable, prose, tag

_LONG_HEADING = 130


def header(
    sentences: Sequence[str], tone: Tone, subject: str, answers: Sequence[Answer], *rest: Child
) -> Markup:
    """The first of `sentences` is the heading, and the others are its caveats."""
    heading, *caveats = sentences
    title = tag("h1", prose(heading))
    return tag(
        "header",
        tag("div", title, class_="long" if len(heading) > _LONG_HEADING else None),
        tag("p", " ".join(caveats), class_="caveats") if caveats else None,
        tag("p", breakable(subject), class_="subject") if subject else None,
        answer_list(answers),
        rest,
        class_=f"verdict-{tone}",
    )


def answer_list(answers: Sequence[Answer]) -> Markup:
    rows = (
        tag("div", tag("dt", question), tag("dd", map(draw, blocks)))
        for question, blocks in answers
        if blocks
    )
    return tag("dl", rows, class_="answers")
