"""Finds and writes baselines, makes one from a job's results, and redacts and opens it.

To open a redacted baseline is to restore its real labels, hashes and row order. That needs the
results of a job which has the same data or key.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import orjson

from recoeval.io.files import safe_name, write_atomic
from recoeval.io.git import content_at
from recoeval.measures.comparison import Side, slice_samples
from recoeval.model.corpus import Corpus
from recoeval.model.job import OUTPUTS, DriftSettings
from recoeval.model.progress import stage
from recoeval.model.records.report import combined_fingerprints
from recoeval.model.records.results import (
    Baseline,
    BaselineHead,
    IdRows,
    Results,
    Vault,
    values_hash,
)
from recoeval.model.secrets import holds_a_secret
from recoeval.stats.differences import Paired
from recoeval.store.baseline_file import BASELINE_FILE, baseline_from, baseline_text, read_baseline
from recoeval.store.redaction import (
    Redactor,
    column_key_to_store,
    column_redactor_of,
    guessable_parts,
    hidden_config,
    key_to_store,
    redactor_of,
    slice_hider,
)

LOCAL = OUTPUTS / "baselines"
_EXPERIMENT = re.compile(rb'"experiment":\s*(null|"(?:[^"\\]|\\.)*")')

# A smaller slice's name could single out a person, and its mean says little.
SMALLEST_NAMED_SLICE = 5
_DIGEST_LENGTH = 8
# In characters.
_ROOM_FOR_ANSWERS, _LONGEST_ANSWER, _SHORTEST_CUT = 500_000, 1000, 40


def baseline_path(folder: Path, name: str) -> Path:
    *parents, last = map(safe_name, name.split("/"))
    return folder.joinpath(*parents, f"{last}.json")


def find_baseline(
    drift: DriftSettings, name: str
) -> tuple[Baseline | None, Literal["accepted", "local"] | None]:
    """Return the accepted or else the local baseline, and which of the two it is."""
    if drift.type != "none" and (path := baseline_path(drift.dir, name)).exists():
        return read_baseline(path), "accepted"
    if drift.type == "local" and (path := baseline_path(LOCAL, name)).exists():
        return read_baseline(path), "local"
    return None, None


def baseline_at(commit: str, path: Path, revision: str) -> Baseline | None:
    """Return a baseline as it stood at a commit, which messages call `revision`."""
    content, place = content_at(commit, path), f"{path} at {revision}"
    return None if content is None else baseline_from(BASELINE_FILE.parse(content, place), place)


@stage("writing the baseline")
def write_baseline(folder: Path, baseline: Baseline, *, replace: bool) -> bool:
    path = baseline_path(folder, baseline.head.name)
    # A baseline that a run makes by itself is not worth a wait for the disk.
    return write_atomic(path, baseline_text(baseline), replace=replace, durable=replace)


def without_job(folder: Path, experiment: str, claimed: Collection[str]) -> list[Path]:
    """Find the baselines of this experiment that none of its jobs is compared with."""
    own_folder = baseline_path(folder, f"{experiment}/_").parent
    return [
        path
        for path, owner in _unclaimed(folder, claimed)
        if (owner[1] == orjson.dumps(experiment) if owner else path.is_relative_to(own_folder))
    ]


def without_experiment(
    folder: Path, experiments: Collection[str], claimed: Collection[str]
) -> list[tuple[Path, str]]:
    """Find the baselines whose experiment is not among these, each with that experiment's name."""
    owned = ((path, orjson.loads(owner[1])) for path, owner in _unclaimed(folder, claimed) if owner)
    return [(path, name) for path, name in owned if name is not None and name not in experiments]


def _unclaimed(
    folder: Path, claimed: Collection[str]
) -> Iterator[tuple[Path, re.Match[bytes] | None]]:
    expected = {baseline_path(folder, name) for name in claimed}
    for path in sorted(set(folder.rglob("*.json")) - expected):
        with path.open("rb") as stream:
            yield path, _EXPERIMENT.search(stream.read(4096))


