"""The columns of a table over several jobs. Values from two judges never share one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from recoeval.measures.measure import UNCHECKED
from recoeval.records.report import Report
from recoeval.render.blocks import listed
from recoeval.render.view import measure_label


class _Key(NamedTuple):
    """`definition` is the measure's hash, where it has a judge."""

    name: str
    caveat: str | None
    judge: str | None
    definition: str | None


class MeasureColumn(NamedTuple):
    label: str
    key: _Key

    @property
    def name(self) -> str:
        return self.key.name

    def is_in(self, report: Report | None) -> bool:
        has_name = report is not None and self.name in report.definitions
        return report is not None and has_name and _key(report, self.name) == self.key

    def mean_in(self, report: Report | None) -> float | None:
        return report.system.measures[self.name] if report and self.is_in(report) else None


def _key(report: Report, name: str) -> _Key:
    own = report.definitions[name]
    return _Key(name, own.label, own.judge, own.judge and report.fingerprint_parts.measures[name])


def measure_columns(reports: Sequence[Report], with_direction: bool = False) -> list[MeasureColumn]:
    """A label names the judge where the measure has several."""
    labels: dict[_Key, str] = {}
    for report in reports:
        for name in report.measure_names:
            labels.setdefault(_key(report, name), measure_label(report, name, with_direction))
    judges = _judges_by_measure(reports)
    return [
        MeasureColumn(
            f"{key.name} by {judges[key.name][key.definition]}{label.removeprefix(key.name)}"
            if key.definition and len(judges[key.name]) > 1
            else label,
            key,
        )
        for key, label in labels.items()
    ]


def label_among(columns: Sequence[MeasureColumn], report: Report, name: str) -> str:
    return next(column.label for column in columns if column.key == _key(report, name))


def _judges_by_measure(reports: Sequence[Report]) -> dict[str, dict[str, str]]:
    """Names by definition. Judges that differ only in a setting or a rubric are numbered."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for key in (_key(report, name) for report in reports for name in report.measure_names):
        if key.definition and key.judge:
            found[key.name][key.definition] = key.judge
    for titles in found.values():
        uses, seen = Counter(titles.values()), Counter[str]()
        for definition, title in titles.items():
            seen[title] += 1
            titles[definition] += f" #{seen[title]}" * (uses[title] > 1)
    return found


def about_judges(reports: Sequence[Report]) -> list[str]:
    mixed = {name: own for name, own in _judges_by_measure(reports).items() if len(own) > 1}
    titles = list(dict.fromkeys(title for own in mixed.values() for title in own.values()))
    remark = (
        f"The values of {listed(list(mixed), 4)} come from different judges ({listed(titles, 4)}), "
        "so they cannot be compared, and each judge has its own column."
    )
    return [remark] if mixed else []


def judges_of(report: Report) -> str:
    """Such as "proxy, not checked against people"."""
    named = (
        f"{own.judge}, {'checked against people' if own.checked_against_people else UNCHECKED}"
        for own in report.definitions.values()
        if own.judge
    )
    return "; ".join(dict.fromkeys(named))
