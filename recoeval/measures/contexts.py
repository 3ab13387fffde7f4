"""Reads a run's answers, citations, passages and tool calls, and says which a judge grades."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recoeval.measures.wording import Mark, is_bare_refusal, is_refusal, marks_in, without_marks
from recoeval.model.case import Case, Run
from recoeval.model.tool_calls import ToolCall, tool_calls_in

# Judged measures by what they read. Faithfulness reads both, and a rubric needs only the answer.
ABOUT_CONTEXTS = frozenset({"context_precision", "passage_relevance"})
_FROM_SOURCES = ABOUT_CONTEXTS | {"faithfulness", "citation_support"}
ABOUT_ANSWER_ALONE = frozenset({"answer_relevancy", "correctness"})
# The aspect by which a chat model tells an answer from a refusal, and the measures that ask it.
ANSWERED = "is an answer"
ABOUT_REFUSALS = frozenset({"abstention", "answer_rate"})
# The most requests for one answer's citations. Further sets of cited passages share the last.
MOST_CITED_SETS = 12


@dataclass(frozen=True)
class Passage:
    """A context passage. `id` names its document, where the system said which."""

    id: str | None
    text: str


def contexts_of(case: Case, run: Run) -> list[list[Passage]]:
    """For each query, best first: the passages in its evidence, or else its listed documents."""
    return [_contexts(case, run, row) for row in range(len(case.queries))]


def _contexts(case: Case, run: Run, row: int) -> list[Passage]:
    given = run.evidence_of(row).get("passages")
    if given is not None:
        found = [_passage(case, entry) for entry in _listed(given)]
    else:
        found = [_document(case, code) for code in dict.fromkeys(run.lists.row(row).tolist())]
    return [passage for passage in found if passage.text.strip()]


def _passage(case: Case, entry: Any) -> Passage:
    """Read an evidence entry: an object with `id` and `text`, or one of the two alone."""
    name = _named(entry)
    text = entry.get("text") if isinstance(entry, Mapping) else None
    if isinstance(text, str):
        return Passage(name, text)
    if name is not None and (code := int(case.item_ids.find([name])[0])) >= 0:
        return _document(case, code)
    return Passage(None, entry if isinstance(entry, str) else "")


def _document(case: Case, code: int) -> Passage:
    corpus = case.corpus
    if corpus is None or corpus.texts is None or code >= len(corpus):
        return Passage(None, "")
    title = corpus.titles[code] if corpus.titles is not None else ""
    return Passage(corpus.ids[code], "\n\n".join(filter(None, [title, corpus.texts[code]])))


def citations_of(run: Run, row: int) -> list[str | None] | None:
    """Return the cited ids, or None without `citations`. An entry that names nothing is None."""
    given = run.evidence_of(row).get("citations")
    return None if given is None else list(dict.fromkeys(map(_named, _listed(given))))


def calls_of(run: Run, row: int) -> list[ToolCall]:
    """Return a query's tool calls. It raises ValueError if they cannot be read."""
    try:
        return tool_calls_in(run.evidence_of(row).get("tool_calls"))
    except ValueError as error:
        fix = "give tool_calls as a list of {name, arguments}"
        raise ValueError(f"malformed reply: {error}; {fix}") from None


def reports_calls(run: Run) -> bool:
    """Whether any reply has `tool_calls`. One that made none may leave the key out."""
    return any(own and "tool_calls" in own for own in run.evidence or ())


def text_of(run: Run, row: int) -> str | None:
    """Return what the system wrote, marks and refusals included, or None if it failed."""
    return None if run.texts is None or row in run.errors else run.texts[row]


def marks_of(run: Run, row: int) -> list[Mark]:
    passages = _listed(run.evidence_of(row).get("passages") or [])
    cited = citations_of(run, row) or []
    ids = set(filter(None, [*cited, *map(_named, passages)]))
    sources = max(len(passages) or len(run.lists.row(row)), len(cited))
    return marks_in(text_of(run, row) or "", ids, sources)


def unmarked_text(run: Run, row: int) -> str:
    return without_marks(text_of(run, row) or "", marks_of(run, row))


def answer_of(run: Run, row: int) -> str:
    """Return the text without its citation marks, or "" for a refusal or no answer."""
    return "" if has_abstained(run, row) else unmarked_text(run, row)


def declared_abstention(run: Run, row: int) -> bool | None:
    """Return the system's own flag, which overrules its wording."""
    declared = run.evidence_of(row).get("abstained")
    return declared if isinstance(declared, bool) else None


def has_abstained(run: Run, row: int) -> bool:
    """Whether the system declined to answer. A failed or missing response is no abstention."""
    if row in run.errors:
        return False
    if (declared := declared_abstention(run, row)) is not None:
        return declared
    return text_of(run, row) is not None and is_refusal(unmarked_text(run, row))


def writes_answers(run: Run) -> bool:
    """Whether the system answers at all. One that only ranks gets no answer measures."""
    has_text = any(text is not None for text in run.texts or ())
    has_text |= run.is_recorded
    return has_text or any("abstained" in (evidence or {}) for evidence in run.evidence or ())


def is_answerable(case: Case, row: int) -> bool:
    return case.judgments.unanswerable is None or not case.judgments.unanswerable[row]


def needs_sources(case: Case, row: int) -> bool:
    """Whether a query's answer is to come from documents, and not from a tool."""
    about_tools = case.judgments.about_tools_alone
    return is_answerable(case, row) and (about_tools is None or not about_tools[row])


def rows_to_score(aspect: str, case: Case) -> list[int]:
    """The queries that have a value of this judged measure."""
    references = case.judgments.answers
    return [
        row
        for row in range(len(case.queries))
        if (needs_sources if aspect in _FROM_SOURCES else is_answerable)(case, row)
        and (aspect != "correctness" or (references and any(references[row])))
    ]


def rows_to_grade(aspect: str, case: Case, run: Run) -> list[int]:
    """Return the queries that need a judge. The other scored ones get the worst value."""
    if aspect == ANSWERED:
        return [
            row
            for row in range(len(case.queries))
            if declared_abstention(run, row) is None
            and not is_bare_refusal(unmarked_text(run, row))
        ]
    contexts = contexts_of(case, run)
    return [
        row
        for row in rows_to_score(aspect, case)
        if row not in run.errors
        and (aspect in ABOUT_CONTEXTS or answer_of(run, row))
        and (aspect not in ("faithfulness", *ABOUT_CONTEXTS) or contexts[row])
    ]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _named(entry: Any) -> str | None:
    name = entry.get("id") if isinstance(entry, Mapping) else entry
    return str(name) if isinstance(name, str | int) and not isinstance(name, bool) else None
