"""A job's lists as a TREC run that reads back in the same order."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.temporary import temporary_folder
from recoeval.records.results import IdRows, Results
from recoeval.render.blocks import counted, listed

logger = logging.getLogger(__name__)

_TAG = "recoeval"
_PLAIN = re.compile(r"\w[\w.:/@+=-]*")
_CUTOFF = re.compile(r"[^:]*@(\d+)")


def trec_run(results: Results, folder: Path) -> Iterator[bytes]:
    """All is checked before the first line. Scores count down, since real ones may tie or rise."""
    ids, items = results.questions.ids, results.responses.items
    if results.report.is_dry or not items.flat:
        raise InputError("this run has no lists to export", str(folder), "name one that has")
    _check_depth(results, folder)
    odd = [name for name in {*ids, *items.flat} if not _PLAIN.fullmatch(name)]
    separator = "\t" if any(" " in name for name in odd) else " "
    if odd:
        _check_ids(results, odd, separator, folder)
    if separator == "\t":
        logger.warning(
            "Some ids hold spaces, so tabs separate the columns. "
            "recoeval reads that back; trec_eval does not."
        )
    if empty := int((items.offsets[1:] == items.offsets[:-1]).sum()):
        logger.warning(
            "%s failed or got no item, and so have no line. trec_eval counts those only with -c.",
            counted(empty, "query", "queries"),
        )
    return _lines(ids, items, separator)


def _lines(ids: list[str], items: IdRows, separator: str) -> Iterator[bytes]:
    for row, query in enumerate(ids):
        own = items.row(row)
        yield "".join(
            separator.join([query, "Q0", item, str(rank), str(len(own) - rank + 1), _TAG]) + "\n"
            for rank, item in enumerate(own, 1)
        ).encode()


def _check_depth(results: Results, folder: Path) -> None:
    offsets = results.responses.items.offsets
    kept, longest = int((offsets[1:] - offsets[:-1]).max()), results.provenance.longest_list
    if longest <= kept:
        return
    cut = f"only the first {kept:,} of up to {longest:,} items of each list were stored"
    fix = f"run the job again with output.keep={longest}"
    cutoffs = {name: _CUTOFF.fullmatch(name) for name in results.report.definitions}
    if deeper := [name for name, found in cutoffs.items() if not found or int(found[1]) > kept]:
        raise InputError(
            f"{cut}, so {listed(deeper)} could read back differently", str(folder), fix
        )
    logger.warning("This job's measures look no deeper, but %s. For all, %s.", cut, fix)


def _check_ids(results: Results, odd: list[str], separator: str, folder: Path) -> None:
    """The format has no quoting, so the reader itself says whether such ids survive."""
    unfit = [name for name in odd if not name.isprintable()]
    if unfit or not _reads_back(results.questions.ids, results.responses.items, separator):
        raise InputError(
            f"a TREC run cannot hold ids such as {min(unfit or odd)!r}",
            str(folder),
            f"use the run's {results.where_all_queries_are}, which retriever=file also reads",
        )


def _reads_back(ids: list[str], items: IdRows, separator: str) -> bool:
    from recoeval.formats.runs.ranked import read_run

    with temporary_folder() as scratch:
        path = scratch / "run.trec"
        with path.open("wb") as stream:
            stream.writelines(_lines(ids, items, separator))
        try:
            run = read_run(path, Ids(ids), Ids(), "score", "retriever.order")
        except InputError:
            return False
        back = IdRows.decoded(run.lists, Ids(), run.extra_ids)
    return back.flat == items.flat and bool((back.offsets == items.offsets).all())
