"""Checks that today's run really ran today's code, and not an installed copy or a cached model."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recoeval.io import git
from recoeval.model.errors import RecoevalError
from recoeval.model.progress import stage
from recoeval.model.records.results import OUTSIDE, REWRITTEN, Baseline, Footprint, Results
from recoeval.model.records.verdict import Check
from recoeval.pipeline.against.checkout import NoComparisonError
from recoeval.pipeline.against.old_config import old_config, old_job
from recoeval.pipeline.against.own_system import Tracking, is_own_system
from recoeval.pipeline.against.running import ready_copy, run_from
from recoeval.pipeline.footprint import has_own_code, hash_of
from recoeval.pipeline.gate.comparing import compare
from recoeval.pipeline.workspace import NewSide
from recoeval.report.blocks import listed
from recoeval.store.baselines import baseline_of

_CACHE = "warm-cache"
_MOST_TRIED_ALONE = 4


def check_new_side(
    side: NewSide, results: Results, stored: Baseline | None, base: str | None
) -> tuple[Results, list[Check]]:
    """Call it before any old side runs. `stored` is the accepted system, and `base` a commit.

    The returned results differ only in their footprint, where a cache now counts as built.
    """
    now = results.provenance.footprint
    if now is None or not has_own_code(side.job) or not results.report.is_measured:
        return results, []
    modules = [name for name in now.files if name.endswith(".py") and OUTSIDE not in name]
    if stale := [n for n in modules if now.files[n] not in (hash_of(Path(n)), REWRITTEN)]:
        text = (
            f"The installed copy of {listed(stale)} is not the work tree's, so your change was not "
            "run. Install it again, or with `pip install -e`."
        )
        return results, [Check.not_made("installed-code", text)]
    others = [name for name in now.files if not name.endswith(".py") and name not in now.built]
    if not others or not git.is_in_repository() or not (commit := base or git.resolved("HEAD")):
        return results, []
    tracking = Tracking(commit)
    read = [name for name in others if not tracking.is_tracked(name)]
    # Any tracked file may be one that `drift.setup` builds from.
    may_build_anew = side.job.drift.setup and tracking.changed
    if not read or not (may_build_anew or _has_changed(results, now, stored, tracking)):
        return results, []
    try:
        caches, checks = _tried_without(side, results, read, tracking, stored)
    except NoComparisonError as error:
        text = f"The system could not be tried without {listed(read)}. {error.note.text}"
        return results, [Check.not_made(_CACHE, text)]
    then = (stored and stored.head.footprint) or Footprint()
    if elsewhere := [n for n in read if OUTSIDE in n and n in then.built and n not in caches]:
        text = (
            f"The system changed, and answered from its cache {listed(elsewhere)}. Keep that at a "
            "relative path, where the gate can try without it."
        )
        return results, [Check.not_made(_CACHE, text)]
    footprint = replace(now, built=tuple(sorted({*now.built, *caches})))
    return replace(results, provenance=replace(results.provenance, footprint=footprint)), checks


def _has_changed(results: Results, now: Footprint, stored: Baseline | None, base: Tracking) -> bool:
    """Whether a setting or a tracked file of the system differs from either side's."""
    own = {name: hashed for name, hashed in (now.files | now.data).items() if base.is_tracked(name)}
    if any(map(base.has_changed, own)) or any(p.suffix in (".yaml", ".yml") for p in base.changed):
        return True
    if stored is None:
        return False
    then = stored.head.footprint
    if then is None or stored.head.fingerprints.system != results.report.fingerprints.system:
        return True
    versions = (
        then.packages.get(name, version) != version for name, version in now.packages.items()
    )
    return any(versions) or not own.items() <= (then.files | then.data).items()


@stage("running without the untracked files")
def _tried_without(
    side: NewSide, warm: Results, names: list[str], tracking: Tracking, stored: Baseline | None
) -> tuple[list[str], list[Check]]:
    """The files that the system can rebuild, and the check that it is no worse when it does."""
    tried: set[frozenset[str]] = set()
    caches: list[str] = []
    checks: list[Check] = []
    outside = [name for name in names if name.startswith(OUTSIDE)]
    queue = [*_groups([name for name in names if name not in outside]), outside]
    while queue:
        group = frozenset(queue.pop(0))
        if group in tried or group <= set(caches):
            continue
        tried.add(group)
        cold, rebuilt = _cold_run(side, group, tracking)
        if cold is None and side.workspace.is_budget_spent:
            text = f"The budget ran out while the system was tried without {listed(sorted(group))}."
            return caches, [Check.not_made(_CACHE, f"{text} Raise it.")]
        if rebuilt and rebuilt != group:
            queue.insert(0, rebuilt)
        elif rebuilt:
            check = _cache_check(side, warm, cold, listed(sorted(group)))
            if check.state != "held" and (
                stored is None or is_own_system(stored, side, tracking.commit, is_sure=False)
            ):
                # A system may start an empty index in place of one that it cannot rebuild.
                before, remade = _cold_run(side, group, tracking, is_of_base=True)
                if remade == group and _outcome(before) == _outcome(cold):
                    continue
            caches += group
            checks.append(check)
    return caches, checks


def _outcome(results: Results | None) -> str | None:
    return None if results is None else results.report.fingerprints.results


def _groups(names: list[str]) -> Iterator[Collection[str]]:
    """All at once, and then apart, since weights that cannot be rebuilt may stop the system."""
    if names:
        yield names
    if len(names) <= _MOST_TRIED_ALONE:
        yield from ([name] for name in names)
        return
    for kind in dict.fromkeys((Path(name).parent, Path(name).suffix) for name in names):
        yield [name for name in names if (Path(name).parent, Path(name).suffix) == kind]


def _cold_run(
    side: NewSide, names: Collection[str], tracking: Tracking, *, is_of_base: bool = False
) -> tuple[Results | None, frozenset[str]]:
    """Run today's system, or the base's, in a copy without these files.

    Return its results, or None if it fails, and those of the files that it made anew.
    """
    outside, results = {name for name in names if name.startswith(OUTSIDE)}, None
    hidden = {name: tracking.path(name) for name in names if name not in outside}
    drift = side.job.drift if is_of_base else side.job.drift.model_copy(update={"python": None})
    side, commit = replace(side, job=replace(side.job, drift=drift)), tracking.commit
    with ready_copy(side, commit, () if is_of_base else tracking.changed, hidden.values()) as copy:
        job = side.job
        if is_of_base:
            job = old_job(side, old_config(side, copy, commit[:12]).job_config, commit[:12])
        with suppress(RecoevalError):
            results = run_from(copy, job, side, drift.python, own_caches=bool(outside)).results
        made = {name: copy.in_copy(path) for name, path in hidden.items()}
        rebuilt = frozenset(
            name for name, own in made.items() if own.exists() and own.stat().st_size
        )
    if used := results and results.provenance.footprint:
        rebuilt |= {own for own in outside if own in used.built or used.files.get(own) == REWRITTEN}
    return results if results and results.report.is_measured else None, rebuilt


def _cache_check(side: NewSide, warm: Results, cold: Results | None, names: str) -> Check:
    about = f"Without the untracked {names}, which it rebuilds, the system"
    fix = "Delete that, so that your change reaches it, and run the gate again."
    if cold is None:
        return Check.not_made(_CACHE, f"{about} fails. {fix}")
    found = compare(baseline_of(warm), cold, side.job.drift)
    if found.passes:
        return Check.held(_CACHE, f"{about} is no worse.")
    why = found.reasons[0].text if found.reasons else ""
    return Check.failed(_CACHE, f"{about} is worse. {why} {fix}", found.status)
