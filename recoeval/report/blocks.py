"""The blocks that a page is made of, the formats of numbers, and what terms mean."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from recoeval.measures.registry import counting_measures, measure_meanings
from recoeval.model.records.outcome import Outcome
from recoeval.model.records.report import Comparison, Report
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import Verdict
from recoeval.store.redaction import own_redactor

Tone = Literal["plain", "good", "bad", "quiet"]
# Control characters, and those that turn the direction of the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MAX_ROWS = 40
_UNBROKEN = 22
# Cells under these headings hold our own words for an outcome, which a view may colour.
STATE_COLUMNS = ("status", "result")
STATE_TONES: dict[str, Tone] = {
    **dict.fromkeys(("improved", "passed", "winner"), "good"),
    **dict.fromkeys(("regressed", "FAILED", "failed", "incomplete", "no-baseline"), "bad"),
    **dict.fromkeys(("invariants-violated", "automated-checks-failed", "changed"), "bad"),
    **dict.fromkeys(("broke a rule", "inconclusive", "limit-broken"), "bad"),
    **dict.fromkeys(("wrong abstention", "wrongly answered", "wrong answer", "no answer"), "bad"),
    **dict.fromkeys(("not-gated", "not-measured", "not-checked", "skipped"), "quiet"),
}

OWN_MEASURE = "a measure or a rubric of your own"
_MEASURE = re.compile(r"(filled_)?([a-z_\d]+)(?:@(\d+)(w?))?(?: by .*| \(.*\))?")
_TERMS = {
    "baseline": "the earlier results that this run is compared with",
    "reference": "another system that ran on the same queries, as a yardstick",
    "slice": "a group of queries that share a property",
    "n": "the number of queries",
    "change": "this run's value minus the baseline's",
    "gap": "this system's value minus the first one's",
    "interval": "the range of true values that fit these queries",
    "p": "how often noise alone would give such a difference, corrected for the number of tests",
    "win/tie/loss": "the queries that got better, stayed the same and got worse",
    "detectable drop": "the smallest drop that these queries would show four times in five",
    "sd": "the standard deviation among the runs",
    "fold": "one period of a backtest",
    "trial": "one run of the search, with one choice of settings",
    "untuned": "the value with the settings from before the search",
    "p50 latency, ms": "the median time for one query, in milliseconds",
    "regressed": "worse by more than the tolerance, or worse beyond noise",
    "improved": "better by more than the tolerance, or better beyond noise",
    "ok": "moved, but by too little to count as regressed or improved",
    "unchanged": "equal to the baseline",
    "changed": "not exactly the baseline's results, which drift.exact asks for",
    "inconclusive": "the data do not rule out a drop",
    "incomparable": "the data or the measure differs from the baseline's, or values are missing",
    "new": "the baseline lacks this measure",
    "not-measured": "this run has no value for it",
    "not-checked": "measured, and not compared with a baseline",
    "no-baseline": "there is no accepted baseline to compare with",
    "baseline-created": "there was no baseline, so this run became the local one",
    "incomplete": "the system or its provider failed on some queries",
    "invariants-violated": "a list broke a hard rule",
    "limit-broken": "a fixed limit under `require` is not met",
    "not eligible": "the item is not in the corpus, was already seen, or breaks a constraint",
    "not retrieved": "the item was not among the retriever's candidates",
    "dropped by a constraint": "a cap or the minimum score kept the item out",
    "ranked too low": "the item was a candidate that did not make the list",
    "wrong abstention": "the system declined a question that has an answer",
    "wrongly answered": "the system answered a question that has no answer",
    "no answer": "the system neither answered nor declined",
    "wrong answer": "the judge rejected the answer, or it shares no word with a reference answer",
    "possibly wrong answer": "the answer differs from every reference answer, perhaps in wording",
}


@dataclass(frozen=True)
class Heading:
    """A title. Text views add its `remark`, which for the headline is its caveats."""

    text: str
    level: int = 2
    tone: Tone = "plain"
    remark: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Sentences, after a `lead` that text views set in bold."""

    text: str
    tone: Tone = "plain"
    lead: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    most: int | None = None

    @property
    def in_text(self) -> list[str]:
        rest = self.items[self.most :] if self.most else ()
        return [*self.items[: self.most], f"and {len(rest):,} more"] if rest[1:] else [*self.items]


