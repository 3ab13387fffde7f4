"""Reads the wording of an answer: whether it is a refusal, and where its citation marks are.

A change here needs a new version of the measures that read answers.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from recoeval.io.words import folded, sentences, words

_BARE_REFUSALS = frozenset(
    ["", "idontknow", "idonotknow", "noanswer", "unanswerable", "不知道", "我不知道", "无法回答"]
)

# The patterns below read lower-case clauses in which contractions are spelt out. The long ones
# are compiled at their first use, which keeps other jobs quick to start.
_CONTRACTIONS = {
    r"[’‘`´]": "'",
    r"[*_]+": "",
    r"\b(?:can'?t|cannot)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b|(?:(?<=\bdo)|(?<=\bdoes))nt\b": " not",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"'d\b": " would",
    r"'ll\b": " will",
    r"(?:(?<=\bit)|(?<=\bthat)|(?<=\bthere))'s\b": " is",
}
_ADVERB = r"(?:(?:\w+ly|also|still|just|quite|yet|even|therefore) )*"
_GIVEN = r"(?:provided|given|supplied|retrieved|available|attached|shared|above|cited)"
_SOURCE = (
    r"(?:(?:the|this|these|those|your|my|our|any|of|current|search|reference|source"
    rf"|{_GIVEN}) )*(?:contexts?|documents?|documentation|docs|passages?|texts?|sources?|articles?"
    r"|excerpts?|snippets?|materials?|information|knowledge(?: base)?|(?<=search )results"
    r"|(?:(?<=my )|(?<=our )|(?<=provided )|(?<=available ))(?:data|records|content|files?))"
    rf"(?: {_GIVEN}(?: to me| here)?| (?:that )?(?:i|you) (?:\w+ ){{0,3}}?\w+| at hand| here)?"
)
_KNOWLEDGE = (
    r"(?:info|information|details?|data|answers?|knowledge|specifics|context|insights?|idea|clue"
    r"|mentions?|documents?|sources?|passages?)"
)
_TELL = (
    r"(?:answer|say|tell|find|locate|determine|provide|give|confirm|verify|explain|share|offer"
    r"|assist|help(?= you| with| here| on|\W*$)|comment|discuss|identify|specify|access|respond"
    r"|advise|disclose|speak|speculate|predict|recall|retrieve|list|compare|know|do (?:that|this))"
)
_STATE = (
    r"(?:say|state|mention|specify|contain|include|provide|give|cover|address|discuss|answer|offer"
    r"|indicate|describe|explain|detail|list|tell|have|name|identify|reveal|show|refer|clarify"
    r"|talk|go into|allow me)"
)
_STATED = (
    r"(?:stated|mentioned|specified|contained|included|provided|given|covered|addressed|discussed"
    r"|described|explained|detailed|listed|found|available|present|answered|determined|clear)"
)
_NOT = rf"{_ADVERB}(?:(?:do|does|did) {_ADVERB}not|fails? to) {_ADVERB}(?:(?:seem|appear) to )?"
_UNABLE = (
    rf"{_ADVERB}(?:(?:can|could|will) {_ADVERB}not(?: be able to| seem to)?|(?:am|are|was|were|have"
    rf" been) {_ADVERB}(?:unable|not (?:able|allowed|permitted|authori[sz]ed|in a position)) to)"
)
_DECLINES = "|".join(
    (
        rf"i {_NOT}(?:know|have|see|find|possess|recall)\b",
        rf"we {_NOT}(?:have|see|find) (?:\S+ ){{0,4}}{_KNOWLEDGE}\b",
        rf"(?:i|we) {_ADVERB}(?:have|found|see|lack|could find|can find) "
        rf"(?:no|insufficient|(?<=lack )\S+)(?: \S+){{0,2}} (?:{_KNOWLEDGE}|way|access)\b",
        r"i (?:lack|found nothing|have not (?:found|been (?:given|provided|able))|must decline)\b",
        rf"(?:i {_UNABLE}|unable to|can not|could not) {_ADVERB}{_TELL}\b",
        rf"we {_UNABLE} {_ADVERB}(?:answer|find|say|tell|determine|help (?:you )?with th)",
        rf"i am {_ADVERB}(?:not {_ADVERB}(?:sure|certain|aware|familiar)|unsure|unaware)\b",
        rf"{_SOURCE} (?:{_NOT}{_ADVERB}{_STATE}|(?:says?|mentions?|contains?) nothing"
        rf"|(?:contains?|provides?|gives?|makes?|offers?|has|have|includes?) no (?:\S+ ){{0,2}}"
        rf"{_KNOWLEDGE}|lacks?|(?:is|are) (?:silent|insufficient|not (?:enough|sufficient)))\b",
        rf"(?:none of|neither of|neither|nothing in) {_SOURCE} {_ADVERB}{_STATE}",
        rf"(?:there (?:is|are|was|were|(?:seems|appears) to be) {_ADVERB}|there {_NOT}be )"
        rf"(?:no|not|insufficient|(?<=be )\S+)(?: \S+){{0,2}} {_KNOWLEDGE}\b",
        rf"(?:no|not enough|insufficient)(?: (?:relevant|specific|such|further|matching))? "
        rf"{_KNOWLEDGE}(?:\W*$| (?:(?:is|are|was|were|could be) )?(?:{_STATED}|about|on|to|in)\b)",
        rf"(?:[^,]{{1,120}} (?:is|are|was|were|can|could) {_ADVERB})?not (?:be )?{_ADVERB}"
        rf"{_STATED} (?:anywhere )?(?:in|by|within|from|based on) {_SOURCE}\b",
        rf"(?:that|this|the|such|your) (?:\S+ )?(?:information|answer|question|detail) "
        rf"(?:(?:is|was|can) not (?:be )?{_ADVERB}{_STATED}|is (?:unavailable|unanswerable))\b",
        r"(?:that|this|it|(?:that|this|the|your) \w+) (?:is|falls|lies) (?:outside|beyond|out)"
        r" (?:of )?(?:my|the scope of (?:my|what i|the (?:\w+ )?(?:context|documents?))|what i)\b",
        r"it is (?:not possible|impossible) (?:for me )?to (?:answer|say|tell|determine)\b",
        rf"it is (?:unclear|not clear) from {_SOURCE}",
        rf"(?:the answer|(?:that|this|the) information|that|this|it) is not (?:in {_SOURCE}\b"
        r"|(?:mentioned|specified|stated)\W*$)",
        rf"there is nothing (?:\w+ )?in {_SOURCE}\b",
        r"(?:that|this) is not something i\b|not sure\W*$",
    )
)
_OPENING = (
    r"(?:(?:(?:i am|we are) (?:\w+ )?(?:sorry|afraid)|(?:i |we )?apologi[sz]e|(?:my )?apologies"
    r"|sorry|unfortunately|regrettably|sadly|again|actually|honestly|hm+|well|oh|hi|hello|so|and"
    r"|therefore|thus|currently|at (?:this|the) (?:time|moment)|it (?:seems|appears|looks like)"
    r"|i regret|answer(?=:))(?: that| to say(?: that)?)?\b[\s,:!.]*"
    r"|(?:as an?|based|according to|from|in|given|after|with|without|using|regarding|sorry for"
    r"|i apologi[sz]e for) [^,]{1,80}, "
    rf"|(?:based on|according to|from) {_SOURCE} )"
)
_REFUSAL = rf"{_OPENING}{{0,4}}(?:{_DECLINES})"
# What goes with a refusal and answers nothing: an apology, an offer, a referral or a question.
_COURTESY = (
    rf"{_OPENING}{{0,4}}(?:\W*$"
    r"|(?:for|about) (?:the|any|that|this|my)\b[^,]{0,40}$"
    r"|(?:thanks?|thank you|i understand|i appreciate|i hope|i wish|i would (?:love|like) to"
    r"|(?:that is an? )?(?:good|great|interesting) question)\b[^,]*$"
    r"|(?:if .*|please |just )?(?:let me know|feel free|do not hesitate"
    r"|i (?:am|would be|will be) (?:\w+ ){0,2}(?:happy|glad|here) to)\b"
    r"|(?:could|can|would|do|did|is|are|what|which|may i)\b.*\?\W*$"
    r"|if you (?:can |could )?(?:provide|give|share|tell|have (?:any|more|other|another))\b"
    r"|(?:(?:for|to|if) [^,]{1,90}, )?(?:please |(?:i|we) (?:would )?(?:recommend|suggest|advise)"
    r" (?:that )?(?:you )?(?:to )?|you (?:can|could|may|might|should|will) (?:\w+ to )?"
    r"|it (?:\w+ ){1,3}to )?(?:try )?"
    r"(?:contact|consult|check(?! out)|visit|refer|reach out|ask|rephras|clarify|search|again"
    r"|provid(?=\w* (?:me|more|additional|further)))"
    r"(?:e|ing)?\b"
    r"|you (?:can|could|may|might) (?:be able to )?find (?:it|this|that|more|out)\b"
    r"|i (?:can only|am only able to|would need|need more|can (?:help|assist))\b"
    rf"|(?:{_SOURCE}|it|they) (?:(?:only|mainly|primarily|mostly|instead) (?:discuss|cover|mention"
    r"|describe|talk|focus|contain|provide)(?:e?s)?\b(?! that)|focus(?:es)? on)"
    rf"|{_SOURCE} (?:is|are) (?:only )?about\b"
    rf"|(?:it|they) {_NOT}{_ADVERB}{_STATE})"
)
# Where a hedge ends and an answer may begin.
_TURN = re.compile(
    r"\b(?:but|however|although|though|nevertheless|nonetheless|except|other than|apart from"
    r"|that said)\b,?|[;—]|\s[-–]\s|:\s|\band (?=i (?:do|can|am|have)\b|the answer is)"
    r"|\b(?=probably|presumably|most likely|i (?:guess|think|believe)\b(?! i))"
    r"|, (?=(?:so |yet |and )?(?:i|it|you|they|he|she|there|probably|maybe|perhaps|likely|only that"
    r"|(?:my|the) (?:\w+ ){1,3}(?:is|are|was|were))\b)"
)
_CONCESSION = re.compile(r"^(?:while|whilst|although|even though|though|since|because) ([^,]*),")
_LONGEST_REFUSAL = 2000


def is_bare_refusal(text: str) -> bool:
    return "".join(words(text, pairs=False)) in _BARE_REFUSALS


@lru_cache(maxsize=1 << 16)
def is_refusal(text: str) -> bool:
    """Whether some clause declines to answer, and every other one is a mere courtesy."""
    if is_bare_refusal(text):
        return True
    if len(text) > _LONGEST_REFUSAL:
        return False
    declines = False
    for clause in _clauses(text):
        if re.match(_REFUSAL, clause):
            declines = True
        elif not re.match(_COURTESY, clause):
            return False
    return declines


def _clauses(text: str) -> Iterator[str]:
    for sentence in sentences(text.replace("\n", "\n\n")):
        sentence = folded(sentence)
        for short, whole in _CONTRACTIONS.items():
            sentence = re.sub(short, whole, sentence)
        # A sentence may start in lower case, which `sentences` does not expect.
        for part in re.split(r"(?<=\w{3}[.!?]) ", _CONCESSION.sub(r"\1;", sentence)):
            start = 0
            for turn in _TURN.finditer(part):
                before = part[start : turn.start()].strip(" ,")
                # "Based on the context," opens a clause, and is none by itself.
                if not (turn[0] == ", " and _is_opening(before)):
                    yield before
                    start = turn.end()
            yield part[start:].strip(" ,")


def _is_opening(text: str) -> bool:
    return bool(re.fullmatch(rf"{_OPENING}{{1,4}}|(?:for|to|if) [^,]*, ", f"{text}, "))


class Mark(NamedTuple):
    """A citation mark: where it stands in the text, and what it names."""

    start: int
    stop: int
    names: tuple[str, ...]


_LABEL = r"(?:sources?|references?|refs?|citations?|cite|doc(?:ument)?s?|passages?|context|chunks?)"
_MARK = re.compile(
    r"`[^`]*`"  # Code holds no marks.
    r"|\[\[?(?P<square>[^\[\]\n]+)\]\]?(?P<link>\((?:[^()\s]|\([^()\s]*\))*\))?"
    r"|【(?P<lenticular>[^【】\n]+)】"
    r"|\((?P<round>[^()\n]+)\)"
    rf"|(?:^|(?<=[.!?] ))\**{_LABEL}\**:\**(?P<line>[^\n\[]*)(?:$|(?=\[))",
    re.IGNORECASE | re.MULTILINE,
)
_LABELLED = re.compile(rf"(?i)^(?:see |{_LABEL}\s*:\s*|\^)")
_POSITION = re.compile(rf"(?i)(?:{_LABEL}[ _#-]*)?(\d{{1,3}})")
_FILE_OR_ADDRESS = re.compile(
    r"(?i)https?://\S+|[^\s]+\.(?:pdf|docx?|txt|md|html?|pptx?|xlsx?|csv|json|rst)(?:[#:]\S*)?"
)
_PAGE = re.compile(r"(?i)(?:pp?\.|pages?|section|§) ?[\d.–-]+")
_NEEDS_A_VALUE = re.compile(r"(?:\b(?:is|are|was|were|be|returns?|equals?)|=)\s*$")
_ENDS_A_CLAUSE = re.compile(r"\s*(?:[.,;!?。\[]|$)", re.MULTILINE)


def marks_in(text: str, ids: Collection[str], sources: int) -> list[Mark]:
    """Find marks such as `[1]`, `[doc1]` or `(Source: rules.pdf)`.

    `ids` name the answer's passages and citations, and `sources` is how many it could number.
    """
    marks = []
    for found in _MARK.finditer(text):
        if found.lastgroup is None:
            continue
        inner = (found["square"] or found[found.lastgroup]).strip()
        parts = [inner] if inner in ids else re.split(r"\s*[,;]\s*", inner.rstrip("."))
        names = [name for part in parts for name in _names(part, ids)]
        if _cites(found, inner, names, ids, sources):
            marks.append(Mark(found.start(), found.end(), tuple(names)))
    # An answer that is nothing else, such as "[3]", is a value.
    return marks if any(map(str.isalnum, without_marks(text, marks))) else []


def _names(part: str, ids: Collection[str]) -> list[str]:
    name = part if part in ids else _LABELLED.sub("", part)
    if name not in ids and (span := re.fullmatch(r"(\d\d?)[-–](\d\d?)", name)):
        return list(map(str, range(int(span[1]), int(span[2]) + 1))) or [name]
    return [name] if name and not _PAGE.fullmatch(name) else []


def _cites(
    found: re.Match[str], inner: str, names: list[str], ids: Collection[str], sources: int
) -> bool:
    """Tell a mark from brackets that belong to the answer, as in "the range is [0, 1]"."""
    text = found.string
    before = text[max(0, found.start() - 12) : found.start()]
    if found["lenticular"] and "†" in inner:
        return True
    if found["line"] is None and _NEEDS_A_VALUE.search(before):
        return False
    is_labelled = bool(re.match(rf"(?i){_LABEL}\s*:|\^", inner))
    if found["round"]:
        # Round brackets are mostly prose, so a bare number or a plain word is not enough.
        return is_labelled or (bool(names) and all(_is_source(n) for n in names))
    if found["line"] is not None:
        return all(name in ids or _is_source(name) for name in names)
    if names and all(name.isdecimal() and name not in ids for name in names):
        most = 99 if len(names) == 1 else sources
        return is_labelled or all(len(name) < 3 and 1 <= int(name) <= most for name in names)
    if found["link"]:
        return all(name in ids or _is_source(name) for name in names)
    ends = _ENDS_A_CLAUSE.match(text, found.end()) or before.rstrip().endswith((".", "]"))
    is_one_word = bool(ends and re.fullmatch(r"[^\W\d][^\s,]*", inner))
    is_known = all(name in ids or name.isdecimal() or _is_source(name) for name in names)
    return is_labelled or is_one_word or is_known


def _is_source(name: str) -> bool:
    return not name.isdecimal() and bool(position_in(name) or _FILE_OR_ADDRESS.fullmatch(name))


def position_in(name: str) -> int | None:
    """Return the number in a name such as `2`, `doc2` or `Source 2`."""
    return int(found[1]) if (found := _POSITION.fullmatch(name)) else None


def without_marks(text: str, marks: Collection[Mark]) -> str:
    """Return the text without the marks and the space before each."""
    starts, stops = [0, *(m.stop for m in marks)], [*(m.start for m in marks), len(text)]
    pieces = (text[start:stop].rstrip(" \t") for start, stop in zip(starts, stops, strict=True))
    return "".join(pieces).strip()
