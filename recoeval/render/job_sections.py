"""One job's page: verdict, config diff, measures, slices, losses and the worst queries."""

from collections.abc import Callable

from recoeval.drift.verdict import accept_command
from recoeval.evaluation.report import DRY, SOUND, in_order
from recoeval.evaluation.results import Json
from recoeval.render.blocks import (
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    counted,
    interval,
    number,
    p_value,
    setting,
    signed,
    titled_table,
)
from recoeval.render.sentences import id_view, problems
from recoeval.render.summary import JobOutcome

_SHOWN_SLICES = 10
_ACCEPTABLE = ("no-baseline", "regressed", "incomparable", "changed")


def job_blocks(job: JobOutcome, *, public: bool, brief: bool = False) -> list[Block]:
    """`brief` leaves out what a sweep's own tables already show."""
    found = problems(job, public=public)
    blocks: list[Block] = [Bullets(found)] if found else []
    if job.results is None or job.verdict is None:
        return blocks
    report, verdict, show = job.results.report, job.verdict, id_view(job, public)
    comparison = verdict["comparison"]
    blocks += config_table(verdict["config_diff"])
    if comparison:
        blocks += _against_baseline(report, comparison) + _slices(comparison)
    if report["status"] in DRY:
        blocks += _planned_calls(report)
    elif not comparison or (report["references"] and not brief):
        blocks += _measures(report)
    if not brief:
        blocks += _against_references(report) + _details(report)
    if comparison:
        blocks += _worst_queries(comparison, show)
    if not brief and report["case"]["queries"] == 1 and not (public and job.redact):
        blocks += _only_response(job)
    if notes := [*verdict["notes"], *report["observations"]]:
        blocks += [Heading("Notes", 3), Bullets(notes)]
    if verdict["status"] in _ACCEPTABLE and report["status"] in SOUND and verdict["mode"] != "diff":
        blocks += [
            Paragraph("If these results are what you intend, make them the baseline:"),
            Command(accept_command(verdict, job.folder)),
        ]
    return blocks


def config_table(changes: list[Json]) -> list[Block]:
    rows = [[c["key"], setting(c["before"]), setting(c["after"])] for c in changes]
    return titled_table("Config diff", ["setting", "before", "after"], rows, 3)


def measure_label(report: Json, name: str) -> str:
    label = report["definitions"][name]["label"]
    return f"{name} ({label})" if label else name


def _p_of(entry: Json, report: Json, measure: str) -> str:
    """For the way in which the value moved."""
    rose = (entry["difference"] or 0) > 0
    is_better = rose == (report["definitions"][measure]["direction"] == "higher")
    return p_value(entry.get("p_better" if is_better and entry["difference"] else "p"))


def _confidence(comparison: Json) -> str:
    return f"{100 * (1 - comparison['alpha']):g}% interval"


def _against_baseline(report: Json, comparison: Json) -> list[Block]:
    entries = [(name, comparison["measures"][name]) for name in in_order(report)]
    rows = [
        [
            measure_label(report, name),
            entry["status"],
            *(number(entry["before"]), number(entry["after"]), signed(entry["difference"])),
        ]
        for name, entry in entries
    ]
    blocks = titled_table("Measures", ["measure", "status", "baseline", "now", "change"], rows, 2)
    evidence = [
        [
            name,
            interval(entry["interval"]),
            _p_of(entry, report, name),
            f"{entry['wins']}/{entry['ties']}/{entry['losses']}",
            number(entry["detectable_drop"]),
        ]
        for name, entry in entries
        if "p" in entry and entry["queries"] > 1 and (entry["wins"] or entry["losses"])
    ]
    header = ["measure", _confidence(comparison), "p", "win/tie/loss", "detectable drop"]
    blocks += titled_table("Is the change real?", header, evidence)
    if (churn := comparison["churn"]) and churn["lists_changed"]:
        text = f"{churn['lists_changed']:.0%} of the lists changed, "
        blocks.append(Paragraph(f"{text}and {churn['items_replaced']:.0%} of their items are new."))
    return blocks


