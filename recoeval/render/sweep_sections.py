"""A sweep's page: what failed, every job, the leaderboards and the spread over seeds."""

from collections import defaultdict
from os.path import commonprefix

from recoeval.evaluation.report import in_order
from recoeval.evaluation.results import Json
from recoeval.render.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    counted,
    number,
    p_value,
    signed,
    titled_table,
)
from recoeval.render.job_sections import job_blocks, measure_label
from recoeval.render.sentences import job_headline, problems, state
from recoeval.render.summary import JobOutcome, Summary

_DETAILED_JOBS = 8
_SIDE_BY_SIDE = 4
_SHOWN_BOARDS = 10


def short_names(names: list[str]) -> dict[str, str]:
    """Without the parts that all of them share."""
    words = [name.replace("/", " ").split(" ") for name in names]
    shared = set(commonprefix(words)).union(set.intersection(*map(set, words)))
    return {
        name: " ".join(word for word in own if word not in shared) or name
        for name, own in zip(names, words, strict=True)
    }


def sweep_blocks(summary: Summary, *, public: bool) -> list[Block]:
    names = short_names([job.name for job in summary.jobs])
    notable = [job for job in summary.jobs if not job.is_skipped and _is_notable(job)]
    notable.sort(key=lambda job: -job.code)
    blocks: list[Block] = []
    for job in notable[:_DETAILED_JOBS]:
        blocks += [Heading(job.name), Paragraph(job_headline(job))]
        blocks += job_blocks(job, public=public, brief=True)
    if len(notable) > _DETAILED_JOBS:
        more = counted(len(notable) - _DETAILED_JOBS, "more job")
        blocks.append(Paragraph(f"{more} failed or changed; their folders have the details."))
    blocks += [Heading("The sweep"), *_jobs(summary, names), *_skipped(summary, names, public)]
    by_name = {job.name: job for job in summary.jobs}
    for board in summary.leaderboards[:_SHOWN_BOARDS]:
        blocks += _leaderboard(board, [by_name[row["job"]] for row in board["rows"]])
    if (hidden := len(summary.leaderboards) - _SHOWN_BOARDS) > 0:
        blocks.append(Paragraph(f"sweep.json has {counted(hidden, 'more leaderboard')}.", "quiet"))
    blocks += _over_seeds(summary)
    if notes := _notes(summary, names):
        blocks += [Heading("Notes", 3), Bullets(notes)]
    return blocks


def _is_notable(job: JobOutcome) -> bool:
    return bool(problems(job)) or bool(job.verdict and job.verdict["status"] in ("ok", "improved"))


def _jobs(summary: Summary, names: dict[str, str]) -> list[Block]:
    rows = []
    for job in sorted(summary.jobs, key=lambda job: -job.code):
        measure = value = ""
        if job.results is not None:
            report = job.results.report
            first = (in_order(report, "ranks_systems") or in_order(report))[0]
            measure, value = (
                measure_label(report, first),
                number(report["system"]["measures"][first]),
            )
        rows.append([names[job.name], state(job), measure, value])
    return titled_table("Jobs", ["job", "result", "measure", "value"], rows, 3)


def _skipped(summary: Summary, names: dict[str, str], public: bool) -> list[Block]:
    rows = [[names[j.name], *problems(j, public=public)] for j in summary.jobs if j.is_skipped]
    return titled_table("Skipped", ["job", "reason"], rows, 2)


def _leaderboard(board: Json, jobs: list[JobOutcome]) -> list[Block]:
    names = short_names([job.name for job in jobs])
    rows = [
        [
            *(str(row["rank"]), names[row["job"]], number(row["value"])),
            signed(row.get("difference")),
            "" if row.get("wins") is None else f"{row['wins']}/{row['ties']}/{row['losses']}",
            p_value(row.get("p")),
        ]
        for row in board["rows"]
    ]
    title = f"{board['case']}, seed {board['seed']}: ranked by {board['measure']}"
    header = ["#", "system", board["measure"], "to the first", "win/tie/loss", "p"]
    blocks = titled_table(title, header, rows, 2)
    return blocks + (_side_by_side(jobs, names) if len(jobs) <= _SIDE_BY_SIDE else [])


def _side_by_side(jobs: list[JobOutcome], names: dict[str, str]) -> list[Block]:
    finished = [job.results for job in jobs if job.results is not None]
    labels = {name: measure_label(r.report, name) for r in finished for name in in_order(r.report)}
    rows = [
        [label, *(number(r.report["system"]["measures"].get(name)) for r in finished)]
        for name, label in labels.items()
    ]
    latencies = (r.provenance["latency_p50_ms"].get("system") for r in finished)
    rows.append(["p50 latency, ms", *map(number, latencies)])
    return titled_table("Side by side", ["measure", *(names[job.name] for job in jobs)], rows)


def _over_seeds(summary: Summary) -> list[Block]:
    rows = [
        [
            family["job"],
            name,
            str(len(family["seeds"])),
            *(number(spread[k]) for k in ("mean", "sd")),
        ]
        for family in summary.over_seeds
        for name, spread in family["measures"].items()
        if spread
    ]
    return titled_table("Over seeds", ["job", "measure", "seeds", "mean", "sd"], rows, 2)


def _notes(summary: Summary, names: dict[str, str]) -> list[str]:
    """Each remark once, with the jobs that it is about."""
    about: dict[str, list[str]] = defaultdict(list)
    for job in summary.jobs:
        if job.results is not None and job.verdict is not None:
            for text in (*job.results.report["observations"], *job.verdict["notes"]):
                about[text].append(names[job.name])
    notes = [
        f"{', '.join(jobs) if len(jobs) <= 3 else counted(len(jobs), 'job')}: {text}"
        for text, jobs in list(about.items())[:30]
    ]
    if summary.duplicates:
        notes.append(f"{counted(summary.duplicates, 'duplicate job')} ran only once.")
    return notes
