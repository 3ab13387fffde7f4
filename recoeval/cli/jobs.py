"""From overrides to a finished invocation: where config and runner meet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation, expand
from recoeval.config.validation import validate
from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError, raise_all
from recoeval.core.files import write_atomic
from recoeval.core.job import OutputSettings
from recoeval.core.settings import as_plain
from recoeval.evaluation.results import Json
from recoeval.formats.text.secrets import scrub_data
from recoeval.render.document import document
from recoeval.render.summary import Summary
from recoeval.runner.invocation import run_invocation
from recoeval.runner.plan import Proposal

_ABOUT_THE_INVOCATION = tuple(f"output.{key}" for key in OutputSettings.operational)


def propose(invocation: Invocation, *, call_resolvers: bool = True) -> list[Proposal]:
    """Validates every job, and reports all of their errors together."""
    uses = Counter(str(override) for recipe in invocation.recipes for override in recipe.overrides)
    proposals, errors = [], []
    for recipe in invocation.recipes:
        own = [o for o in recipe.overrides if o.key not in _ABOUT_THE_INVOCATION]
        varied = {o.key: as_plain(o.value) for o in own if uses[str(o)] < len(invocation.recipes)}
        try:
            job = validate(recipe, call_resolvers=call_resolvers)
            # Validating has learnt any secret that was typed into a URL or a header.
            proposals.append(Proposal(job, scrub_data(list(map(str, own))), scrub_data(varied)))
        except InputError as error:
            errors.append(error)
    raise_all(errors)
    return proposals


def run_jobs(
    overrides: Sequence[str], *, multirun: bool = False, config_dirs: Sequence[Path] = ()
) -> tuple[Summary, Json, OutputSettings]:
    library = Library(Path.cwd(), config_dirs)
    invocation = expand(overrides, library, multirun=multirun)
    proposals = propose(invocation)
    launch = None
    if invocation.is_sweep and invocation.launcher != "basic":
        from recoeval.cli.workers import launch_with

        launch = launch_with(invocation, library)
    summary = run_invocation(
        proposals,
        is_sweep=invocation.is_sweep,
        whole_experiments=invocation.whole_experiments,
        launch=launch,
    )
    output = proposals[0].job.output
    printed = document(summary, with_provenance=output.provenance)
    if output.file is not None:
        write_atomic(output.file, pretty_json(printed))
    return summary, printed, output
