"""An invocation's summary as blocks with the verdict first, as JSON, JUnit and Markdown."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from recoeval.model.errors import Exit
from recoeval.model.records.outcome import Outcome, Summary, Sweep, SweepJob
from recoeval.model.records.record import Json
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import JobProvenance, Provenance
from recoeval.report.blocks import (
    STATE_COLUMNS,
    STATE_TONES,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    TableBlock,
    counted,
    measure_label,
    milliseconds,
    number,
    printable,
)
from recoeval.report.job import job_blocks, unmeasured
from recoeval.report.sentences import NO_PROOF, headline, job_headline, objections, problems, tone
from recoeval.store.redaction import to_post

# GitHub takes 65,536 characters; the rest is room for a workflow's own lines.
_MAX_BYTES = 60_000
_CUT = "The rest is left out to fit a comment; summary.html has all of it."
_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=\s|[-=]|$)")
# Mentions, references and bare links have no escape, so a zero-width space breaks them.
_LIVE = re.compile(r"(?<!\w)@|@(?=[\w-]+\.\w)|#(?=\d)|:(?=//|\w+:)|\bwww(?=\.)|\bGH(?=-\d)", re.I)


def page(summary: Summary, *, public: bool) -> list[Block]:
    """Build the summary's blocks.

    A `public` page gets posted or committed, so `output.redact` applies. It is read beside a
    change, so it leads with the config diff.
    """
    summary = to_post(summary) if public else summary
    blocks: list[Block] = [Heading(headline(summary), 1, tone(summary))]
    blocks += [Bullets([note.text for note in summary.reasons])] if summary.reasons else []
    if (job := summary.single) is None:
        from recoeval.report.sweep import sweep_blocks

        return blocks + sweep_blocks(summary, public=public)
    size = job.results and counted(job.results.report.case.queries, "query", "queries")
    subject = Paragraph(f"{job.name}, {size}" if size else job.name, "quiet")
    return [*blocks, subject, *job_blocks(job, public=public, diff_first=public)]


def footer(summary: Summary) -> list[Block]:
    facts = provenance_facts(to_post(summary).provenance)
    described = "; ".join(f"{name} {value}" for name, value in facts.items())
    return [Paragraph(caveat(summary), "quiet"), Paragraph(f"Provenance: {described}.", "quiet")]


def caveat(summary: Summary) -> str:
    names = list(dict.fromkeys(name for report in summary.reports for name in report.human))
    is_unjudged = names and not any(job.review for job in summary.jobs)
    return f"{NO_PROOF} {unmeasured(names)}" if is_unjudged else NO_PROOF


def provenance_facts(provenance: Provenance) -> dict[str, str]:
    hardware, commit = provenance.hardware, provenance.git_commit
    facts = {
        "recoeval": provenance.packages["recoeval"],
        "commit": commit[:12] + " (dirty)" * bool(provenance.git_dirty) if commit else "none",
        "generated": provenance.generated_at,
    }
    if hardware is not None:
        facts["hardware"] = ", ".join([hardware.cpu, f"{hardware.ram_gb} GB", *hardware.gpus])
        facts["backend"] = hardware.best_backend
    if not isinstance(provenance, JobProvenance):
        return facts
    facts["dataset"] = provenance.dataset_version
    if (latency := provenance.latency_p50_ms.get(SYSTEM)) is not None:
        facts["p50 latency"] = f"{milliseconds(latency)} ms ({provenance.latency_method[SYSTEM]})"
    if provenance.first_token_p50_ms is not None:
        facts["p50 to the first token"] = f"{milliseconds(provenance.first_token_p50_ms)} ms"
    if tokens := sum(provenance.tokens.values()):
        facts["tokens"] = f"{tokens:,}"
    if provenance.recorded_cost_usd is not None:
        facts["reported cost"] = f"{provenance.recorded_cost_usd:.4f} USD"
    if provenance.cost_usd is not None:
        facts["cost"] = f"{provenance.cost_usd:.4f} USD"
    return facts


def document(summary: Summary) -> Json:
    """Return the JSON to print: a job's report, or a sweep's jobs with their reports inline."""
    own = summary.single and summary.single.report
    return (own or _sweep_record(summary)).to_json()


def add_provenance(printed: Json, summary: Summary) -> None:
    printed["provenance"] = summary.provenance.to_json()
    for entry, job in zip(printed.get("jobs", ()), summary.jobs, strict=False):
        entry["provenance"] = job.results and job.results.provenance.to_json()


def _sweep_record(summary: Summary) -> Sweep:
    return Sweep(
        jobs=tuple(map(_job, summary.jobs)),
        reasons=tuple(summary.reasons),
        duplicates=summary.duplicates,
        leaderboards=tuple(summary.leaderboards),
        over_seeds=tuple(summary.over_seeds),
        exit_code=summary.exit_code,
    )


def _job(job: Outcome) -> SweepJob:
    return SweepJob(
        name=job.name,
        folder=None if job.results is None else job.folder.name,
        overrides=job.label.overrides,
        varied=dict(job.label.varied),
        outcome=job.ending,
        reason=" ".join(problems(job)) or None,
        exit_code=job.exit_code,
        report=job.report,
        verdict=job.verdict,
    )


def junit(summary: Summary) -> bytes:
    """Write junit.xml, with a test for each job. A job that checked nothing never passes."""
    summary, root = to_post(summary), Element("testsuites")
    suite = SubElement(root, "testsuite", name="recoeval")
    suite.set("timestamp", summary.provenance.generated_at.removesuffix("Z"))
    properties = SubElement(suite, "properties")
    for name, value in provenance_facts(summary.provenance).items():
        SubElement(properties, "property", name=name, value=printable(value))
    suite.extend(map(_test_case, summary.jobs))
    if reasons := [note.text for note in summary.reasons]:
        case = SubElement(suite, "testcase", classname="recoeval", name="the run as a whole")
        case.set("time", "0.000")
        _fail(case, summary.own_code, reasons[0], reasons)
    totals = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, path in totals.items():
        suite.set(name, str(len(suite.findall(f"testcase{path}"))))
    suite.set("time", f"{sum(map(_seconds, summary.jobs)):.3f}")
    # junit-10.xsd allows no `skipped` on the root.
    root.attrib = {name: suite.attrib[name] for name in ("tests", "failures", "errors", "time")}
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _seconds(job: Outcome) -> float:
    return job.results.provenance.seconds if job.results else 0


def _test_case(job: Outcome) -> Element:
    case = Element("testcase", classname="recoeval", name=printable(job.name))
    case.set("time", f"{_seconds(job):.3f}")
    found = problems(job, public=True)
    if job.exit_code != Exit.DONE:
        _fail(case, job.exit_code, job_headline(job), found)
    elif job.decision == "rejected":
        _fail(case, Exit.FAILED, job_headline(job), objections(job))
    elif job.results is None or job.results.report.is_dry or objections(job):
        SubElement(case, "skipped", message=printable(" ".join(found) or job_headline(job)))
    if job.results is not None:
        report = job.results.report
        means = report.system.measures
        values = [f"{measure_label(report, n)} {number(means[n])}" for n in report.measure_names]
        SubElement(case, "system-out").text = "\n".join(
            map(printable, [job_headline(job), *values])
        )
    return case


def _fail(case: Element, code: Exit, message: str, details: list[str]) -> None:
    kind = "failure" if code == Exit.FAILED else "error"
    SubElement(case, kind, message=printable(message)).text = "\n".join(map(printable, details))


def markdown(blocks: Sequence[Block], closing: Sequence[Block] = ()) -> str:
    """Write GitHub Markdown that fits a comment: as many `blocks` as fit, then `closing`."""
    end = [_draw(block) for block in closing]
    room = _MAX_BYTES - sum(len(part.encode()) + 2 for part in [*end, _CUT])
    parts = []
    for block in blocks:
        part = _draw(block)
        room -= len(part.encode()) + 2
        parts.append(part if room >= 0 else _CUT)
        if room < 0:
            break
    return "\n\n".join(parts + end) + "\n"


def escape(text: str, most: int = 600) -> str:
    text = _LIVE.sub("\\g<0>\u200b", printable(text, most))
    text = _LIST_MARKER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _draw(block: Block) -> str:
    match block:
        case Heading(text, level, _):
            return f"{'#' * (level + 1)} {escape(text)}"
        case Paragraph(text, tone):
            return f"<sub>{escape(text)}</sub>" if tone == "quiet" else escape(text)
        case Bullets(items):
            more = [f"and {len(items) - 30} more"] if len(items) > 30 else []
            return "\n".join(f"- {escape(item)}" for item in [*items[:30], *more])
        case Command(text):
            # Indented code would join a list in front of it.
            line = printable(text, 4000)
            fence = "`" * max(3, line.count("`") + 1)
            return f"{fence}\n{line}\n{fence}"
        case TableBlock():
            return _table(block)


def _table(table: TableBlock) -> str:
    rule = ["---" if i < table.text_columns else "---:" for i in range(len(table.header))]
    head, *body = (
        [escape(cell, 200) for cell in row] for row in (table.header, *table.rows[: table.most])
    )
    for row in body:
        for index, title in enumerate(table.header):
            if title in STATE_COLUMNS and STATE_TONES.get(row[index]) == "bad":
                row[index] = f"**{row[index]}**"
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])
    return f"{lines}\n\n<sub>{table.left_out}</sub>" if table.left_out else lines
