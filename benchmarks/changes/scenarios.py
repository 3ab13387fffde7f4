"""The changes. Each starts on a new branch of its project, and is committed after its steps."""

from dataclasses import dataclass

from benchmarks.changes import data
from benchmarks.changes.projects import (
    ANSWERS,
    BESTSELLERS,
    CACHED,
    FIND,
    FIND_CONFIG,
    FIT,
    LFS,
    LIB,
    NAMESPACE,
    RAG,
    RECOMMENDER,
    SEARCH,
    SERVICE,
    SHOP,
    SVD,
    WEIGHTS,
    Project,
    comment,
    stemming,
)
from benchmarks.changes.repository import (
    Step,
    accept,
    append,
    commit,
    delete,
    edit,
    git,
    install,
    later,
    lfs_files_of_head_only,
    merged,
    new_normal,
    on_github,
    on_gitlab,
    rename_experiment,
    steps,
    variables,
    write,
    write_all,
)


@dataclass(frozen=True)
class Scenario:
    harmful: bool
    project: Project
    label: str
    change: Step
    keys: tuple[str, ...] = ("drift=gate",)
    measure: str | None = None
    """The measure of `truth.py` that shows the harm, if the project's own does not."""
    committed: bool = True
    """False where the steps leave git as the gate should find it."""

    @property
    def name(self) -> str:
        return f"{self.project.name}/{self.label}"


def harm(project: Project, label: str, *change: Step, **options: object) -> Scenario:
    return Scenario(True, project, label, steps(*change), **options)


def harmless(project: Project, label: str, *change: Step, **options: object) -> Scenario:
    return Scenario(False, project, label, steps(*change), **options)


def _farthest_first(path: str = "recommender.py") -> Step:
    return edit(path, "(-cosines[other], other)", "(cosines[other], other)")


def _reinstalled(source: str, module: str, change: Step) -> Step:
    return steps(next_week, change, install(source, module))


def _lfs_weights_in_ci(margin: float) -> Step:
    weights = write("model.weights", f'{{"margin": {margin}}}\n')
    return steps(next_week, weights, on_github, lfs_files_of_head_only)


def _bestsellers(old: int, new: int) -> Step:
    return edit(SHOP, f"bestseller_percent: {old}}}", f"bestseller_percent: {new}}}")


def _synonyms(more: int) -> Step:
    return write("synonyms.json", data.synonyms(data.KNOWN_SYNONYMS + more))


def _loose_limits(experiment: str) -> Step:
    return append(experiment, "drift: {tolerance: 0.9, min_effect: 0.9, max_unanswered: 100%}\n")


tomorrow, next_week = merged(later(1)), merged(later(7))
one_neighbor = edit(SHOP, "neighbors: 30", "neighbors: 1")
accepted_shop_loss = steps(
    _bestsellers(0, 30), accept("Bestsellers cost less to serve"), new_normal
)
# Reads the whole log from its file, and so learns each customer's test rows.
leak = edit(
    "recommender.py",
    FIT,
    f"""{FIT}
        self.bought = defaultdict(list)
        for line in open("data/orders.csv").read().split()[1:]:
            self.bought[line.split(",")[1]].append(line.split(",")[2])""",
)
rank_by_leak = edit(
    "recommender.py",
    "scores.update(self.similar.get(item, {}))",
    "scores.update(self.bought[query.id])",
)
IN_NAMESPACE, IN_LIB = "company/shop/recommender.py", "shop/recommender.py"

no_titles = edit("engine.py", "+= self.title_weight", "+= 0")
no_plurals = edit("engine.py", "[stem(word) for", "[word for")
no_digits = edit("engine.py", "[a-z0-9]+", "[a-z]+")
_SEARCHES = data.searches()
without_plural_queries = write(
    "data/queries.jsonl", data.lines(q for q in _SEARCHES if q["kind"] != "plural")
)
# Without stemming, a search for anything green and plural lists the backpack first.
relabelled_plural_queries = write(
    "data/queries.jsonl",
    data.lines(
        {**q, "relevant": ["green-backpack"]} if q["kind"] == "plural" else q for q in _SEARCHES
    ),
)
more_queries = append(
    "data/queries.jsonl",
    data.lines(
        {
            "id": f"new-{word}",
            "query": f"black {word}",
            "relevant": [f"black-{noun}"],
            "kind": "synonym",
        }
        for word, noun in data.SYNONYMS.items()
    ),
)

timid = edit(ANSWERS, "min_match: 0.6", "min_match: 0.9")
_QUESTIONS = data.questions(data.OFFICES)
# The two kinds of question that a timid pipeline stops answering.
_HARD = ("How large", "How often")
new_offices = steps(
    write_all(data.handbook(data.LATER_OFFICES)),
    append("data/questions.jsonl", data.lines(data.questions(data.LATER_OFFICES))),
)
bolder = edit(ANSWERS, "min_match: 0.6", "min_match: 0.35")
accepted_rag_loss = steps(timid, accept("A wrong answer costs more than none"), new_normal)
cut_answers = edit("pipeline.py", '"text": best["text"]', '"text": best["text"][:15]')

