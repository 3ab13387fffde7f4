"""The causes of a loss, as a sentence and as tables."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from recoeval.model.records.verdict import Blame, Cause
from recoeval.report.blocks import (
    Block,
    Heading,
    Mark,
    Paragraph,
    Plot,
    counted,
    listed,
    number,
    numbers,
    titled_table,
)
from recoeval.report.page import Page

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_UNDECIDED = {
    "noise": "noise hides the part of",
    "max-runs": "the search reached its limit of runs before it had tested",
    "budget": "the provider's budget ran out before the search had tested",
    "cannot-run": "the old settings no longer run with today's code, so the search could not test",
}
_SHARES = "Each share of it was measured by running the job again with some changes undone."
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


def blame_page(by_job: Mapping[str, Blame]) -> Page:
    """The page of `blame --to`. Its headline is that of the first job."""
    first, blocks = next(iter(by_job.values())), list[Block]()
    for name, blame in by_job.items():
        own = blame_blocks(blame)
        if len(by_job) > 1:
            own = [replace(b, level=4) if isinstance(b, Heading) else b for b in own]
            blocks += [Heading(name), Paragraph(blame_sentence(blame))]
        blocks += own
    is_clean = first.measure is None and first.why_undecided is None
    subject = f"Blame of {listed(list(by_job))}"
    return Page(blame_sentence(first), "plain" if is_clean else "bad", (), subject, blocks)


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
    plot = Plot("bar", 1, [Mark(cause.share, tone="bad") for cause in blame.causes])
    caption = f"The loss is {number(blame.loss)}. {_SHARES}"
    blocks = titled_table(title, header, rows, plot=plot, caption=caption) or [Heading(title, 3)]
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
