"""The section of a page that plots a click model: its position curve, and its held-out fit."""

from collections.abc import Mapping, Sequence

from recoeval.report.blocks import View, counted, number
from recoeval.report.web import plots
from recoeval.report.web.drawing import PagePart
from recoeval.report.web.markup import Markup, tag


def click_model_part(view: View) -> list[PagePart]:
    if (model := view.report.system.details.get("click_model")) is None:
        return []
    curve = {"given as case.position_bias": model["position_bias"]}
    if model["is_fitted"]:
        bounds = {f"95% interval, {end}": [None, *model[end][1:]] for end in ("low", "high")}
        curve = {"fitted": model["position_bias"], **bounds}
    figures = [_figure("How much each position is seen, with the first as 1", curve)]
    remarks = ["The model takes a click to be a position's effect times the item's attraction."]
    if None in model["position_bias"]:
        remarks.append(
            "A position without a dot is one that the log cannot compare with the first."
        )
    if held := model["held_out"]:
        title = f"Reward at each position, on {counted(held['requests'], 'held-out request')}"
        figures.append(_figure(title, {name: held[name] for name in ("observed", "predicted")}))
        remarks.append(
            "Where observed and predicted differ, do not trust the estimate. Their agreement does "
            "not prove it, since the held-out lists come from the same ranker."
        )
    body = tag("p", " ".join(remarks), class_="quiet"), tag("div", figures, class_="figures")
    return [PagePart("Position effect", body)]


def _figure(title: str, series: Mapping[str, Sequence[float | None]]) -> Markup | None:
    points = [
        plots.Point(position, value, index, f"Position {position}, {name}: {number(value)}")
        for index, (name, values) in enumerate(series.items())
        for position, value in enumerate(values, 1)
        if value is not None
    ]
    if not points:
        return None
    drawn, _ = plots.lines(points, len(series), title)
    return tag("figure", tag("figcaption", title), drawn, plots.legend(list(series)))
