"""The record of an invocation that every view draws, and the JSON that it prints."""

from collections.abc import Iterator

from recoeval.model.errors import Exit
from recoeval.model.hashing import canonical
from recoeval.model.records.outcome import Outcome, Summary, Sweep, SweepJob
from recoeval.model.records.record import Json
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import JobProvenance, Provenance, Results
from recoeval.model.records.studies import config_changes
from recoeval.report.blocks import (
    Block,
    Bullets,
    Detail,
    Facts,
    Fold,
    Heading,
    Paragraph,
    TableBlock,
    View,
    counted,
    listed,
    milliseconds,
    number,
    setting,
    values_of,
)
from recoeval.report.faults import worst_queries
from recoeval.report.job import job_blocks, unmeasured
from recoeval.report.overview import about_the_options
from recoeval.report.page import JobTest, Page
from recoeval.report.sentences import distrust, headline, job_headline, objections, problems, tone
from recoeval.store.redaction import to_post

_NO_PROOF = (
    "Passing checks is no proof of quality: these values describe these queries and judgments "
    "alone, and only a person can say whether the results are good."
)
_PRIVATE = (
    "This page shows real ids, titles and text, although output.redact is on. "
    "Share summary.md instead."
)
_MOST_FACTS = 150
_FEW_QUERIES = 50
# These have sections of their own.
_SHOWN_ELSEWHERE = {
    "The case": {"checks", "slices", "audit", "review_questions"},
    "The system": {
        *("measures", "violations", "violation_examples", "examples", "errors", "losses"),
        *("checks", "tie_ranges", "check_failures"),
    },
}


def page(summary: Summary, *, public: bool) -> Page:
    """Build the record. A `public` one gets posted, so `output.redact` applies to it."""
    facts = _provenance_facts(to_post(summary).provenance)
    summary = to_post(summary) if public else summary
    is_private = not public and any(job.label.redact for job in summary.jobs)
    remarks: list[Block] = [Detail([Paragraph(_PRIVATE, "quiet")])] * is_private
    if (job := summary.single) is None:
        from recoeval.report.sweep import sweep_blocks

        subject, (top, *rest) = "", sweep_blocks(summary, public=public)
    else:
        sizes = [counted(report.case.queries, "query", "queries") for report in summary.reports]
        subject = " · ".join([job.name, *sizes])
        top, *rest = job_blocks(job, public=public, with_lists=not public)
        remarks += [Paragraph(note.text) for note in summary.reasons]
        remarks += [
            Paragraph(text, "quiet") for text in [" ".join(about_the_options([job]))] if text
        ]
    details = [] if public else [*_provenance(summary), *_limits(summary)]
    described = "; ".join(f"{name} {value}" for name, value in facts.items())
    first, *caveats = headline(summary)
    return Page(
        first,
        tone(summary),
        caveats,
        subject,
        [top, *remarks, *rest, Detail(details)],
        closing=[_caveat(summary), f"Provenance: {described}."],
        facts=facts,
        may_be_shared=not is_private,
        is_distrusted=any(map(distrust, summary.jobs)),
        tests=_tests(summary) if public else (),
        definitions=[report.definitions for report in summary.reports],
    )


def _tests(summary: Summary) -> list[JobTest]:
    """Make a test of each job. A job that checked nothing never passes."""

    def failing(code: Exit) -> str:
        return "failure" if code == Exit.FAILED else "error"

    tests = []
    for job in summary.jobs:
        kind, message, found = "", job_headline(job), problems(job, public=True)
        output = [message, *_figures(job)] if job.results else []
        if job.exit_code != Exit.DONE:
            kind = failing(job.exit_code)
        elif job.decision == "rejected":
            kind, found = "failure", objections(job)
        elif job.results is None or job.results.report.is_dry or objections(job):
            kind, message, found = "skipped", " ".join(found) or message, []
        seconds = job.results.provenance.seconds if job.results else 0
        tests.append(JobTest(job.name, kind, message, found, output, seconds))
    if reasons := [note.text for note in summary.reasons]:
        tests.append(JobTest("the run as a whole", failing(summary.own_code), reasons[0], reasons))
    return tests


