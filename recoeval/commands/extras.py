"""Print the requirements of the extras that your experiments need, for `pip install -r`.

It reads the configs alone, and runs nothing that they name.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from recoeval.cases.text.options import QaCaseSettings
from recoeval.commands.arguments import Parser
from recoeval.commands.config_diff import copy_configs
from recoeval.config.hydra_plugins import LAUNCHER_EXTRAS
from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.io import git
from recoeval.io.documents import RICH_SUFFIXES
from recoeval.io.files import temporary_folder
from recoeval.model.errors import Exit, InputError
from recoeval.model.job import Job
from recoeval.model.places import is_postgres

logger = logging.getLogger(__name__)
_TABLES = ("path", "test", "items", "users")


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("extras", __doc__)
    parser.add_argument(
        "revision",
        nargs="?",
        metavar="REV",
        help="also cover the experiments at the merge base with this git revision, whose "
        "systems drift.against runs",
    )
    revision = parser.parse_args(arguments).revision
    extras = set(_of_experiments(Path.cwd()))
    if revision:
        with temporary_folder() as scratch:
            copy_configs(git.merge_base(revision, "recoeval extras"), scratch)
            extras.update(_of_experiments(scratch))
    # The libraries are named, and not `recoeval[extra]`, which pip might look for in an index.
    for line in metadata.requires("recoeval") or ():
        found = re.fullmatch(r"""(.+); *extra == ["'](.+)["']""", line)
        if found and found[2] in extras:
            print(f"{found[1]}  # {found[2]}")
    return Exit.DONE


def _of_experiments(root: Path) -> Iterator[str]:
    library = Library(root)
    for name in library.options("experiment", bundled=False):
        try:
            invocation = expand([f"experiment={name}"], library, multirun=True)
            jobs = jobs_of(invocation, call_resolvers=False)
        except InputError as error:
            # Running it reports the fault, and the other experiments can still be checked.
            logger.warning("The experiment %s is left out: %s", name, error.one_line())
            continue
        if invocation.launcher in LAUNCHER_EXTRAS:
            yield LAUNCHER_EXTRAS[invocation.launcher]
        for job in jobs:
            yield from _of_job(job)


def _of_job(job: Job) -> list[str]:
    systems = job.system, *job.references.values()
    is_local, is_speech = job.provider.type == "local", job.case.type == "speech"
    transcribes = any(system.strategy.type in ("transcribe", "python") for system in systems)
    corpus = job.case.corpus if isinstance(job.case, QaCaseSettings) else None
    # A secret is not read here, so a variable with a table or a query is taken for a server's URL.
    case = dict(job.case)
    places = [str(case[key]) for key in _TABLES if case.get(key)]
    has_table = case.get("sql") or any("}#" in place for place in places)
    is_unknown = has_table and any(re.match(r"\$\{.*\}(#|$)", place) for place in places)
    needed = {
        "als": any(system.retriever.type == "als" for system in systems),
        # A folder may be fetched later, so what it holds now does not count.
        "documents": corpus and (not corpus.is_file() or corpus.suffix.lower() in RICH_SUFFIXES),
        "duckdb": any(map(_is_duckdb, places)),
        "local": (is_local and not is_speech) or job.judge.local_model(),
        "postgres": is_unknown or any(map(is_postgres, places)),
        "ragas": job.judge.type == "ragas",
        "speech": is_local and is_speech and transcribes,
    }
    return [extra for extra, is_needed in needed.items() if is_needed]


def _is_duckdb(place: str) -> bool:
    """Whether a place is a DuckDB file, by its content or, as it may be fetched later, its name."""
    from recoeval.io.tables.databases import DuckDB
    from recoeval.io.tables.opening import database_in

    return bool(re.search(r"\.(duckdb|ddb)(#|$)", place)) or database_in(place) is DuckDB
