"""The files of well-known tools and data sets, as data: how each is recognised and how it is read.

A new layout is one entry here and one sample in tests/io/layouts.yaml. `make figures` then lists it
in the manual. The first entry that fits a file is used, so a narrow one stands before a wide one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

JUDGMENTS, LOG, ITEMS = "judgments", "interaction log", "item table"
QUESTIONS, TRACES, IMPRESSIONS = "questions", "traces", "impressions"


@dataclass(frozen=True, eq=False)
class KnownLayout:
    """One layout. `kinds` are what it can be read as, and `remark` is added to its observation.

    It is recognised by:

    has       Names that the first record has. `a|b` is either, and `*` is any text.
    where     A JMESPath that is true of some record. Of a table, only the first rows are tried.
    line      A pattern of the lines of a file without a header. Named groups become the columns.

    It is read by these, of which the user's own settings overrule the first three:

    columns   As `case.columns`. Of a tuple of paths, those that the file has are taken, unless
              another column has a usual name for the role.
    grades    As `case.grades`.
    latency_unit  As `case.latency_unit`.
    records   A JMESPath from each value of the file to its records, which may have a layout too.
    spans     The paths of a row's trace and of its parent. Rows without a parent are the records,
              and have the other rows of their trace under `spans`.
    joins     Whether `io/tables/spans.py` joins the spans of each trace into its record.
    rewrites  A column, a pattern and its replacement, applied in order.
    spaced    Columns that hold lists with spaces between the members. In a log, the one named
              `history` has each user's earlier items.
    flags     The genres for which the last columns hold 0 or 1, with None for one to skip.
    context   A pattern of the markup around a context's `text` and its `id`.
    is_joined Whether contexts are joined by `|`.
    """

    name: str
    kinds: tuple[str, ...]
    has: tuple[str, ...] = ()
    where: str = ""
    line: str = ""
    columns: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    grades: Mapping[str, float] = field(default_factory=dict)
    latency_unit: str | None = None
    records: str = ""
    spans: tuple[str, str] | None = None
    joins: bool = False
    rewrites: tuple[tuple[str, str, str], ...] = ()
    spaced: tuple[str, ...] = ()
    flags: tuple[str | None, ...] = ()
    context: str = ""
    is_joined: bool = False
    remark: str = ""

    def observation(self, kind: str) -> str:
        return f"The layout of the {kind} is {self.name}. {self.remark}".rstrip()


# Tracing tools store whatever a function took and returned. These are its usual keys.
# A message's content is a list of parts, or a text.
_CONTENT = (r'[content[?text].text]|[?@].join(`"\n"`,@)|[0]', "content")
_ASKED = (
    *(".question", ".query", ".user_input", ".input", ".query_str", ".prompt", ".message"),
    *(".kwargs.question", ".kwargs.query", ".args[0]"),
    *(
        f"{messages}[?contains(['user','human'],role||type)]|[-1].{content}"
        for messages in (".messages", "")
        for content in _CONTENT
    ),
    *(".content", ".text", ""),
)
_SAID = tuple(
    f"{messages}[?contains(['user','human','assistant','ai'],role||type)]"
    for messages in (".chat_history", ".history", ".messages", "")
)
_ANSWERED = (
    *(".answer", ".response", ".output", ".result", ".generation", ".completion", ".reply"),
    *(".output.content", ".choices[0].message.content"),
    *(
        f"{messages}[-1:]|[?contains(['assistant','ai'],role||type)]|[0].{content}"
        for messages in (".messages", "")
        for content in _CONTENT
    ),
    *(f".{content}" for content in _CONTENT),
    *(".text", ""),
)
_RETRIEVED = (
    *(".contexts", ".retrieved_contexts", ".context", ".documents", ".source_documents"),
    *(".source_nodes", ".docs"),
)
_EXPECTED = (".answer", ".expected_answer", ".reference", ".ground_truth", ".output", "")


def _under(keys: tuple[str, ...], *roots: str) -> tuple[str, ...]:
    return tuple(root + key for root in roots for key in keys)


_INPUT_AND_OUTPUT = {
    "question": _under(_ASKED, "input"),
    "history": _under(_SAID, "input"),
    "answer": _under(_ANSWERED, "output"),
    "contexts": (
        *_under(_RETRIEVED, "output", "input"),
        "spans[?type=='RETRIEVER'].[output[]||output.documents[]]|[][]",
    ),
}

MOVIELENS_ITEMS = KnownLayout(
    "MovieLens u.item",
    (ITEMS,),
    line=r"\d+(\|[^|]*){4}(\|[01]){19}",
    flags=(
        *(None, "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
        *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
        *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
    ),
)
SQUAD = KnownLayout("SQuAD", (QUESTIONS,), has=("data",), where="data[?paragraphs!=null]")
LLAMAINDEX_PAIRS = KnownLayout(
    "LlamaIndex query pairs",
    (QUESTIONS, TRACES),
    has=("queries", "relevant_docs|responses"),
    where="type(queries)=='object'",
)
_MIND_MARKS = "ends_with(impressions,'-0')||ends_with(impressions,'-1')"
_MIND_LINE = (
    r"(?P<impression_id>\d+)[\t,](?P<user>[^\t,]+)[\t,](?P<time>\d+/\d+/\d{4} [^\t,]+)"
    r"[\t,](?P<history>[^\t,]*)[\t,](?P<impressions>[^\t,]*-[01] *)"
)
_MIND_TIME = ("time", r"^(\d+)/(\d+)/(\d{4})", "$3-$1-$2")
MIND_IMPRESSIONS = KnownLayout(
    "MIND impressions",
    (IMPRESSIONS,),
    has=("history", "impressions"),
    where=_MIND_MARKS,
    line=_MIND_LINE,
    columns={"item": "impressions"},
    rewrites=(_MIND_TIME,),
    remark="An item's position is its place in the list, which MIND has shuffled.",
)
OPEN_BANDIT = KnownLayout(
    "Open Bandit",
    (IMPRESSIONS,),
    has=("item_id", "position", "click", "propensity_score|action_prob", "user_feature_0"),
    remark="The user features are the context.",
)

LAYOUTS = (
    MIND_IMPRESSIONS,
    OPEN_BANDIT,
    KnownLayout(
        "OpenSearch UBI events",
        (IMPRESSIONS,),
        has=("action_name",),
        where="event_attributes",
        columns={
            "request": "query_id",
            "query": "user_query",
            "item": "event_attributes.object.object_id",
            "position": "event_attributes.position.ordinal",
        },
    ),
    KnownLayout(
        "WANDS",
        (JUDGMENTS,),
        has=("query_id", "product_id", "label"),
        where="contains(['Exact','Partial','Irrelevant','exact','partial','irrelevant'],label)",
        grades={"Exact": 2, "Partial": 1, "Irrelevant": 0},
    ),
    KnownLayout(
        "ESCI",
        (JUDGMENTS,),
        has=("product_id", "esci_label"),
        columns={"grade": ("esci_label",)},
        grades={"E": 1, "S": 0.1, "C": 0.01, "I": 0}
        | {"exact": 1, "substitute": 0.1, "complement": 0.01, "irrelevant": 0},
        remark="The grades are the benchmark's gains, so only an exact match reaches 1.",
    ),
    KnownLayout(
        "RankLib",
        (JUDGMENTS,),
        line=r"\s*(?:(?P<grade>[-+.\d]+)\s+)?qid:(?P<query>[^\s#]+)[^#]*"
        r"(?:#\s*(?:(?i:doc_?id)\s*[=:]\s*)?(?P<item>[^\s;]+).*)?",
        remark="The item is the first word of each line's comment.",
    ),
    KnownLayout("Quepid CSV", (JUDGMENTS,), has=("query", "docid", "rating")),
    KnownLayout(
        "Quepid JSON",
        (JUDGMENTS,),
        has=("queries",),
        where="queries[?ratings!=null&&(query||query_text)]",
        columns={
            "query": ("queries[].query", "queries[].query_text"),
            "item": "queries[].ratings",
        },
    ),
    KnownLayout(
        "Quepid detailed CSV",
        (JUDGMENTS,),
        has=("Case ID", "Query Text", "Doc ID"),
        columns={"query": "Query Text"},
    ),
    KnownLayout(
        "OpenSearch Search Relevance judgments",
        (JUDGMENTS,),
        has=("judgmentRatings",),
        columns={"query": "judgmentRatings[].query", "item": "judgmentRatings[].ratings"},
    ),
    KnownLayout(
        "OpenSearch stored judgments",
        (JUDGMENTS,),
        has=("hits",),
        where="hits.hits[0]._source.judgmentRatings",
        columns={
            "query": "hits.hits[]._source.judgmentRatings[].query",
            "item": "hits.hits[]._source.judgmentRatings[].ratings",
        },
    ),
    KnownLayout(
        "Elasticsearch _rank_eval request",
        (JUDGMENTS,),
        has=("requests",),
        where="requests[?ratings!=null]",
        columns={"query": "requests[].id", "item": "requests[].ratings[]._id"},
    ),
    KnownLayout(
        "OTTO sessions",
        (LOG,),
        has=("session", "events"),
        where="events[0].aid!=null",
        columns={"item": "events[].aid", "time": "events[].ts"},
    ),
    KnownLayout("OTTO events", (LOG,), has=("session", "aid", "ts"), columns={"item": "aid"}),
    KnownLayout(
        "MIND behaviors",
        (LOG,),
        has=("history", "impressions"),
        where=_MIND_MARKS,
        line=_MIND_LINE,
        columns={"item": "impressions"},
        rewrites=(("impressions", r"(\S+)-1\b|\S+", "$1"), _MIND_TIME),
        spaced=("history", "impressions"),
        remark="Of the impressions, only clicks count. Each user's history comes before them, "
        "and is never tested.",
    ),
    KnownLayout(
        "Steam user reviews",
        (LOG,),
        has=("user_id", "user_url", "reviews"),
        columns={
            "item": "reviews[].item_id",
            "rating": "reviews[].recommend",
            "time": "reviews[].posted",
        },
        rewrites=(("posted", r"^Posted (.*)\.$", "$1"), ("posted", r"^(\w+ \d+)$", "$1, 2016")),
        remark="Steam leaves out the current year, which is taken to be 2016.",
    ),
    KnownLayout("Steam user items", (LOG,), has=("user_id", "steam_id", "items")),
    KnownLayout(
        "Steam reviews",
        (LOG,),
        has=("username", "product_id", "early_access"),
        columns={"user": "username"},
    ),
    KnownLayout(
        "Steam recommendations",
        (LOG,),
        has=("user_id", "app_id", "is_recommended"),
        columns={"item": "app_id", "rating": "is_recommended"},
    ),
    KnownLayout(
        "Steam 200k",
        (LOG,),
        line=r'(?P<user>\d+),"?(?P<item>.*?)"?,(?P<event>purchase|play),(?P<hours>[\d.]+),0',
    ),
    KnownLayout(
        "Goodreads",
        (LOG,),
        has=("user_id", "book_id", "date_added"),
        columns={"time": ("date_added",)},
    ),
    KnownLayout("Amazon reviews", (LOG,), has=("reviewerID", "asin")),
    KnownLayout("Amazon reviews of 2023", (LOG,), has=("user_id", "parent_asin", "rating")),
    KnownLayout(
        "Amazon ratings of 2018",
        (LOG,),
        line=r"(B[0-9A-Z]{9}|\d{9}[\dX])[,;\s]A[0-9A-Z]{8,}([,;\s].*)?",
        columns={"user": "2", "item": "1"},
    ),
    KnownLayout(
        "Yoochoose",
        (LOG,),
        line=r"\d+,\d{4}-\d\d-\d\dT[\d:.]+Z,\d+,\w+(,\d+)?",
        columns={"user": "1", "time": "2", "item": "3"},
    ),
    KnownLayout("MovieLens ratings.dat", (LOG,), line=r"\d+::\d+::[0-5](\.\d)?::\d{9,10}"),
    KnownLayout(
        "MovieLens movies.dat",
        (ITEMS,),
        line=r"\d+::.*\(\d{4}\).*::[^:]*",
        columns={"id": "1", "title": "2", "genres": "3"},
    ),
    MOVIELENS_ITEMS,
    SQUAD,
    KnownLayout("HotpotQA", (QUESTIONS,), has=("question", "supporting_facts")),
    KnownLayout("MuSiQue", (QUESTIONS,), has=("question", "paragraphs")),
    KnownLayout(
        "MTRAG",
        (QUESTIONS,),
        has=("task_id", "input", "targets", "contexts"),
        records="merge(@,{id:task_id,answers:targets[].text,relevant:contexts[].document_id,"
        "unanswerable:!contexts,kind:(answerability||Answerability)[0]})",
        remark="A turn without passages counts as unanswerable.",
    ),
    KnownLayout(
        "FinanceBench",
        (QUESTIONS,),
        has=("question", "doc_name", "evidence"),
        columns={
            "id": ("financebench_id",),
            "source": "doc_name",
            "reference_contexts": ("evidence[].evidence_text",),
            "type": ("question_type",),
        },
    ),
    LLAMAINDEX_PAIRS,
    KnownLayout(
        "DeepEval test run",
        (QUESTIONS, TRACES),
        has=("testRunData",),
        records="testRunData.testCases",
    ),
    KnownLayout(
        "Langfuse API page",
        (QUESTIONS, TRACES),
        has=("data", "meta"),
        where="data[?input!=null]",
        records="data",
    ),
    KnownLayout(
        "Wrapped records",
        (QUESTIONS, TRACES),
        has=("examples|goldens|samples|test_cases|testCases|traces",),
        where="!(question||input||user_input)",
        records="traces||testCases||test_cases||samples||goldens||examples",
    ),
    KnownLayout(
        "Ragas annotated samples",
        (QUESTIONS, TRACES),
        has=("eval_sample",),
        records="merge(@,eval_sample)",
    ),
    KnownLayout(
        "Ragas",
        (QUESTIONS, TRACES),
        has=("user_input", "reference_contexts|retrieved_contexts|reference_context_ids"),
        context=r"\s*<\d+-hop>\s*(?P<text>.*)",
    ),
    KnownLayout(
        "LlamaIndex RAG data set",
        (QUESTIONS,),
        has=("query", "reference_contexts", "reference_answer"),
    ),
    KnownLayout(
        "Langfuse data set",
        (QUESTIONS,),
        has=("input", "expectedOutput"),
        where="datasetId||dataset_id||type(input)=='object'",
        columns={
            "question": _under(_ASKED, "input"),
            "answers": _under(_EXPECTED, "expectedOutput", "expected_output"),
        },
    ),
    KnownLayout(
        "Langfuse observations",
        (TRACES,),
        has=("input", "output", "traceId", "parentObservationId"),
        spans=("traceId||trace_id", "parentObservationId||parent_observation_id"),
        columns=_INPUT_AND_OUTPUT,
    ),
    KnownLayout(
        "Langfuse traces",
        (TRACES,),
        has=("input", "output", "tags", "release|htmlPath|bookmarked"),
        columns=_INPUT_AND_OUTPUT,
        latency_unit="s",
    ),
    KnownLayout(
        "Langfuse input and output",
        (TRACES,),
        has=("input", "output"),
        where="contains([type(input),type(output),type(input[0]),type(output[0])],'object')",
        columns=_INPUT_AND_OUTPUT,
    ),
    KnownLayout(
        "LangSmith runs",
        (TRACES,),
        has=("inputs|inputs.*", "outputs|outputs.*"),
        spans=("trace_id", "parent_run_id"),
        columns={
            "question": _under(_ASKED, "inputs"),
            "history": _under(_SAID, "inputs"),
            "answer": _under(_ANSWERED, "outputs"),
            "contexts": (
                *_under(_RETRIEVED, "outputs", "inputs"),
                "spans[?run_type=='retriever'].[outputs.documents||outputs.output]|[][]",
            ),
            "reference": _under(_EXPECTED[:-1], "reference", "reference_outputs"),
        },
    ),
    KnownLayout(
        "LangSmith or Phoenix data set",
        (QUESTIONS,),
        has=("inputs|input|input_*", "outputs|output|output_*"),
        where="inputs||type(input)=='object'||input_question||input_query||input_input",
        columns={
            "question": (
                *_under(_ASKED, "inputs", "input"),
                *("input_question", "input_query", "input_input"),
            ),
            "answers": (*_under(_EXPECTED, "outputs", "output"), "output_answer", "output_output"),
        },
    ),
    *(
        KnownLayout(name, (TRACES,), has=has, joins=True, columns=_INPUT_AND_OUTPUT)
        for name, has in {
            "OpenTelemetry OTLP": ("resourceSpans|resourceLogs|resourceMetrics|batches",),
            "OpenTelemetry console": ("kind", "context", "attributes"),
            "Phoenix API": ("span_kind", "context", "attributes"),
            "Phoenix spans": ("attributes.input.value|attributes.llm.input_messages",),
        }.items()
    ),
    KnownLayout(
        "Chat requests and responses",
        (TRACES,),
        has=("request|messages", "response"),
        where="type(response)=='object'&&(messages||request.messages)",
        columns={
            "question": _under(_ASKED, "request"),
            "history": _under(_SAID, "request"),
            "answer": _under(_ANSWERED, "response"),
            "tool_calls": ("response.choices[0].message.tool_calls",),
            "tokens": ("response.usage.total_tokens",),
        },
    ),
    KnownLayout(
        "DeepEval",
        (QUESTIONS, TRACES),
        has=("input", "expected_output|actual_output"),
        context=r"deepeval_source=(?P<id>.*?),deepeval_context=(?P<text>.*)",
        is_joined=True,
    ),
)