def _figures(job: Outcome) -> Iterator[str]:
    if job.results is None or job.verdict is None:
        return
    view = View(job, job.results, job.verdict, public=True)
    for name in view.report.measure_names:
        yield f"{view.label(name)} {values_of(name, [view.report.system.measures[name]])[0]}"
    for table in (block for block in worst_queries(view) if isinstance(block, TableBlock)):
        yield "Queries that lost most"
        yield from (", ".join(map(" ".join, zip(table.header, r, strict=True))) for r in table.rows)


def _caveat(summary: Summary) -> str:
    names = list(dict.fromkeys(name for report in summary.reports for name in report.human))
    is_unjudged = names and not any(job.review for job in summary.jobs)
    return f"{_NO_PROOF} {unmeasured(names)}" if is_unjudged else _NO_PROOF


def _limits(summary: Summary) -> list[Block]:
    measured = [report for report in summary.reports if not report.is_dry]
    comparisons = [job.verdict.comparison for job in summary.jobs if job.verdict]
    limits = [_caveat(summary)]
    if uncompared := len(summary.jobs) - sum(map(bool, comparisons)):
        who = "This run" if summary.single else counted(uncompared, "job")
        limits.append(f"{who} had no comparison with a baseline, so a regression would not show.")
    if (fewest := min((r.case.queries for r in measured), default=_FEW_QUERIES)) < _FEW_QUERIES:
        queries = counted(fewest, "query", "queries")
        limits.append(f"With only {queries}, a real difference can go unseen.")
    if summary.single and comparisons and (comparison := comparisons[0]):
        entries = comparison.measures.items()
        drops = [f"{n} under {number(d)}" for n, e in entries if (d := e.detectable_drop)]
        if drops:
            limits.append(f"These queries could miss a drop in {listed(drops, 3)}.")
    if any(len(board.rows) > 2 for board in summary.leaderboards):
        limits.append(
            "The first of a leaderboard was picked on these queries, so its value is likely too "
            "good. Confirm it on others."
        )
    own = (entry for report in measured for entry in report.definitions.items())
    if doubtful := sorted({name for name, its in own if its.label and not its.is_pooled}):
        limits.append(f"Not to be taken at face value: {', '.join(doubtful)}.")
    return [Heading("What this run does not prove"), Bullets(limits)]


def _provenance(summary: Summary) -> list[Block]:
    made = summary.provenance
    facts = _provenance_facts(made) | {"platform": made.platform}
    finished = [job.results for job in summary.jobs if job.results is not None]
    if datasets := list(dict.fromkeys(own.provenance.dataset_version for own in finished)):
        facts["dataset"] = listed(datasets, 12)
    facts["packages"] = ", ".join(f"{name} {v}" for name, v in sorted(made.packages.items()))
    folds = [fold for own in finished if summary.single for fold in _settings(own)]
    return [Heading("Provenance"), Facts(list(facts.items())), *folds]


def _settings(results: Results) -> Iterator[Fold]:
    report = results.report
    for title, tree in {
        "The case": report.case.to_json(),
        "The system": report.system.to_json(),
        "The provider": report.provider.to_json(),
        "The config": results.config,
        "Fingerprints": report.fingerprints.to_json(),
    }.items():
        kept = {key: tree[key] for key in tree.keys() - _SHOWN_ELSEWHERE.get(title, set())}
        pairs = [
            (c.key, setting(c.after)) for c in config_changes({}, canonical(kept)) if c.after != []
        ]
        more = [("and", f"{len(pairs) - _MOST_FACTS:,} more")] * (len(pairs) > _MOST_FACTS)
        yield Fold(title, [Facts([*pairs[:_MOST_FACTS], *more])])


def _provenance_facts(provenance: Provenance) -> dict[str, str]:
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
