"""The causes of a loss, as a sentence and as tables."""

from collections.abc import Callable

from recoeval.model.records.verdict import Blame, Cause
from recoeval.report.blocks import Block, Heading, Paragraph, counted, listed, numbers, titled_table

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_UNDECIDED = {
    "noise": "noise hides the part of",
    "max-runs": "the search reached its limit of runs before it had tested",
    "budget": "the provider's budget ran out before the search had tested",
    "cannot-run": "the old settings no longer run with today's code, so the search could not test",
}
_NAMED_CAUSES = 3
_QUERIES_EACH = 5


def blame_sentence(blame: Blame) -> str:
    if blame.why_undecided == "other-questions":
        return "The baseline had other questions, so no change can be tested as the cause."
    if blame.measure is None:
        return "No measure regressed against the baseline, so there is no loss to explain."
    loss = f"the loss in {blame.measure} for {blame.slice}" if blame.slice else "the loss"
    parts = [
        _explains(cause, "it" if index else loss)
        for index, cause in enumerate(blame.causes[:_NAMED_CAUSES])
    ]
    if more := len(blame.causes[_NAMED_CAUSES:]):
        parts.append(f"{counted(more, 'more cause')} add to it")
    if count := len(blame.harmless):
        many = _NUMBERS[count] if count < len(_NUMBERS) else f"{count:,}"
        verb = "change is" if count == 1 else "changes are"
        parts.append(f"{many} {'other ' * bool(blame.causes)}{verb} harmless")
    if blame.why_undecided is not None:
        parts.append(f"{_UNDECIDED[blame.why_undecided]} {listed(blame.undecided, 4)}")
    text = "; ".join(parts) or "noise hides what caused the loss"
    starts_with_a_name = blame.causes and blame.causes[0].kind == "changes"
    return f"{text if starts_with_a_name else text[0].upper() + text[1:]}."


def blame_blocks(blame: Blame, show: Callable[[str], str] = str) -> list[Block]:
    if blame.measure is None:
        return []
    rows = [
        [
            " + ".join(cause.described),
            f"{cause.share:.0%}",
            " to ".join(f"{end:.0%}" for end in cause.interval or ()),
            "" if cause.share_alone is None else f"{cause.share_alone:.0%}",
        ]
        for cause in blame.causes
    ]
    where = f"{blame.measure} for {blame.slice}" if blame.slice else blame.measure
    header = ["cause", "recovered by undoing it", "interval", "caused by it alone"]
    title = f"What caused the loss in {where}"
    blocks = titled_table(title, header, rows) or [Heading(title, 3)]
    if blame.harmless:
        blocks.append(Paragraph(f"Harmless: {listed(blame.harmless, 20)}."))
    blocks.append(Paragraph(f"This took {counted(blame.runs, 'run')}.", "quiet"))
    hurt = [
        [listed(cause.changes), show(query.query), *numbers([query.before, query.after])]
        for cause in blame.causes
        for query in cause.worst_queries[:_QUERIES_EACH]
    ]
    header = ["cause", "query", "without it", "with it"]
    return [*blocks, *titled_table("Queries that each cause hurt most", header, hurt, 2)]


def _explains(cause: Cause, loss: str) -> str:
    subject, alone = listed(cause.described, 4), cause.share_alone or 0
    if cause.kind == "commit" and len(cause.changes) > 1:
        subject = f"one of {subject}, of which only the last can run,"
    verb = "together explain" if cause.kind == "changes" and len(cause.changes) > 1 else "explains"
    text = f"{subject} {verb} {cause.share:.0%} of {loss}"
    if alone > 2 * max(cause.share, 0.1):
        text = f"{subject} would cause {alone:.0%} of {loss} alone, but another cause overlaps it"
    return text if cause.is_clear else f"{text}, though noise could hide the true cause"