def baseline_of(results: Results, name: str = "") -> Baseline:
    """Return a job's results as a baseline with real ids, to be compared in memory."""
    report, responses, questions = results.report, results.responses, results.questions
    sizes = {label: len(rows) for label, rows in questions.slices.items()}
    is_unpaired = results.is_of_traces or results.config["drift"].get("queries") == "unpaired"
    head = BaselineHead(
        name=name,
        experiment=results.experiment,
        measures=report.system.measures,
        fingerprints=report.fingerprints,
        fingerprint_parts=report.fingerprint_parts,
        definitions=report.definitions,
        uncertainty=report.system.uncertainty,
        weighted=tuple(sorted(questions.weights)),
        config={key: value for key, value in results.config.items() if key != "drift"},
        environment=results.provenance.environment,
        redaction=None,
        slices={label: size for label, size in sizes.items() if size >= SMALLEST_NAMED_SLICE},
        code=results.provenance.code,
        footprint=results.provenance.footprint,
        query_count=len(questions.ids),
        hides_secrets=holds_a_secret(results.config),
        unnamed_slices=report.case.unnamed_slices,
        data_date=results.provenance.data_date,
        daily_rows=results.provenance.daily_rows,
        references={name: own.measures for name, own in report.references.items()},
        unanswered_by_run=results.provenance.unanswered_by_run,
        slice_samples=slice_samples(Side.of(results), questions) if is_unpaired else None,
    )
    own = responses.values, responses.items, responses.has_text, responses.replicates
    return Baseline(head, questions.ids, *own, questions.digests, texts=responses.texts)


@stage("making the baseline")
def baseline_to_store(
    results: Results, name: str, replaced: BaselineHead | None = None
) -> Baseline:
    """Return the results as a baseline to write: with intervals, and redacted if the job asks."""
    baseline = baseline_of(results, name)
    baseline = replace(baseline, head=replace(baseline.head, intervals=mean_intervals(results)))
    if not results.redact:
        return replace(baseline, texts=_starts_of(baseline.texts))
    redactor, vault = key_to_store(results, replaced)
    head = redacted_head(baseline.head, results, redactor, vault)
    baseline = with_hashed_queries(with_hashed_items(baseline, redactor), redactor)
    if vault is not None:
        # In the order of the ids, the seventh row would be user 7's.
        baseline = baseline.take(np.argsort(baseline.query_ids, kind="stable"))
        head = replace(head, stored_values=values_hash(baseline.values))
    return replace(baseline, head=head, texts=None)


