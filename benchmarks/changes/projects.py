"""The projects that the scenarios change: three kinds, each with a few ways to set it up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.changes import data
from benchmarks.changes.repository import (
    PACKAGES,
    Repository,
    Step,
    append,
    edit,
    git,
    install,
    steps,
    write,
    write_all,
)

SHOP, FIND, ANSWERS = (f"experiments/{name}.yaml" for name in ("shop", "find", "answers"))
SHOP_CONFIG = f"""\
defaults:
  - override /case: interactions
  - override /retriever: python
case:
  name: orders
  path: data/orders.csv
  items: data/items.csv
  cutoff: -{data.TEST_DAYS}d
retriever:
  target: recommender:Recommender
  params: {{neighbors: 30, margin_weight: 0.05, bestseller_percent: 0}}
measures: [ndcg@10, recall@10, coverage]
"""
_PYTHON_SEARCH = "target: engine:Search\n  params: {title_weight: 3.0}"
FIND_CONFIG = f"""\
defaults:
  - override /case: qa
  - override /retriever: python
case:
  name: catalogue
  path: data/queries.jsonl
  corpus: data/products.csv
retriever:
  {_PYTHON_SEARCH}
measures: [ndcg@10, recall@10]
references: []
"""
_ANSWERS_CONFIG = """\
defaults:
  - override /case: qa
  - override /retriever: bm25
  - override /strategy: python
case:
  name: handbook
  path: data/questions.jsonl
  corpus: data/handbook
strategy:
  target: pipeline:Answerer
  params: {documents: 3, min_match: 0.6}
measures: [token_f1, abstention, citation_validity, recall@3]
references: []
"""
FIT = "self.similar = fit(baskets, self.neighbors)"
_CACHED_FIT = f"""cache = Path(f".cache/similar-{{len(context.interactions)}}.json")
        if not cache.exists():
            cache.parent.mkdir(exist_ok=True)
            cache.write_text(json.dumps({FIT.partition(" = ")[2]}))
        self.similar = json.loads(cache.read_text())"""


@dataclass(frozen=True)
class Project:
    name: str
    kind: str
    experiment: str
    measure: str
    """The measure of `truth.py` that a harm must lower, unless its scenario names another."""
    files: Step
    exam: Callable[[Repository], dict[str, object]]
    """What `truth.py` scores the system on."""
    needs: str = "git"

    def variant(self, name: str, *changes: Step, **fields: object) -> "Project":
        return replace(self, name=name, files=steps(self.files, *changes), **fields)


def _source(name: str) -> str:
    return (Path(__file__).with_name("systems") / name).read_text()


def stemming(version: str, body: str) -> Step:
    """Pins and installs a version of the search engine's one dependency."""
    metadata = f"Metadata-Version: 2.1\nName: stemming\nVersion: {version}\n"
    return write_all(
        {
            "requirements.txt": f"stemming=={version}\n",
            f"{PACKAGES}/stemming.py": f"def stem(word):\n    return {body}\n",
            f"{PACKAGES}/stemming.dist-info/METADATA": metadata,
            f"{PACKAGES}/stemming.dist-info/RECORD": "stemming.py,,\n",
        }
    )


def _log(repository: Repository) -> dict[str, object]:
    return {"log": repository.read("data/orders.csv"), "test_days": data.TEST_DAYS}


_file_imports = edit("recommender.py", "defaultdict\n", "defaultdict\nfrom pathlib import Path\n")
_json_import = edit("recommender.py", "from collections", "import json\nfrom collections")


def _weights(path: str) -> Step:
    """The model reads a trained weight from a file, and lists nothing if the file is missing."""
    load = f"""weights = Path("{path}")
        self.ready = weights.exists()
        if self.ready:
            self.margin_weight = json.loads(weights.read_text())["margin"]
        {FIT}"""
    guard = "depth):\n        if not self.ready:\n            return []\n"
    return steps(
        _file_imports,
        _json_import,
        edit("recommender.py", FIT, load),
        edit("recommender.py", "depth):\n", guard),
        write(path, '{"margin": 0.05}\n'),
    )


