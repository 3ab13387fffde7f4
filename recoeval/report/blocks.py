"""The record that every view draws: a page, its blocks, number formats and what terms mean."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from recoeval.measures.registry import counting_measures, measure_meanings
from recoeval.model.records.outcome import Outcome
from recoeval.model.records.report import Comparison, Definition, Report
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
    "incomparable": "the data or the measure differs from the baseline's",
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


class JobTest(NamedTuple):
    """A job as a test. Its `kind` is JUnit's failure, error or skipped, or empty if it passed."""

    name: str
    kind: str
    message: str
    details: Sequence[str]
    output: Sequence[str] = ()
    seconds: float = 0


@dataclass
class Page:
    """The record that every view draws. The `headline` is one short sentence.

    The blocks before the first heading are the page's top, and each heading up to level 3 starts a
    section. Text views end with `closing`. JUnit has the `tests`, and the `facts` as properties.
    Wherever the page names a measure to which `definitions` give a caveat, that caveat is added.
    """

    headline: str
    tone: Tone = "plain"
    caveats: Sequence[str] = ()
    subject: str = ""
    blocks: Sequence[Block] = ()
    closing: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[JobTest] = ()
    is_distrusted: bool = False  # Then no gain is drawn in green.
    definitions: Sequence[Mapping[str, Definition]] = ()
    may_be_shared: bool = False

    def __post_init__(self) -> None:
        if any(own.label for each in self.definitions for own in each.values()):
            say = caveat_adder(self.definitions)
            self.headline, self.caveats = say(self.headline), list(map(say, self.caveats))
            self.blocks = with_caveats(self.blocks, say)
            self.tests = [
                t._replace(
                    message=say(t.message),
                    details=list(map(say, t.details)),
                    output=[*map(say, t.output[:1]), *t.output[1:]],
                )
                for t in self.tests
            ]

    @property
    def opening(self) -> list[Block]:
        """The headline, its caveats and the subject, as a text view begins."""
        subject: list[Block] = [Paragraph(self.subject, "quiet")] if self.subject else []
        return [Heading(self.headline, 1, self.tone, " ".join(self.caveats)), *subject]

    @property
    def ending(self) -> list[Block]:
        return [Paragraph(text, "quiet") for text in self.closing]


def caveat_adder(definitions: Iterable[Mapping[str, Definition]]) -> Callable[[str], str]:
    """Return a function that adds a measure's caveat where a text first names it without one.

    Keys, paths and quotations stay as they are. Jobs may disagree on a caveat, which is then said.
    """
    found: dict[str, dict[str, None]] = {}
    for name, own in (entry for each in definitions for entry in each.items()):
        found.setdefault(name, {})[own.label or ""] = None
    caveats = {
        name: " or ".join(filter(None, own)) + " in some jobs" * ("" in own)
        for name, own in found.items()
        if any(own)
    }
    names = "|".join(map(re.escape, caveats)) or "(?!)"
    mention = re.compile(rf'"[^"]*"|`[^`]*`|(?<![^\s(])({names})(?![\w@=/-]|\.\w| by \w[^,]* \()')

    def say(text: str) -> str:
        told = {None, *(n for n in caveats for own in found[n] if own and f"{n} ({own}" in text)}

        def once(match: re.Match[str]) -> str:
            is_told = match[1] in told
            told.add(match[1])
            return match[0] if is_told else f"{match[1]} ({caveats[match[1]]})"

        return mention.sub(once, text)

    return say


def with_caveats(blocks: Sequence[Block], say: Callable[[str], str]) -> list[Block]:
    def changed(block: Block) -> Block:
        match block:
            case Heading(text) | Paragraph(text):
                return replace(block, text=say(text))
            case Bullets(items):
                return replace(block, items=list(map(say, items)))
            case TableBlock(header, rows):
                for at in (at for at, title in enumerate(header) if title in ("measure", "value")):
                    rows = [[*row[:at], say(row[at]), *row[at + 1 :]] for row in rows]
                header, caption = list(map(say, header)), say(block.caption)
                return replace(block, header=header, rows=rows, caption=caption)
            case Overview(answers):
                return Overview({title: with_caveats(own, say) for title, own in answers.items()})
            case Figures(figures):
                return Figures([own._replace(title=say(own.title)) for own in figures])
            case Fold() | Detail():
                return block._replace(blocks=with_caveats(block.blocks, say))
        return block

    return list(map(changed, blocks))


def in_full(blocks: Sequence[Block]) -> list[Block]:
    """List the blocks that HTML draws."""
    return [
        b for own in blocks for b in (in_full(own.blocks) if isinstance(own, Detail) else [own])
    ]


def in_text(blocks: Sequence[Block]) -> list[TextBlock]:
    """List the blocks that a text view draws. What to do next comes last, where a reader ends."""
    found: list[TextBlock] = []
    last: list[TextBlock] = []
    for block in blocks:
        match block:
            case Overview(answers):
                for question, (first, *rest) in ((q, in_text(a)) for q, a in answers.items() if a):
                    is_prose = isinstance(first, Paragraph)
                    led = replace(first, lead=question) if isinstance(first, Paragraph) else first
                    title = [Heading(question, 3)] * (not is_prose)
                    (last if question == NEXT else found).extend([*title, led, *rest])
            case Detail(_, excerpt):
                found += in_text(excerpt)
            case Fold(title, own, state, in_text=True):
                found += [Heading(title, 2 if state else 3), *in_text(own)]
            case TableBlock(header, rows) if block.extra:
                kept = [at for at in range(len(header)) if at not in block.extra]
                header, *rows = ([row[at] for at in kept] for row in [header, *rows])
                found.append(replace(block, header=header, rows=rows, extra=()))
            case Heading() | Paragraph() | Bullets() | Command() | TableBlock():
                found.append(block)
    return found + last


def as_lines(blocks: Sequence[Block]) -> Iterator[str]:
    """Write blocks as plain lines, in which each cell of a table follows its column's title."""
    for block in in_text(blocks):
        if isinstance(block, TableBlock):
            for row in block.rows[: block.most]:
                yield ", ".join(map(" ".join, zip(block.header, row, strict=True)))
        else:
            yield from block.in_text if isinstance(block, Bullets) else [block.text]


def sections(blocks: Sequence[Block]) -> tuple[list[Block], list[tuple[str, list[Block]]]]:
    """Split blocks into the page's top and its titled sections."""
    parts: list[tuple[str, list[Block]]] = [("", [])]
    for block in in_full(blocks):
        if isinstance(block, Heading) and block.level <= 3:
            parts.append((block.text, []))
        else:
            parts[-1][1].append(block)
    return parts[0][1], parts[1:]


class View(NamedTuple):
    """A finished job, and the kind of page that shows it.

    A `public` page gets posted, so redaction applies. A `roomy` one has space for every row and
    column.
    """

    job: Outcome
    results: Results
    verdict: Verdict
    public: bool = False
    roomy: bool = False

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
    return own_redactor(job.results) if public and job.label.redact and job.results else str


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
