"""The stand-in for a model: a sentence of a document with a gap."""

import re

from recoeval.formats.text.quotes import plain
from recoeval.formats.text.words import UNSPACED, content_terms
from recoeval.studies.questions.drafts import CLOZE, Draft, DroppedError
from recoeval.studies.questions.sources import Source, Sources

_GAP = "_____"
# A number, else a name that does not open the sentence, else any word.
_ANSWERS = (
    r"(?<![A-Za-z\d.,/-])\d+(?:[.,:]\d+)*(?:st|nd|rd|th)?(?![A-Za-z\d/-])",
    r"(?<=[\w,] )[A-ZÀ-Þ][\w-]+(?: [A-ZÀ-Þ][\w-]+)*",
    f"[{UNSPACED}]{{2,3}}|[^\\W\\d_]{{3,}}",
)
_LINK = re.compile(r"(?<!!)\[([^\[\]]*)\]\([^()]*\)")


def cloze(source: Source, sources: Sources) -> Draft:
    sentence = re.sub(r"^(?:[-*>]|\d+\.)\s+|[*`]", "", _LINK.sub(r"\1", source.sentence))
    for pattern in _ANSWERS:
        spans = [
            span
            for span in re.finditer(pattern, sentence)
            if content_terms(span[0]) and plain(sentence).count(plain(span[0])) == 1
        ]
        if spans:
            gap = min(spans, key=lambda span: (sources.frequency(span[0]), -len(span[0])))
            question = sentence[: gap.start()] + _GAP + sentence[gap.end() :]
            return Draft(CLOZE, question, gap[0], ((source.passage.document.id, source.sentence),))
    raise DroppedError("the sentence has no word to leave out")
