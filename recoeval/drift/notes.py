"""What differs around a comparison: the gate's limits, the settings, the code and the machine."""

from collections.abc import Iterator, Mapping

from recoeval.core.job import DriftSettings
from recoeval.core.secrets import holds_a_secret
from recoeval.drift.redaction import redactor_of
from recoeval.records.baseline import BaselineHead
from recoeval.records.results import Results
from recoeval.records.verdict import CAUSE_UNTESTED, QUESTIONS_DIFFER, Finding, Note

LIMITS = (
    *("tolerance", "tolerances", "min_effect", "alpha", "measures"),
    *("primary", "max_unanswered", "max_drop"),
)
_NAMED_FILES = 10
_SEED_KEYS = ("seed", "random_state", "random_seed")


def differing_parts(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def limit_notes(drift: DriftSettings) -> list[Note]:
    """Loosened limits can turn any gate green, so they are said wherever the verdict is."""
    defaults, own = (limits.model_dump(mode="json") for limits in (DriftSettings(), drift))
    changed = [f"drift.{key}={own[key]}" for key in LIMITS if own.get(key) != defaults.get(key)]
    text = f"The gate's limits are not the defaults: {', '.join(changed)}."
    return [Note("own-limits", text)] if changed else []


def has_untested_seeds(results: Results) -> bool:
    """The system is known to draw random numbers, and was trained under one seed alone."""
    repeats = results.report.system.repeats
    if repeats is not None and repeats.seeds and repeats.distinct_responses > 1:
        return False
    params = (results.config[group].get("params") or {} for group in ("retriever", "strategy"))
    takes_a_seed = any(key in own for own in params for key in _SEED_KEYS)
    return results.provenance.draws_random_numbers or takes_a_seed


def context_notes(head: BaselineHead, results: Results, finding: Finding) -> Iterator[Note]:
    yield from _what_differs(head, results, finding)
    if finding.status == "regressed" and has_untested_seeds(results):
        yield Note(
            "seeds-untested",
            "The system draws random numbers and ran under one seed, so training noise was not "
            "tested. With drift.seeds=5 it is.",
        )
    then, now = head.environment, results.provenance.environment
    shared = sorted(then.keys() & now.keys())
    if moved := [f"{key} {then[key]} -> {now[key]}" for key in shared if then[key] != now[key]]:
        text = f"The environment differs from the baseline's: {', '.join(moved)}."
        yield Note("environment-differs", text)
    if head.lists_cut_at is not None and finding.status != "unchanged":
        text = f"Churn counts the first {head.lists_cut_at} items, as the baseline keeps no more."
        yield Note("lists-cut", text)
    if head.redaction and not redactor_of(head, results) and not finding.texts(QUESTIONS_DIFFER):
        text = "List churn is unknown: the baseline's ids were hashed with another key."
        yield Note("other-redaction-key", text)


def changed_code(head: BaselineHead, results: Results) -> tuple[str, ...]:
    """The user's own modules that differ. One that a side did not load counts only beside those.

    In a sweep, the record of a job also has the modules of the jobs before it.
    """
    old, new = head.code or {}, results.provenance.code
    differing = differing_parts(old, new)
    return tuple(differing) if any(path in old and path in new for path in differing) else ()


def _what_differs(head: BaselineHead, results: Results, finding: Finding) -> Iterator[Note]:
    old, new = head.fingerprint_parts, results.report.fingerprint_parts
    differing, files = differing_parts(old.system, new.system), finding.changed_files
    if not head.hides_secrets:
        # Older releases hashed the keys too, so there only the config can tell a change.
        changed = {change.key.partition(".")[0] for change in finding.config_diff}
        differing = [g for g in differing if g in changed or not holds_a_secret(head.config.get(g))]
    if differing:
        text = f"Changed in settings, files or declared version: {', '.join(differing)}."
        yield Note("system-differs", text)
    if files:
        more = f" and {len(files) - _NAMED_FILES} more" * (len(files) > _NAMED_FILES)
        yield Note("files-differ", f"Changed files: {', '.join(files[:_NAMED_FILES])}{more}.")
    seeds = head.config.get("seed"), results.config["seed"]
    if seeds[0] != seeds[1]:
        yield Note("seed-differs", f"The seed is {seeds[1]}, and the baseline's was {seeds[0]}.")
    has_moved = old.inputs == new.inputs and old.results["responses"] != new.results["responses"]
    if has_moved and not (differing or files or seeds[0] != seeds[1]):
        text = "The system's settings are the baseline's, so code or a service changed."
        if head.code:
            text += (
                " The modules of yours that it loaded are the same, but what they read may not be."
            )
        yield Note("responses-differ", text)
    elif finding.texts(QUESTIONS_DIFFER):
        return
    elif finding.status == "regressed" and (finding.config_diff or files):
        unknown = ", and this baseline does not record your code" * (head.code is None)
        text = f"A difference is not yet a cause{unknown}; `recoeval blame` tests each change."
        yield Note(CAUSE_UNTESTED, text)