@dataclass(frozen=True)
class Command:
    text: str


class Mark(NamedTuple):
    """A row's part of a plot: a bar, or a point with its interval."""

    value: float
    bounds: Sequence[float] | None = None
    tone: Tone = "plain"


class Plot(NamedTuple):
    """A column that only HTML draws, in front of the column `at`."""

    kind: Literal["interval", "bar"]
    at: int
    marks: Sequence[Mark | None]


@dataclass(frozen=True)
class TableBlock:
    """A table whose first `text_columns` hold words, and whose other columns hold numbers.

    A terminal that is too narrow starts a second table at the column `details`. Text views show
    `most` rows, without the `extra` columns. HTML shows everything, the `caption` and the `plot`.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    details: int | None = None
    most: int | None = None
    caption: str = ""
    plot: Plot | None = None
    extra: Sequence[int] = ()

    state_columns: ClassVar = STATE_COLUMNS
    term_columns: ClassVar = ("measure", "stage", *STATE_COLUMNS)

    @property
    def kinds(self) -> list[tuple[int, str]]:
        """Each column's position and style, with the plot in its place."""
        kinds = [(at, "number") for at in range(len(self.header))]
        for at in range(min(self.text_columns, len(kinds))):
            kinds[at] = at, "text" + " short" * all(len(row[at]) <= _UNBROKEN for row in self.rows)
        if self.plot:
            kinds.insert(self.plot.at, (self.plot.at, "plot"))
        return kinds

    @property
    def terms(self) -> dict[str, str]:
        """The meanings of the terms in the header and the cells."""
        terms = meanings(self.header)
        for column, name in enumerate(self.header):
            if name in self.term_columns:
                cells = dict.fromkeys(row[column] for row in self.rows)
                terms |= dict.fromkeys(cells if name == "measure" else (), OWN_MEASURE)
                terms |= meanings(cells)
        return terms

    @property
    def left_out(self) -> str:
        count = len(self.rows) - len(self.rows[: self.most])
        return f"{counted(count, 'more row')} left out." if count else ""


class Overview(NamedTuple):
    """The top of a page: short answers to the questions that every reader has."""

    answers: Mapping[str, Sequence["Block"]]


class Fold(NamedTuple):
    """Details that open on a click. Text views show them only if they are `in_text`."""

    title: str
    blocks: Sequence["Block"]
    state: str = ""
    is_open: bool = False
    in_text: bool = False


class Detail(NamedTuple):
    """Blocks for which only HTML has room. Text views show the `excerpt` instead, verbatim."""

    blocks: Sequence["Block"]
    excerpt: Sequence["Block"] = ()


class Facts(NamedTuple):
    """Names with their values. Only HTML shows them."""

    pairs: Sequence[tuple[str, str]]


class Figure(NamedTuple):
    """Dots, each an x, a value, the name of its series and a title. An x may be any setting.

    Where figures show several measures, the reader chooses one by its `measure`.
    """

    title: str
    points: Sequence[tuple[Any, float, str, str]]
    series: Sequence[str]
    joins: bool = True
    measure: str = ""


class Figures(NamedTuple):
    """Figures side by side. Only HTML shows them."""

    figures: Sequence[Figure]


class Partial(NamedTuple):
    """A part of a page with an HTML template of its own. Only HTML shows it."""

    template: str
    values: Mapping[str, Any]


TextBlock = Heading | Paragraph | Bullets | Command | TableBlock
Block = TextBlock | Overview | Fold | Detail | Facts | Figures | Partial
NEXT = "Next"


class View(NamedTuple):
    """A finished job. A `public` page of it gets posted, so redaction applies."""

    job: Outcome
    results: Results
    verdict: Verdict
    public: bool = False

    @property
    def report(self) -> Report:
        return self.results.report

    @property
    def comparison(self) -> Comparison | None:
        return self.verdict.comparison

    @property
    def hides(self) -> bool:
        return self.public and self.job.label.redact

    @property
    def show(self) -> Callable[[str], str]:
        return id_view(self.job, self.public)

    def label(self, measure: str) -> str:
        return measure_label(self.report, measure, True)