def _starts_of(texts: Sequence[str | None] | None) -> list[str | None] | None:
    """Cut answers to an equal share of their room. Return None if that share would say nothing."""
    if not texts or (most := min(_LONGEST_ANSWER, _ROOM_FOR_ANSWERS // len(texts))) < _SHORTEST_CUT:
        return None
    return [f"{text[:most]}..." if text and len(text) > most else text for text in texts]


def mean_intervals(results: Results) -> dict[str, tuple[float, float]]:
    """The 95% interval of each mean that has one, with clusters where the case has them."""
    questions, intervals = results.questions, {}
    for name, values in results.responses.values.items():
        if (mean := results.report.system.measures[name]) is None:
            continue
        if (estimate := results.report.system.uncertainty.get(name)) and estimate.interval:
            intervals[name] = estimate.interval
            continue
        measured = ~np.isnan(values)
        deviations = (values[measured] - mean).round(12)
        if (weights := questions.weights.get(name)) is not None:
            deviations *= weights[measured] / weights[measured].mean()
        clusters = None if questions.clusters is None else questions.clusters[measured]
        if (bounds := Paired.of(deviations, clusters).interval(0.05)) is not None:
            intervals[name] = round(mean + bounds[0], 6), round(mean + bounds[1], 6)
    return intervals


def redacted_head(
    head: BaselineHead, results: Results, redactor: Redactor, vault: Vault | None = None
) -> BaselineHead:
    hide, config = slice_hider(results, redactor), hidden_config(head.config, redactor)
    if vault is not None:
        inputs = head.fingerprint_parts.inputs
        head = _with_inputs(head, {p: redactor(inputs[p]) for p in guessable_parts(results)})
    samples, vaults = head.slice_samples or {}, {}
    for column in head.unnamed_slices if vault and samples else ():
        if (found := column_key_to_store(column, results, redactor)) is not None:
            own, vaults[column] = found
            samples = {
                own.slice(k) if k.startswith(f"{column}=") else k: v for k, v in samples.items()
            }
    return replace(
        head,
        slice_vaults=vaults,
        config=config,
        redaction=redactor.key_id,
        vault=vault,
        slices=hide(head.slices),
        slice_samples=head.slice_samples and hide(samples),
    )


def _with_inputs(head: BaselineHead, changed: dict[str, str]) -> BaselineHead:
    parts = replace(head.fingerprint_parts, inputs=head.fingerprint_parts.inputs | changed)
    return (
        replace(head, fingerprint_parts=parts, fingerprints=combined_fingerprints(parts))
        if changed
        else head
    )


def with_hashed_queries(baseline: Baseline, redactor: Redactor) -> Baseline:
    digests = baseline.digests
    return replace(
        baseline,
        query_ids=redactor.each(baseline.query_ids),
        digests=digests and [hashed[:_DIGEST_LENGTH] for hashed in redactor.each(digests)],
    )


def with_hashed_items(baseline: Baseline, redactor: Redactor) -> Baseline:
    items = baseline.items
    return replace(baseline, items=IdRows(items.offsets, redactor.each(items.flat)))


def opened_head(head: BaselineHead, results: Results) -> BaselineHead:
    """Return a stored head with the real slice labels and input hashes that these results have."""
    redactor = redactor_of(head, results)
    keys = redactor, *(column_redactor_of(head, column, results) for column in head.slice_vaults)
    labels = {key.slice(own): own for key in keys if key for own in results.questions.slices}
    slices, samples = head.slices, head.slice_samples
    head = replace(
        head,
        slices=slices and {labels.get(key, key): own for key, own in slices.items()},
        slice_samples=samples and {labels.get(key, key): own for key, own in samples.items()},
    )
    if redactor is None:
        return head
    stored, real = head.fingerprint_parts.inputs, results.report.fingerprint_parts.inputs
    return _with_inputs(head, {p: own for p, own in real.items() if redactor(own) == stored.get(p)})


def opened(baseline: Baseline, results: Results) -> Baseline:
    """Return a stored baseline with its head opened and, on the same inputs, its rows in order."""
    head = opened_head(baseline.head, results)
    baseline, redactor = replace(baseline, head=head), redactor_of(head, results)
    is_same_data = head.fingerprints.inputs == results.report.fingerprints.inputs
    if head.vault is None or redactor is None or not is_same_data:
        return baseline
    rows = {query: row for row, query in enumerate(baseline.query_ids)}
    try:
        return baseline.take(np.array([rows[redactor(query)] for query in results.questions.ids]))
    except KeyError:
        raise BASELINE_FILE.damaged("it lacks one of its queries", head.name) from None


def on_rows_of(baseline: Baseline, results: Results) -> Baseline:
    """Return the baseline with a row for each of the results' queries, empty if not shared."""
    after = baseline_of(results)
    if (redactor := redactor_of(baseline.head, results)) is not None:
        after = with_hashed_queries(after, redactor)
    old, new = (zip(side.query_ids, side.digests or (), strict=True) for side in (baseline, after))
    old_rows = {key: row for row, key in enumerate(old)}
    rows = [old_rows.get(key, -1) for key in new]
    values = {name: np.append(own, np.nan)[rows] for name, own in baseline.values.items()}
    items = IdRows.of([baseline.items.row(row) if row >= 0 else [] for row in rows])
    runs = {
        n: np.where(np.less(rows, 0), np.nan, own[:, rows])
        for n, own in baseline.replicates.items()
    }
    texts = baseline.texts and [baseline.texts[row] if row >= 0 else None for row in rows]
    return Baseline(baseline.head, after.query_ids, values, items, replicates=runs, texts=texts)


def with_baseline_titles(results: Results, baseline: Baseline, corpus: Corpus | None) -> Results:
    """Add the titles of the items that only the baseline lists.

    A hashed item gets an entry even if its title is empty, so that `readable_ids` can find its id.
    """
    old, new = opened_head(baseline.head, results).fingerprints, results.report.fingerprints
    redactor = redactor_of(baseline.head, results)
    if old.results == new.results:
        return results
    if corpus is None or (redactor is None and (baseline.head.redaction or corpus.titles is None)):
        return results
    wanted, ids = set(baseline.items.flat), corpus.ids.tolist()
    stored = ids if redactor is None else map(redactor, ids)
    titles = {}
    for code, identifier in enumerate(stored):
        if identifier in wanted:
            titles[ids[code]] = "" if corpus.titles is None else corpus.titles[code]
            if len(titles) == len(wanted):
                break
    return replace(results, titles={**titles, **results.titles})


def readable_ids(baseline: Baseline, results: Results) -> Callable[[str], str] | None:
    """Return a function from a stored id to the real one, or None if another key hashed them."""
    if baseline.head.redaction is None:
        return str
    if (redactor := redactor_of(baseline.head, results)) is None:
        return None
    own = results.responses

    @cache
    def from_lists() -> dict[str, str]:
        rows = (own.items, own.found, own.missed, own.relevant)
        known = set().union(*(ids.flat for ids in rows if ids is not None))
        return {redactor(identifier): identifier for identifier in known}

    titled = {redactor(identifier): identifier for identifier in results.titles}
    return lambda hashed: titled.get(hashed) or from_lists().get(hashed) or f"{hashed} (hashed)"
