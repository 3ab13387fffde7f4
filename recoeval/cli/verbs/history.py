"""Show how the measures moved over the baselines committed to git, or over run folders.

recoeval history [NAME] [drift.dir=DIR]          the baselines below this folder
recoeval history [NAME] --runs [output.dir=DIR]  the runs in outputs/

NAME is a baseline's name, one part of it such as the case, or a pattern with *.
"""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.core.canonical import pretty_json
from recoeval.core.errors import Exit
from recoeval.core.own_files import any_of, json_with, replace_own, starts_with
from recoeval.records.history import History
from recoeval.render.history import history_csv, history_page
from recoeval.studies.history import read_history

logger = logging.getLogger(__name__)

_BY_SUFFIX = {".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}
_is_history = any_of(
    starts_with(rb"(?s)<!doctype html>.{,1000}style-src .sha256-.{,1000}<title>History"),
    starts_with(rb"name,commit,time,source,path,subject,status,verdict,"),
    json_with("format", "note_codes", "rows"),
)


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("history", __doc__)
    parser.add_argument(
        "words", nargs="*", metavar="NAME", help="the baselines to show (default: all)"
    )
    parser.add_argument("--runs", action="store_true", help="read run folders in place of git")
    parser.add_argument("--format", choices=["table", "json", "csv", "html"])
    parser.add_argument(
        "--to", type=Path, metavar="FILE", help=f"write a file that ends in {', '.join(_BY_SUFFIX)}"
    )
    options = parser.parse_intermixed_args(
        [word.replace("output.format=", "--format=", 1) for word in arguments]
    )
    key, other = ("output.dir=", "drift.dir=") if options.runs else ("drift.dir=", "output.dir=")
    folders = [Path(word.removeprefix(key)) for word in options.words if word.startswith(key)]
    names = [word for word in options.words if not word.startswith(key)]
    if any(word.startswith(other) for word in names):
        parser.error(
            "use drift.dir=DIR for a folder of baselines, or --runs output.dir=DIR for runs"
        )
    if len(names) > 1 or len(folders) > 1:
        parser.error("give at most one name and one folder")
    written = options.to and _BY_SUFFIX.get(options.to.suffix.lower(), options.format)
    if options.to is not None and written in (None, "table"):
        parser.error(f"end the file's name in one of {', '.join(_BY_SUFFIX)}")
    history = read_history(
        names[0] if names else None, runs=options.runs, folder=folders[0] if folders else None
    )
    form = options.format or ("table" if sys.stdout.isatty() else "json")
    if options.to is not None:
        replace_own(options.to, _content(history, written), _is_history, "--to")
        logger.info("Wrote %s.", options.to)
        # A format that is not the file's is asked of standard output.
        form = options.format if options.format != written else None
    for note in history.notes if form != "table" else ():
        logger.warning("%s", note.text)
    if form == "table":
        # It imports a job's whole page, which takes longer than reading most histories.
        from recoeval.cli.output import print_page

        print_page(history_page(history), {}, form)
    elif form is not None:
        with suppress(BrokenPipeError):
            sys.stdout.write(_content(history, form).decode().replace("\r\n", "\n"))
            sys.stdout.flush()
    return Exit.DONE


def _content(history: History, form: str) -> bytes:
    if form == "html":
        from recoeval.render.web.trend import trend_page

        return trend_page(history)
    if form == "json":
        return pretty_json(history.to_json())
    return history_csv(history).encode()