def _packaged(source: str, module: str) -> Step:
    """The model is in an installed package, which the experiment's module imports."""
    name = module.removesuffix(".py").replace("/", ".")
    settings = '[project]\nname = "shop"\nversion = "1.0"\n\n[tool.setuptools.packages.find]\n'
    return steps(
        write("recommender.py", f"from {name} import Recommender\n"),
        write(f"{source}/{module}", _source("recommender.py")),
        write("pyproject.toml", f'{settings}where = ["{source}"]\n'),
        install(source, module),
    )


def _served(repository: Repository) -> None:
    edit(FIND, "retriever: python", "retriever: http")(repository)
    edit(FIND, _PYTHON_SEARCH, f"url: http://127.0.0.1:{repository.port}/search")(repository)
    repository.write({"server.py": _source("server.py"), "var/index.csv": data.catalogue()})


RECOMMENDER = Project(
    "recommender",
    "recommender",
    "shop",
    "ndcg@10",
    write_all(
        {
            SHOP: SHOP_CONFIG,
            "recommender.py": _source("recommender.py"),
            "data/orders.csv": data.orders(data.FIRST_DAYS),
            "data/items.csv": data.items(),
        }
    ),
    _log,
)
BESTSELLERS = RECOMMENDER.variant("bestsellers", edit(SHOP, "percent: 0", "percent: 100"))
CACHED = RECOMMENDER.variant(
    "cached", _file_imports, _json_import, edit("recommender.py", FIT, _CACHED_FIT)
)
WEIGHTS = RECOMMENDER.variant("weights", _weights("var/weights.json"))
LFS = RECOMMENDER.variant(
    "lfs",
    git("lfs", "install", "--local"),
    git("lfs", "track", "*.weights"),
    _weights("model.weights"),
    needs="git-lfs",
)
NAMESPACE = RECOMMENDER.variant("namespace", _packaged("src", "company/shop/recommender.py"))
LIB = RECOMMENDER.variant(
    "lib", write("lib/shop/__init__.py", ""), _packaged("lib", "shop/recommender.py")
)
# So few customers that noise could explain the loss of a third of ndcg@10.
SVD = RECOMMENDER.variant(
    "svd",
    write("recommender.py", _source("factors.py")),
    write("data/orders.csv", data.orders(data.FIRST_DAYS, customers=70, loyalty=0.6)),
    edit(SHOP, "neighbors: 30, margin_weight: 0.05, bestseller_percent: 0", "factors: 32"),
    edit(SHOP, "recall@10, ", ""),
)

SEARCH = Project(
    "search",
    "search",
    "find",
    "ndcg@10",
    steps(
        write(FIND, FIND_CONFIG),
        write("engine.py", _source("engine.py")),
        write("synonyms.json", data.synonyms(data.KNOWN_SYNONYMS)),
        write("data/products.csv", data.catalogue()),
        write("data/queries.jsonl", data.lines(data.searches())),
        stemming("1.0", 'word.removesuffix("s")'),
    ),
    lambda repository: {"questions": data.searches()},
)
SERVICE = SEARCH.variant("service", _served)

RAG = Project(
    "rag",
    "rag",
    "answers",
    "right answers",
    steps(
        write(ANSWERS, _ANSWERS_CONFIG),
        write("pipeline.py", _source("pipeline.py")),
        write("stop_words.txt", "a are do does has how is many of the what when which\n"),
        write_all(data.handbook(data.OFFICES)),
        write("data/questions.jsonl", data.lines(data.questions(data.OFFICES))),
    ),
    lambda repository: {"questions": data.questions(data.OFFICES)},
)


def comment(name: str) -> Step:
    return append(name, "\n# The settings are in the experiment.\n")
