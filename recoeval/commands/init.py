"""Write an example system, sample data, an experiment, a test and a GitHub workflow here.

A file that is already there is kept as it is.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from importlib import metadata
from itertools import product
from pathlib import Path
from random import Random
from typing import TypeVar

from recoeval.commands.arguments import Parser
from recoeval.io.files import write_atomic
from recoeval.model.errors import Exit

# No credentials, port or address, and nothing that has a meaning in YAML or in a shell.
_PUBLIC_URL = re.compile(r"https://(?:[a-z0-9-]+\.)+([a-z]{2,})/[\w./~-]+", re.ASCII)
_PRIVATE_DOMAINS = ("local", "localhost", "localdomain", "internal", "lan", "home", "corp", "arpa")

_WORKFLOW = ".github/workflows/recoeval.yml"

_Choice = TypeVar("_Choice")

_DEPARTMENTS = {
    "camping": ("tent", "hammock", "lantern", "stove"),
    "clothing": ("jacket", "scarf", "sweater", "cap"),
    "kitchen": ("kettle", "pan", "bowl", "mug"),
    "cycling": ("helmet", "saddle", "pump", "bell"),
    "office": ("desk", "chair", "lamp", "shelf"),
    "garden": ("spade", "hose", "planter", "bench"),
}
_COLOURS = ("red", "blue", "green", "black", "white", "yellow")
_PRODUCTS = [
    (department, colour, thing)
    for department, things in _DEPARTMENTS.items()
    for thing, colour in product(things, _COLOURS)
]
_CUSTOMERS, _DAYS, _FIRST_DAY = 400, 90, date(2025, 1, 1)

_OFFICES = ("Lisbon", "Oslo", "Nairobi", "Osaka", "Denver", "Lima", "Perth", "Dublin")
# A sentence with a place for a number, the least such number, and a question that it answers.
_FACTS = (
    ("Staff get {} days of paid leave a year.", 22, "How many days of leave do {} staff get?"),
    ("Travel receipts are due within {} days.", 7, "When are travel receipts due in {}?"),
    ("The front door opens at {} in the morning.", 5, "When does the {} front door unlock?"),
    ("Laptops are replaced after {} months.", 24, "How often are laptops replaced in {}?"),
    ("The garage has {} parking spaces.", 12, "How many parking spaces does {} offer?"),
    ("New parents may stay home for {} weeks.", 14, "How long can new parents in {} stay home?"),
)
_NOT_COVERED = ("Is there a pension plan in {}?", "Can I bring my dog to the {} office?")


@dataclass(frozen=True)
class _Example:
    """An example system with its data, and an edit that makes it worse.

    `name` is that of its module and its experiment. The edit sets `setting` to `harmful`. `data`
    returns the text of each file by its path under experiments/data. The data is made up:
    model-written words, combined by a seeded generator.
    """

    name: str
    data: Callable[[], dict[str, str]]
    setting: str
    harmful: str

    def files(self, source: str) -> dict[str, str]:
        """Return each file's text by its path. `source` is where pip finds recoeval."""
        test = _template("test_my_system.py").replace(_PLAIN.name, self.name)
        workflow = _template("recoeval.yml").replace("@PYTHON@", "{}.{}".format(*sys.version_info))
        return {
            f"{self.name}.py": _template(f"{self.name}.py"),
            f"experiments/{self.name}.yaml": _template(f"{self.name}.yaml"),
            **{f"experiments/data/{name}": text for name, text in self.data().items()},
            f"tests/test_{self.name}.py": test,
            _WORKFLOW: workflow.replace("@SOURCE@", source),
        }


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("init", __doc__)
    parser.add_argument(
        "--kind",
        choices=list(_KINDS),
        help="the kind of example (default: a tiny search on a table of judgments)",
    )
    example = _KINDS.get(parser.parse_args(arguments).kind, _PLAIN)
    source = _git_source()
    files, kept = example.files(source or ""), []
    for name, text in files.items():
        if not os.path.lexists(name) and write_atomic(Path(name), text.encode(), replace=False):
            print(f"created {name}")
        else:
            print(f"kept    {name} (already exists)")
            kept.append(name)
    print(_next_steps(example))
    if 0 < len(kept) < len(files):
        print("\nThe new files use those that were kept, so check that they fit together.")
    for note in () if _WORKFLOW in kept else _on_new_workflow(source):
        print(f"\n{note}")
    return Exit.DONE


def _next_steps(example: _Example) -> str:
    name = example.name
    job = f"experiment={name}"
    gate = f"{job} drift=gate"
    return f"""
Next:
  python -m recoeval {job}
  python -m recoeval accept
  git add {name}.py experiments tests/test_{name}.py {_WORKFLOW}
  git commit -m "Gate {name} with recoeval"

Then set {example.setting} to {example.harmful} in experiments/{name}.yaml, and see it caught:
  python -m recoeval {gate}
  python -m recoeval blame {job}

To keep that loss on purpose:
  python -m recoeval accept --reason "Why it is worth it\""""


