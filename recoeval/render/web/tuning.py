"""The page of `recoeval tune`. In its plots a dot is one trial."""

from collections.abc import Sequence
from typing import Any

from recoeval.records.tuning import Trial, Tuning
from recoeval.render.blocks import Command, Paragraph, number, setting
from recoeval.render.glance import COMPARED, HAPPENED, NEXT, TO_WHOM, WHY, Answer, explained, said
from recoeval.render.tuning import about_the_search, headline, importance, scores, trial_table
from recoeval.render.web import plots
from recoeval.render.web.document import html_page
from recoeval.render.web.drawing import Part, parts_of
from recoeval.render.web.header import header
from recoeval.render.web.markup import Markup, tag

_SERIES = ("trial", "winner", "could not win")
_MOST_DOTS = 2000
_MOST_NAMES = 60
_PRIVATE = "Messages on this page may quote real ids, although output.redact is on."


def tuning_page(tuning: Tuning, command: str | None, *, is_private: bool) -> bytes:
    title = headline(tuning)
    may_quote = is_private and any(trial.reason for trial in tuning.trials)
    private = tag("p", _PRIVATE, class_="quiet") if may_quote else None
    top = header([title.text], title.tone, "", _answers(tuning, command), private)
    parts = parts_of([*scores(tuning), *importance(tuning)])
    return html_page(title.text, top, [*parts, *_plots(tuning), *parts_of(trial_table(tuning))])


def _answers(tuning: Tuning, command: str | None) -> list[Answer]:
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
    steps = said("Read the trials' reasons below, put them right, and tune again.")
    if command:
        is_gain = headline(tuning).tone == "good"
        advice = "" if is_gain else "These results give no reason to change the settings."
        steps = [*said(advice, "To run the winner:"), Command(command)]
    return [
        Answer(COMPARED, said(about_the_search(tuning), method)),
        Answer(HAPPENED, [Paragraph(best), *remarks, explained(tuning.measure)]),
        Answer(TO_WHOM, said(whom)),
        Answer(WHY, said(why)),
        Answer(NEXT, steps),
    ]


def _plots(tuning: Tuning) -> list[Part]:
    measured = [
        trial for trial in tuning.trials if trial.validation.get(tuning.measure) is not None
    ]
    if len(measured) < 2:
        return []
    step = -(-len(measured) // _MOST_DOTS)
    trials = [t for n, t in enumerate(measured) if n % step == 0 or t.number == tuning.best_trial]
    figures = [
        _figure(
            tuning, key.key, [(t, t.settings[key.key]) for t in trials if key.key in t.settings]
        )
        for key in tuning.searched
    ]
    if tuning.search == "tpe":
        figures.append(_figure(tuning, "trial", [(trial, trial.number) for trial in trials]))
    names = _SERIES if any(trial.status != "complete" for trial in trials) else _SERIES[:2]
    thinned = tag("p", f"One trial in {step} is drawn.", class_="quiet") if step > 1 else None
    body = plots.legend(names), thinned, tag("div", figures, class_="figures")
    return [Part("The search", body)]


def _figure(tuning: Tuning, key: str, values: Sequence[tuple[Trial, Any]]) -> Markup | None:
    if not values:
        return None
    is_numeric = all(type(value) in (int, float) for _, value in values)
    places: dict[str, int] = {}
    points = []
    for trial, value in values:
        measured = trial.validation[tuning.measure] or 0.0
        series = 1 if trial.number == tuning.best_trial else 2 * (trial.status != "complete")
        x = value if is_numeric else places.setdefault(setting(value), len(places))
        title = f"Trial {trial.number}, {' '.join(trial.overrides)}: {number(measured)}"
        points.append(plots.Point(x, measured, series, title))
    points.sort(key=lambda point: point.series == 1)
    description = f"{tuning.measure} by {key}"
    if is_numeric:
        drawn, is_log = plots.lines(points, len(_SERIES), description, joins=False)
        description += " (log scale)" * is_log
    else:
        kept = [point for point in points if point.x < _MOST_NAMES]
        drawn = plots.strips(kept, list(places)[:_MOST_NAMES], len(_SERIES), description)
        description += f" (the first {_MOST_NAMES} values)" * (len(places) > _MOST_NAMES)
    return tag("figure", tag("figcaption", description), drawn)
