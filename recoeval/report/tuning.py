"""The result of `recoeval tune` as a page, with the test side first."""

from recoeval.model.records.report import Change
from recoeval.model.records.studies import Trial, Tuning
from recoeval.report.blocks import (
    NEXT,
    Block,
    Command,
    Detail,
    Figure,
    Figures,
    Heading,
    Mark,
    Overview,
    Paragraph,
    Plot,
    TableBlock,
    Tone,
    counted,
    interval,
    number,
    numbers,
    setting,
    signed,
    titled_table,
)
from recoeval.report.overview import (
    COMPARED,
    HAPPENED,
    TO_WHOM,
    WHY,
    explained,
    said,
)
from recoeval.report.page import Page

_SHOWN_TRIALS = 10
_SEARCHES = {
    "grid": "the whole grid",
    "sampled-grid": "drawn at random from the grid",
    "tpe": "proposed by TPE",
}
_STATES = {"broke-a-rule": "broke a rule"}

_SERIES = ("trial", "winner", "could not win")
_MOST_DOTS = 2000
_PRIVATE = "Messages on this page may quote real ids, although output.redact is on."


def tuning_page(tuning: Tuning, command: str | None, *, is_private: bool = False) -> Page:
    title, may_quote = _headline(tuning), is_private and any(t.reason for t in tuning.trials)
    top = _overview(tuning, command), Detail([Paragraph(_PRIVATE, "quiet")] * may_quote)
    blocks = *top, *scores(tuning), *importance(tuning), _plots(tuning), *_trial_table(tuning)
    return Page(title.text, title.tone, blocks=blocks, definitions=[tuning.definitions])


def _headline(tuning: Tuning) -> Heading:
    measure, change = tuning.measure, tuning.comparison.get(tuning.measure)
    if tuning.best is None:
        return Heading(f"No winner among {counted(len(tuning.trials), 'trial')}", 1, "bad")
    if tuning.exit_code:
        return Heading("The winner was not confirmed on the test side", 1, "bad")
    value = number((tuning.test or {}).get(measure))
    if change is None or change.before is None or change.after is None:
        return Heading(f"The winner has {measure} {value} on the test side", 1)
    if not change.has_moved:
        return Heading(f"Tuning left {measure} unchanged on the test side, at {value}", 1)
    tone = _tone(change, tuning.sign)
    words = {"good": "Tuning helped", "bad": "Tuning did harm"}.get(
        tone, "No clear gain from tuning"
    )
    values = f"{measure} {number(change.before)} untuned, {value} tuned"
    bounds = f" ({interval(change.interval)})" * (change.interval is not None)
    return Heading(f"{words} on the test side: {values}{bounds}", 1, tone)


def _about_the_search(tuning: Tuning) -> str:
    sizes = " and ".join(f"{count:,} {side}" for side, count in tuning.queries.items())
    held = "" if tuning.holdout is None else f", by case.holdout={tuning.holdout:g}"
    return (
        f"{counted(len(tuning.trials), 'trial')} on {tuning.case}, {_SEARCHES[tuning.search]}, "
        f"judged by {tuning.measure}, of which {tuning.direction} is better. There are {sizes} "
        f"queries{held}."
    )


def scores(tuning: Tuning) -> list[Block]:
    if tuning.test is None or tuning.best is None or tuning.untuned_settings is None:
        return []
    rows, marks = [], []
    for name in sorted(tuning.test, key=lambda name: name != tuning.measure):
        change = tuning.comparison.get(name) or Change(before=None, after=None, difference=None)
        sides = numbers([(tuning.untuned or {}).get(name), tuning.test[name]])
        bounds = interval(change.interval) if change.has_moved else ""
        rows.append([name, *sides, signed(change.difference), bounds])
        tone = _tone(change, tuning.sign) if name == tuning.measure else "quiet"
        has_mark = change.difference is not None and change.interval is not None
        # A measure in larger units would squeeze the tuned one's interval into a dot.
        has_mark &= name == tuning.measure or abs(change.after or 0) <= 1
        marks.append(Mark(change.difference or 0, change.interval, tone) if has_mark else None)
    chosen = (own.validation.get(tuning.measure) for own in (tuning.untuned_settings, tuning.best))
    untuned = " ".join(tuning.untuned_settings.overrides) or "the job without the searched keys"
    caption = (
        f"Untuned is {untuned}. On the validation side, {tuning.measure} went from "
        f"{' to '.join(numbers(list(chosen)))}; the best of many trials is optimistic there."
    )
    header = ["measure", "untuned", "tuned", "difference", f"{1 - tuning.alpha:.0%} interval"]
    return titled_table(
        "The test side", header, rows, caption=caption, plot=Plot("interval", 3, marks)
    )