def _on_new_workflow(source: str | None) -> Iterator[str]:
    if source is None:
        yield (
            "The workflow fails until it knows where to install recoeval from. Set SOURCE in\n"
            f"{_WORKFLOW}, such as git+https://HOST/OWNER/recoeval@COMMIT."
        )
    if not Path(".git").exists() and any((up / ".git").exists() for up in Path.cwd().parents):
        yield (
            "GitHub reads workflows only at the root of a repository. Move .github there, and\n"
            "set the gate job's `defaults.run.working-directory` to this folder."
        )


def _git_source() -> str | None:
    """Return a pip requirement for the installed commit (PEP 610), if CI could install it too."""
    try:
        record = json.loads(metadata.distribution("recoeval").read_text("direct_url.json") or "")
        url, origin = record["url"], record["vcs_info"]
        kind, commit = origin["vcs"], origin["commit_id"]
    except (metadata.PackageNotFoundError, ValueError, KeyError, TypeError):
        return None
    match = _PUBLIC_URL.fullmatch(str(url))
    if not match or match[1] in _PRIVATE_DOMAINS or "subdirectory" in record:
        return None
    is_pinned = kind == "git" and re.fullmatch(r"[0-9a-f]{40,64}", str(commit))
    return f"git+{url}@{commit}" if is_pinned else None


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / f"{name}.template").read_text(encoding="utf-8")


def _plain_data() -> dict[str, str]:
    names = (f"{name}.csv" for name in ("items", "queries", "judgments", "slices"))
    return {name: _template(name) for name in names}


def _orders() -> dict[str, str]:
    """Make a shop's orders and products.

    Each customer buys mostly from one department, and some products sell better than others.
    """
    random, rows = Random(0), set()
    for customer in range(1, _CUSTOMERS + 1):
        favourite = _pick(random, list(_DEPARTMENTS))
        liked = [own for own in _PRODUCTS if own[0] == favourite]
        for _ in range(_pick(random, range(3, 16))):
            _, colour, thing = _pick(random, liked if random.random() < 0.85 else _PRODUCTS, 1.5)
            day = _FIRST_DAY + timedelta(_pick(random, range(_DAYS)))
            rows.add((day, f"c{customer:03}", f"{colour}-{thing}"))
    products = ((f"{c}-{thing}", f"{c.title()} {thing}", own) for own, c, thing in _PRODUCTS)
    return {
        "recommender/orders.csv": _csv("date,user_id,item_id", sorted(rows)),
        "recommender/products.csv": _csv("item_id,title,department", products),
    }


def _catalogue() -> dict[str, str]:
    """Make products and judged search queries.

    Each description also names another product, which misleads a search that ignores titles.
    """
    random, documents = Random(0), []
    for department, colour, thing in _PRODUCTS:
        _, other_colour, other = _pick(random, [own for own in _PRODUCTS if own[2] != thing])
        text = f"A {thing} from our {department} range. It suits the {other_colour} {other}."
        documents.append((f"{colour}-{thing}", f"{colour.title()} {thing}", text))
    queries: list[dict[str, object]] = []
    for thing in (thing for things in _DEPARTMENTS.values() for thing in things):
        any_colour = {f"{colour}-{thing}": 1 for colour in _COLOURS}
        queries.append({"query": thing, "kind": "broad", "relevant": any_colour})
        for colour in (_pick(random, _COLOURS[:3]), _pick(random, _COLOURS[3:])):
            grades = any_colour | {f"{colour}-{thing}": 3}
            queries.append({"query": f"{colour} {thing}", "kind": "specific", "relevant": grades})
    return {
        "search/products.csv": _csv("id,title,text", documents),
        "search/queries.jsonl": _numbered(queries),
    }


def _handbook() -> dict[str, str]:
    """Make a page for each office of a company, and questions, some of them unanswerable."""
    random, pages = Random(0), {}
    questions: list[dict[str, object]] = []
    for number, office in enumerate(_OFFICES):
        page, lines = f"{office.lower()}.md", [f"# {office} office"]
        for fact, least, question in _FACTS:
            lines.append(fact.format(least + _pick(random, range(6))))
            asked = question.format(office)
            questions.append({"question": asked, "relevant": [page], "answers": lines[-1:]})
        asked = _NOT_COVERED[number % len(_NOT_COVERED)].format(office)
        questions.append({"question": asked, "unanswerable": True})
        pages[f"rag/handbook/{page}"] = "\n\n".join(lines) + "\n"
    return pages | {"rag/questions.jsonl": _numbered(questions)}


_PLAIN = _Example("my_system", _plain_data, "title_weight", "0.0")


_KINDS = {
    "recommender": _Example("my_recommender", _orders, "neighbors", "1"),
    "search": _Example("my_search", _catalogue, "title_weight", "0.0"),
    "rag": _Example("my_rag", _handbook, "min_match", "0.9"),
}


def _pick(random: Random, choices: Sequence[_Choice], skew: float = 1.0) -> _Choice:
    """Draw one choice.

    A `skew` above 1 favours the first. Only `random()` is the same in every Python version.
    """
    return choices[int(len(choices) * random.random() ** skew)]


def _csv(header: str, rows: Iterable[Iterable[object]]) -> str:
    return "".join(f"{line}\n" for line in (header, *(",".join(map(str, row)) for row in rows)))


def _numbered(queries: Iterable[dict[str, object]]) -> str:
    return "".join(json.dumps({"id": f"q{n:02}"} | own) + "\n" for n, own in enumerate(queries, 1))
