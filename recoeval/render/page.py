"""An invocation's page, verdict first."""

from recoeval.drift.redaction import to_post
from recoeval.records.outcome import Summary
from recoeval.records.provenance import JobProvenance, Provenance
from recoeval.records.report import SYSTEM
from recoeval.render.blocks import Block, Bullets, Heading, Paragraph, counted, milliseconds
from recoeval.render.job_sections import job_blocks
from recoeval.render.review_section import unmeasured
from recoeval.render.sentences import NO_PROOF, headline, tone


def page(summary: Summary, *, public: bool) -> list[Block]:
    """`public` pages get posted or committed, so `output.redact` applies to them.

    They are read beside a change, and so they lead with the config diff.
    """
    summary = to_post(summary) if public else summary
    blocks: list[Block] = [Heading(headline(summary), 1, tone(summary))]
    blocks += [Bullets([note.text for note in summary.reasons])] if summary.reasons else []
    if (job := summary.single) is None:
        from recoeval.render.sweep_sections import sweep_blocks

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
    if tokens := sum(provenance.tokens.values()):
        facts["tokens"] = f"{tokens:,}"
    if provenance.recorded_cost_usd is not None:
        facts["cost of the traces"] = f"{provenance.recorded_cost_usd:.4f} USD"
    if provenance.cost_usd is not None:
        facts["cost"] = f"{provenance.cost_usd:.4f} USD"
    return facts
