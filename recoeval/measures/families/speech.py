"""Word and character error rates: (substitutions + deletions + insertions) / reference length.

Both are summed over the corpus, not averaged over clips, and can exceed 1. jiwer aligns the texts.
"""

import re
import unicodedata
from functools import partial

import numpy as np

from recoeval.io.words import is_unspaced
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values

NAMES = ("wer", "cer")
MEANINGS = {
    "wer": "the words that were replaced, dropped or added, over those of the true transcript",
    "cer": "the characters that were replaced, dropped or added, over those of the true transcript",
}
_SPELLINGS = {"word_error_rate": "wer", "character_error_rate": "cer"}
NORMALISATION = (
    "Unicode NFKC and lower case; punctuation becomes a space, except % & # @, an apostrophe "
    "inside a word and a point or comma inside a number; numbers and spellings are left as written"
)
_EDITS = ("substitutions", "deletions", "insertions")


class _CorpusRate(Values):
    """Values whose mean is the rate over the whole corpus.

    A clip without speech has a weight of 1 in comparisons, and adds nothing to the length.
    """

    @property
    def mean(self) -> float | None:
        return self.overall


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = _SPELLINGS.get(name.lower(), name.lower())
    if name not in NAMES:
        return None
    return Measure(
        name,
        partial(_error_rate, "word" if name == "wer" else "character"),
        {"version": 1, "normalisation": NORMALISATION},
        frozenset({"transcripts", "written_text"}),
        direction="lower",
    )


def _error_rate(unit: str, scoring: Scoring) -> Values:
    import jiwer

    references = [normalised(text) for text in scoring.case.judgments.transcripts or ()]
    lengths = np.array([len(text.split() if unit == "word" else text) for text in references])
    weights = np.maximum(lengths, 1).astype(np.float64)
    heard = scoring.run.texts or ()
    if all(text is None for text in heard) or not lengths.any():
        lacking = "transcripts" if lengths.any() else "words in the references"
        note = f"With no {lacking}, error rates are not measured."
        return Values(np.full(len(references), np.nan), weights=weights, observations=[note])
    align = jiwer.process_words if unit == "word" else jiwer.process_characters
    edits = np.zeros((len(references), len(_EDITS)), np.int64)
    for row, (reference, text) in enumerate(zip(references, heard, strict=True)):
        aligned = align(reference, normalised(text or ""))
        edits[row] = [getattr(aligned, kind) for kind in _EDITS]
    prefix = "" if unit == "word" else "character_"
    counts = {prefix + kind: int(total) for kind, total in zip(_EDITS, edits.sum(0), strict=True)}
    notes = [f"Texts were normalised before alignment: {NORMALISATION}."]
    if absent := sum(text is None for text in heard):
        notes.append(f"Clips without a transcript count as wholly deleted: {absent:,}.")
    if unit == "word" and any(map(is_unspaced, references)):
        notes.append("In a script without spaces between words, read cer and not wer.")
    return _CorpusRate(
        edits.sum(1) / weights,
        float(edits.sum() / lengths.sum()),
        weights,
        counts=counts | {f"reference_{unit}s": int(lengths.sum())},
        details={"normalisation": NORMALISATION},
        observations=notes,
    )


def normalised(text: str) -> str:
    """Apply NFKC and lower case, and turn punctuation into spaces.

    `% & # @` stay, as do an apostrophe inside a word and a point or comma inside a number.
    """

    def replacement(found: re.Match[str]) -> str:
        is_punctuation = unicodedata.category(found[0])[0] == "P" and found[0] not in "%&#@"
        return " " if is_punctuation and found["inner"] is None else found[0]

    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    marks = r"(?P<inner>(?<=\w)'(?=\w)|(?<=\d)[.,](?=\d))|[^\w\s]|_"
    return " ".join(re.sub(marks, replacement, text).split())