def importance(tuning: Tuning) -> list[Block]:
    shares = [key.importance for key in tuning.searched]
    rows = [
        [key.key, key.values, "n/a" if key.importance is None else f"{key.importance:.0%}"]
        for key in tuning.searched
    ]
    caption = (
        f"The share of the variance of {tuning.measure} among the trials that each key alone "
        "explains. It is a rough guide: it depends on the ranges, and leaves out interactions."
    )
    plot = Plot("bar", 3, [None if share is None else Mark(share) for share in shares])
    header = ["key", "searched", "share"]
    return titled_table("Which settings mattered", header, rows, 2, caption=caption, plot=plot)


def _trial_table(tuning: Tuning) -> list[Block]:
    def rank(trial: Trial) -> tuple[bool, bool, float]:
        value = trial.validation.get(tuning.measure)
        return trial.status != "complete", value is None, -tuning.sign * (value or 0)

    trials, keys = sorted(tuning.trials, key=rank), [key.key for key in tuning.searched]
    values = numbers([trial.validation.get(tuning.measure) for trial in trials])
    rows = [
        [
            "winner"
            if trial.number == tuning.best_trial
            else _STATES.get(trial.status, trial.status),
            *(setting(trial.settings[key]) if key in trial.settings else "" for key in keys),
            value,
            str(trial.number),
        ]
        for trial, value in zip(trials, values, strict=True)
    ]
    table = TableBlock(
        ["status", *keys, tuning.measure, "trial"], rows, 1 + len(keys), most=_SHOWN_TRIALS
    )
    reasons = [[str(trial.number), trial.reason] for trial in tuning.trials if trial.reason]
    return [
        Heading("Trials on the validation side", 3),
        table,
        *titled_table(
            "Trials that could not win", ["trial", "reason"], reasons, 2, most=_SHOWN_TRIALS
        ),
    ]


def _tone(change: Change | None, sign: int) -> Tone:
    """Colour a change as good or bad only where its interval excludes zero."""
    if change is None or change.interval is None:
        return "plain"
    low, high = sorted(sign * end for end in change.interval)
    return "good" if low > 0 else "bad" if high < 0 else "plain"


def _overview(tuning: Tuning, command: str | None) -> Overview:
    method = "The winner is chosen on the validation side, then checked on the test side."
    best = f"Best: {' '.join(tuning.best.overrides)}" if tuning.best else "No trial could win."
    remarks = [Paragraph(note.text) for note in (*tuning.reasons, *tuning.notes)]
    whom = why = ""
    if (change := tuning.comparison.get(tuning.measure)) and change.wins is not None:
        whom = (
            f"Of {change.queries:,} test queries, {change.wins:,} got better than without tuning "
            f"and {change.losses:,} worse."
        )
    if keys := [key for key in tuning.searched if key.importance]:
        first = max(keys, key=lambda key: key.importance or 0)
        why = f"{first.key} explains {first.importance:.0%} of the variance among the trials."
    steps = said("Read the trials' reasons, put them right, and tune again.")
    if command:
        is_gain = _headline(tuning).tone == "good"
        advice = "" if is_gain else "These results give no reason to change the settings."
        steps = [*said(advice, "To run the winner:"), Command(command)]
    compared = said(_about_the_search(tuning), method)
    happened = [Paragraph(best), *remarks, explained(tuning.measure)]
    return Overview(
        {COMPARED: compared, HAPPENED: happened, TO_WHOM: said(whom), WHY: said(why), NEXT: steps}
    )


def _plots(tuning: Tuning) -> Detail:
    """Plot the measure against each searched key, with a dot for each trial."""
    measured = [t for t in tuning.trials if t.validation.get(tuning.measure) is not None]
    if len(measured) < 2:
        return Detail([])
    step = -(-len(measured) // _MOST_DOTS)
    trials = [t for n, t in enumerate(measured) if n % step == 0 or t.number == tuning.best_trial]
    trials.sort(key=lambda trial: trial.number == tuning.best_trial)
    series = _SERIES if any(trial.status != "complete" for trial in trials) else _SERIES[:2]
    figures = []
    for key in [key.key for key in tuning.searched] + ["trial"] * (tuning.search == "tpe"):
        points = []
        for trial in trials:
            if key in (settings := {"trial": trial.number, **trial.settings}):
                value = trial.validation[tuning.measure] or 0.0
                kind = 1 if trial.number == tuning.best_trial else 2 * (trial.status != "complete")
                title = f"Trial {trial.number}, {' '.join(trial.overrides)}: {number(value)}"
                points.append((settings[key], value, _SERIES[kind], title))
        figures.append(Figure(f"{tuning.measure} by {key}", points, series, joins=False))
    thinned = [Paragraph(f"One trial in {step} is drawn.", "quiet")] * (step > 1)
    return Detail([Heading("The search"), *thinned, Figures(figures)])