Section = Callable[[View], list[Block]]


def titled_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    text_columns: int = 1,
    remark: str = "",
    **options: Any,
) -> list[Block]:
    """Return a heading and a table, or nothing if there are no rows."""
    table = TableBlock(header, rows, text_columns, **{"most": _MAX_ROWS, **options})
    return [Heading(title, 3, remark=remark), table] if rows else []


def id_view(job: Outcome, public: bool) -> Callable[[str], str]:
    """Return the function that shows an id, which redacts it on a redacted job's public page."""
    if not (public and job.label.redact and (results := job.results)):
        return str
    # Deriving the key hashes every query, and most pages show no id.
    redactor = cache(partial(own_redactor, results))
    return lambda identifier: redactor()(identifier)


def measure_label(report: Report, name: str, with_direction: bool = False) -> str:
    definition = report.definitions[name]
    is_falling = with_direction and definition.direction == "lower"
    remarks = ", ".join(filter(None, [definition.label, "lower is better" * is_falling]))
    return f"{name} ({remarks})" if remarks else name


def printable(text: str, most: int = 600) -> str:
    """Make text one line that cannot steer a terminal or break an XML file."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))
    return line if len(line) <= most else f"{line[: most - 3]}..."


def numbers(values: Sequence[float | None]) -> list[str]:
    """Format values of one kind with the same decimals: none for counts, and four for shares."""
    known = [abs(value) for value in values if value is not None]
    largest = max(known, default=0)
    is_count = largest > 1 and all(value % 1 == 0 for value in known)
    places = 0 if is_count or largest >= 1000 else 2 if largest >= 10 else 4
    return ["n/a" if value is None else _decimal(value, places) for value in values]


def _decimal(value: float, places: int) -> str:
    """Format a number so that a small value never reads as zero."""
    return f"{value:.2g}" if value and not round(value, places) else f"{value:,.{places}f}"


def number(value: float | None) -> str:
    return numbers([value])[0]


def signed(value: float | None) -> str:
    if not value:
        return "" if value is None else "0"
    return "+" * (value > 0) + number(value)


def is_count(measure: str, values: Sequence[float | None]) -> bool:
    known = [abs(value) for value in values if value is not None]
    is_whole = all(value % 1 == 0 for value in known)
    return is_whole and (measure in counting_measures() or max(known, default=0) > 1)


def values_of(measure: str, values: Sequence[float | None]) -> list[str]:
    """Format a measure's values. Unlike `numbers`, it knows when a 0 or a 1 is a count."""
    if not is_count(measure, values):
        return numbers(values)
    return ["n/a" if value is None else f"{value:,.0f}" for value in values]


def change_of(measure: str, before: float | None, after: float | None, by: float | None) -> str:
    return f"{by:+,.0f}" if by and is_count(measure, [before, after]) else signed(by)


def milliseconds(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def interval(bounds: Sequence[float] | None) -> str:
    if bounds is None:
        return ""
    places = 4 if min(map(abs, bounds)) < 0.001 else 3
    return f"{bounds[0]:+,.{places}f} to {bounds[1]:+,.{places}f}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def setting(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], most: int = 2) -> str:
    """Join names as in "a", "a and b" or "a, b and 3 more"."""
    parts = list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def measure_meaning(label: str) -> str | None:
    """Explain a measure, given its name with or without its judge and its caveats."""
    if (match := _MEASURE.fullmatch(label)) is None or match[2] not in measure_meanings():
        return None
    is_filled, stem, cutoff, in_words = match.groups()
    top = f"the first {cutoff} {'words' if in_words else 'results'}" if cutoff else "the list"
    filled = ", with a model's grades for unjudged documents" if is_filled else ""
    return measure_meanings()[stem].format(top=top) + filled


def term_meaning(term: str) -> str | None:
    return _TERMS.get("interval" if term.endswith("% interval") else term) or measure_meaning(term)


def meanings(terms: Iterable[str]) -> dict[str, str]:
    return {term: text for term in dict.fromkeys(terms) if (text := term_meaning(term))}