def _slices(comparison: Json) -> list[Block]:
    moved = [entry for entry in comparison["slices"] if entry["wins"] or entry["losses"]]
    moved.sort(key=lambda entry: (entry["status"] != "regressed", entry["p"], entry["losses"] * -1))
    regressed = sum(entry["status"] == "regressed" for entry in moved)
    rows = [
        [
            *(entry["slice"], entry["measure"], entry["status"], f"{entry['queries']:,}"),
            *(number(entry["before"]), signed(entry["difference"]), p_value(entry["p"])),
        ]
        for entry in moved[: max(_SHOWN_SLICES, regressed)]
    ]
    title = f"Slices, worst first ({len(rows)} of {len(comparison['slices'])} comparisons)"
    header = ["slice", "measure", "status", "n", "baseline", "change", "p worse"]
    return titled_table(title, header, rows, 3)


def _measures(report: Json) -> list[Block]:
    blocks = [report["system"], *report["references"].values()]
    rows = [
        [measure_label(report, name), *(number(block["measures"][name]) for block in blocks)]
        for name in in_order(report)
    ]
    title = "Beside the references" if report["references"] else "Measures"
    return titled_table(title, ["measure", "this system", *report["references"]], rows)


def _against_references(report: Json) -> list[Block]:
    rows, confidence = [], ""
    for name, block in report["references"].items():
        comparison = block["comparison"]
        for measure in in_order(report, "ranks_systems"):
            entry = comparison["measures"][measure]
            if entry.get("queries", 0) > 1:
                confidence = _confidence(comparison)
                change = [signed(entry["difference"]), interval(entry["interval"])]
                rows.append([name, measure, *change, _p_of(entry, report, measure)])
                break
    header = ["reference", "measure", "this system", confidence, "p"]
    return titled_table("Against the references", header, rows, 2)


def _details(report: Json) -> list[Block]:
    system = report["system"]
    ranges = [[name, *map(number, pair)] for name, pair in system.get("tie_ranges", {}).items()]
    checks = [
        [name, "passed" if held else "FAILED"] for name, held in system.get("checks", {}).items()
    ]
    losses = [
        [stage.replace("_", " "), f"{n:,}"] for stage, n in system.get("losses", {}).items() if n
    ]
    repeats = [
        [name, *(number(spread[key]) for key in ("mean", "sd", "min", "max"))]
        for name, spread in system.get("repeats", {}).get("measures", {}).items()
        if spread
    ]
    blocks = [
        *titled_table("Under another order of ties", ["measure", "lowest", "highest"], ranges),
        *titled_table("Checks", ["check", "result"], checks, 2),
        *titled_table("Over the repeats", ["measure", "mean", "sd", "min", "max"], repeats),
        *titled_table("Where relevant items were lost", ["stage", "items"], losses),
    ]
    if unanswered := system["counts"].get("unanswered"):
        total = counted(report["case"]["queries"], "query", "queries")
        blocks.append(Paragraph(f"{unanswered:,} of {total} got an empty response, and count."))
    return blocks


def _planned_calls(report: Json) -> list[Block]:
    rows = [[service, f"{n:,}"] for service, n in report["provider"]["planned_calls"].items()]
    return titled_table("A live run would make at most", ["service", "calls"], rows)


def _worst_queries(comparison: Json, show: Callable[[str], str]) -> list[Block]:
    rows = [
        [show(e["query"]), e["measure"], number(e["before"]), number(e["after"])]
        for e in comparison["worst_queries"]
    ]
    return titled_table("Queries that lost most", ["query", "measure", "baseline", "now"], rows, 2)


def _only_response(job: JobOutcome) -> list[Block]:
    assert job.results is not None
    blocks: list[Block] = []
    for example in job.results.report["system"]["examples"]:
        titles = job.results.titles
        named = [
            f"{item} ({titles[item]})" if item in titles else item for item in example["items"]
        ]
        blocks += [Heading("Response", 3), Paragraph(", ".join(named) or "No items.")]
        blocks += [Paragraph(example["text"])] if example.get("text") else []
    return blocks