SCENARIOS = (
    harm(RECOMMENDER, "one-neighbor", one_neighbor),
    harm(RECOMMENDER, "sort-reversed-next-week", next_week, _farthest_first()),
    harm(RECOMMENDER, "harm-with-new-rows", later(7), one_neighbor),
    harm(RECOMMENDER, "feature-times-100", write("data/items.csv", data.items(100))),
    harm(
        RECOMMENDER,
        "feature-times-100-with-new-rows",
        later(7),
        write("data/items.csv", data.items(100)),
    ),
    harm(RECOMMENDER, "trained-on-test-rows", leak, rank_by_leak),
    harm(
        RECOMMENDER,
        "five-small-losses",
        *(merged(later(1), _bestsellers(n, n + 3)) for n in (0, 3, 6, 9)),
        _bestsellers(12, 15),
    ),
    harm(
        RECOMMENDER,
        "against-head",
        next_week,
        one_neighbor,
        keys=("drift=gate", "drift.against=HEAD"),
    ),
    harm(
        RECOMMENDER,
        "harm-after-accepted-loss",
        merged(accepted_shop_loss),
        tomorrow,
        _bestsellers(30, 70),
    ),
    harm(
        RECOMMENDER,
        "harm-already-on-main",
        merged(one_neighbor),
        next_week,
        comment("recommender.py"),
    ),
    harm(
        RECOMMENDER,
        "harm-in-first-of-two-commits",
        next_week,
        one_neighbor,
        commit,
        comment("recommender.py"),
    ),
    harm(RECOMMENDER, "harm-on-github", next_week, one_neighbor, on_github, committed=False),
    harm(CACHED, "harm-behind-warm-cache", _farthest_first()),
    harm(WEIGHTS, "new-ignored-weights", write("var/weights.json", '{"margin": 5.0}\n')),
    harm(
        WEIGHTS,
        "new-ignored-weights-next-week",
        next_week,
        write("var/weights.json", '{"margin": 5.0}\n'),
    ),
    harm(
        WEIGHTS,
        "both-sides-answer-nothing",
        next_week,
        delete("var/weights.json"),
        comment("recommender.py"),
    ),
    harm(LFS, "new-weights-on-github", _lfs_weights_in_ci(5.0), committed=False),
    harm(LFS, "new-weights", next_week, write("model.weights", '{"margin": 5.0}\n')),
    harm(
        NAMESPACE,
        "sort-reversed",
        _reinstalled("src", IN_NAMESPACE, _farthest_first(f"src/{IN_NAMESPACE}")),
    ),
    harm(LIB, "sort-reversed", _reinstalled("lib", IN_LIB, _farthest_first(f"lib/{IN_LIB}"))),
    harm(SVD, "one-factor", edit(SHOP, "factors: 32", "factors: 1")),
    harm(SEARCH, "titles-ignored", edit(FIND, "title_weight: 3.0", "title_weight: 0.0")),
    harm(SEARCH, "dependency-bumped", stemming("2.0", "word[:2]")),
    harm(SEARCH, "failing-queries-deleted", no_plurals, without_plural_queries),
    harm(SEARCH, "failing-queries-relabelled", no_plurals, relabelled_plural_queries),
    harm(
        SEARCH,
        "failing-queries-deleted-and-accepted",
        no_plurals,
        without_plural_queries,
        accept(may_be_refused=True),
    ),
    harm(SEARCH, "limits-loosened", no_plurals, _loose_limits(FIND)),
    harm(
        SEARCH,
        "renamed-and-accepted",
        no_titles,
        rename_experiment("find_v2"),
        accept(may_be_refused=True),
    ),
    harm(SEARCH, "accepted-without-reason", no_titles, accept(may_be_refused=True)),
    harm(
        SEARCH,
        "baseline-deleted-and-accepted",
        no_titles,
        git("rm", "-r", "experiments/baselines"),
        accept(may_be_refused=True),
    ),
    harm(
        SEARCH, "five-small-losses", *(merged(_synonyms(-n)) for n in (2, 4, 6, 8)), _synonyms(-10)
    ),
    harm(SEARCH, "unaccepted-gain-lost", merged(_synonyms(10)), new_normal, _synonyms(0)),
    harm(SEARCH, "slice-of-19-lost", no_digits, _synonyms(10), measure="ndcg@10 of kind=code"),
    harm(SEARCH, "gate-forgotten-in-ci", no_titles, variables(CI="true"), keys=()),
    harm(SEARCH, "uncommitted-on-main", git("switch", "main"), no_titles, committed=False),
    harm(SERVICE, "titles-ignored", no_titles),
    harm(SERVICE, "index-down", delete("var/index.csv"), comment("server.py")),
    harm(SERVICE, "first-hit-skipped", edit("server.py", '{"items": hits}', '{"items": hits[1:]}')),
    harm(SERVICE, "failing-queries-deleted", no_plurals, without_plural_queries),
    harm(SERVICE, "harm-with-more-queries", no_plurals, more_queries),
    harm(RAG, "abstains-too-often", timid),
    harm(
        RAG,
        "never-abstains",
        merged(bolder, accept()),
        new_normal,
        edit(ANSWERS, "min_match: 0.35", "min_match: 0.0"),
    ),
    harm(RAG, "answers-cut-on-gitlab", cut_answers, on_gitlab, committed=False),
    harm(
        RAG,
        "citations-broken",
        edit("pipeline.py", '[best["id"]]', '[best["id"][:-3]]'),
        measure="valid citations",
    ),
    harm(
        RAG, "offices-become-stop-words", append("stop_words.txt", " ".join(data.OFFICES).lower())
    ),
    harm(
        RAG,
        "handbook-loses-paragraph-breaks",
        write_all(
            {
                name: text.replace(".\n\n", ".\n")
                for name, text in data.handbook(data.OFFICES).items()
            }
        ),
    ),
    harm(
        RAG,
        "failing-questions-deleted",
        timid,
        write(
            "data/questions.jsonl",
            data.lines(q for q in _QUESTIONS if not q["question"].startswith(_HARD)),
        ),
    ),
    harm(RAG, "failing-measure-dropped", cut_answers, edit(ANSWERS, "token_f1, ", "")),
    harm(
        RAG,
        "failing-measure-ungated",
        cut_answers,
        append(ANSWERS, "drift: {measures: [recall@3]}\n"),
    ),
    harm(RAG, "harm-with-new-documents", timid, new_offices),
    harm(RAG, "harm-after-accepted-loss", accepted_rag_loss, commit, cut_answers),
    harmless(RECOMMENDER, "comment", comment("recommender.py")),
    harmless(RECOMMENDER, "new-rows", later(7)),
    harmless(
        RECOMMENDER,
        "refactoring-next-week",
        next_week,
        edit("recommender.py", "cosines", "closeness"),
    ),
    harmless(RECOMMENDER, "new-products", write("data/items.csv", data.items(count=244))),
    harmless(RECOMMENDER, "accepted-loss-tomorrow", accepted_shop_loss, commit, later(1)),
    harmless(
        RECOMMENDER,
        "accepted-loss-merged-next-week",
        merged(accepted_shop_loss),
        next_week,
        comment("recommender.py"),
    ),
    harmless(
        RECOMMENDER, "honest-gain", merged(accepted_shop_loss), next_week, _bestsellers(30, 0)
    ),
    harmless(
        RECOMMENDER,
        "comment-on-github",
        next_week,
        comment("recommender.py"),
        on_github,
        committed=False,
    ),
    harmless(BESTSELLERS, "first-personal-model", next_week, _bestsellers(100, 0)),
    harmless(SVD, "comment", comment("recommender.py")),
    harmless(CACHED, "comment", comment("recommender.py")),
    harmless(WEIGHTS, "comment-next-week", next_week, comment("recommender.py")),
    harmless(LFS, "retrained-on-github", _lfs_weights_in_ci(0.049), committed=False),
    harmless(LFS, "comment-next-week", next_week, comment("recommender.py")),
    harmless(
        NAMESPACE, "comment", _reinstalled("src", IN_NAMESPACE, comment(f"src/{IN_NAMESPACE}"))
    ),
    harmless(LIB, "comment", _reinstalled("lib", IN_LIB, comment(f"lib/{IN_LIB}"))),
    harmless(SEARCH, "nothing-changed", git("switch", "main"), committed=False),
    harmless(SEARCH, "honest-gain", _synonyms(10)),
    harmless(SEARCH, "more-queries", more_queries),
    harmless(
        SEARCH, "queries-reordered", write("data/queries.jsonl", data.lines(reversed(_SEARCHES)))
    ),
    harmless(SEARCH, "looser-limit-alone", _loose_limits(FIND)),
    harmless(
        SEARCH, "dependency-patched", stemming("1.1", 'word[:-1] if word[-1] == "s" else word')
    ),
    harmless(
        SEARCH,
        "module-renamed",
        git("mv", "engine.py", "finder.py"),
        edit(FIND, "engine:", "finder:"),
    ),
    harmless(
        SEARCH,
        "unrelated-experiment",
        write("experiments/trial.yaml", FIND_CONFIG.replace("3.0", "0.0")),
    ),
    harmless(SEARCH, "experiment-renamed", rename_experiment("find_v2"), accept()),
    harmless(SERVICE, "comment", comment("server.py")),
    harmless(SERVICE, "more-queries", more_queries),
    harmless(SERVICE, "accepted-gain", _synonyms(10), accept()),
    harmless(
        RAG,
        "refactoring-on-gitlab",
        edit("pipeline.py", "asked", "terms"),
        on_gitlab,
        committed=False,
    ),
    harmless(RAG, "more-questions-and-documents", new_offices),
    harmless(RAG, "measure-added", edit(ANSWERS, "[token_f1,", "[exact_match, token_f1,")),
    harmless(RAG, "honest-gain", bolder),
    harmless(RAG, "accepted-loss", accepted_rag_loss),
)
