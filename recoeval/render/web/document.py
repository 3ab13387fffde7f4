"""The whole page. Its policy allows its own style and script, by their hashes, and nothing else."""

import hashlib
from binascii import b2a_base64
from collections.abc import Sequence
from pathlib import Path

from recoeval.records.outcome import Summary
from recoeval.render.blocks import Block, Heading, counted
from recoeval.render.glance import job_glance
from recoeval.render.sentences import headline_sentences, tone
from recoeval.render.web.drawing import Part, draw
from recoeval.render.web.facts import limits_part, provenance_part
from recoeval.render.web.header import header
from recoeval.render.web.job_parts import job_parts, reasons, view_of
from recoeval.render.web.markup import Child, Markup, tag

_PRIVATE = (
    "This page shows real ids, titles and text, although output.redact is on. "
    "Share summary.md instead."
)


def summary_page(summary: Summary) -> bytes:
    view = view_of(summary.single) if summary.single else None
    if summary.single is None:
        from recoeval.render.sweep_glance import sweep_glance
        from recoeval.render.web.sweep_parts import sweep_parts

        answers, parts, details = sweep_glance(summary), sweep_parts(summary), []
    else:
        answers, parts = job_glance(summary.single), job_parts(view) if view else []
        details = [*(tag("p", note.text) for note in summary.reasons), reasons(summary.single)]
    parts += [provenance_part(summary, view), limits_part(summary)]
    if any(job.label.redact for job in summary.jobs):
        details.append(tag("p", _PRIVATE, class_="quiet"))
    sentences, subject = headline_sentences(summary), _subject(summary)
    top = header(sentences, tone(summary), subject, answers, details)
    return html_page(f"{' '.join(sentences)} · {subject}", top, parts)


def plain_page(blocks: Sequence[Block]) -> bytes:
    """The blocks of a text view, which begin with their heading."""
    first, *rest = blocks
    assert isinstance(first, Heading)
    top = tag("header", tag("h1", first.text), class_=f"verdict-{first.tone}")
    return html_page(first.text, top, [Part("Summary", [draw(block) for block in rest])])


def html_page(title: str, top: Child, parts: list[Part], *styles: str) -> bytes:
    """`styles` are files beside page.css."""
    style, script = _asset("page.css", *styles), _asset("queries.js", "page.js", "search.js")
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
    )
    body = top, _contents(parts) if parts[1:] else None, _main(parts), tag("script", script)
    document = tag("html", tag("head", head), tag("body", body), lang="en")
    return f"<!doctype html>\n{document}\n".encode(errors="replace")


def _asset(*names: str) -> Markup:
    return Markup("".join(Path(__file__).with_name(name).read_text("utf-8") for name in names))


def _allowed(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{b2a_base64(digest, newline=False).decode()}'"


def _subject(summary: Summary) -> str:
    reports = summary.reports
    if summary.single is None:
        cases = list(dict.fromkeys(report.case.name for report in reports))
        return f"a sweep over {cases[0] if len(cases) == 1 else counted(len(cases), 'case')}"
    sizes = [counted(report.case.queries, "query", "queries") for report in reports]
    return " · ".join([summary.jobs[0].name, *sizes])


def _contents(parts: list[Part]) -> Markup:
    links = (tag("a", part.title, href=f"#part-{n}") for n, part in enumerate(parts, 1))
    return tag("nav", links, aria_label="Contents")


def _main(parts: list[Part]) -> Markup:
    sections = (
        tag("section", tag("h2", part.title), part.body, id=f"part-{n}")
        for n, part in enumerate(parts, 1)
    )
    return tag("main", sections)
