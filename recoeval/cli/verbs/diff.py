"""Compare the results of two runs, or the configs of two git revisions.

recoeval diff A B [--gate]           two run folders; add drift.* or require.* to set limits
recoeval diff REV [REV] [overrides]  resolved configs of two git revisions, or of the work tree
                                     and its merge base with one; nothing is run
"""

from collections.abc import Sequence
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.cli.output import chosen_format, print_page
from recoeval.cli.revision_diff import diff_revisions
from recoeval.cli.run_diff import RunDiff
from recoeval.core.errors import Exit, InputError
from recoeval.render.diffs import config_diff_page


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("diff", __doc__)
    parser.add_argument("words", nargs="+", metavar="A B | REV", help="what to compare")
    parser.add_argument("--gate", action="store_true", help="for two runs: exit as the gate would")
    options = parser.parse_with_format(arguments)
    form = chosen_format(options.format)
    # A job's folder may have `=` in its name.
    overrides = [w for w in options.words if ("=" in w or w[:1] == "~") and not Path(w).is_dir()]
    sides = [word for word in options.words if word not in overrides]
    if not 1 <= len(sides) <= 2:
        parser.error("name two run folders, or one or two git revisions")
    is_about_the_gate = all(
        word.lstrip("+").startswith(("drift.", "require.")) for word in overrides
    )
    if len(sides) == 2 and is_about_the_gate and all(Path(side).is_dir() for side in sides):
        shown = RunDiff(overrides, options.gate, form == "markdown").between(*map(Path, sides))
        print_page(shown.blocks, shown.printed, form)
        return shown.exit_code
    if options.gate:
        parser.error("--gate needs two run folders; to gate against a revision, set drift.against")
    diff = diff_revisions(sides, overrides)
    print_page(config_diff_page(diff), diff.to_json(), form)
    for experiment in diff.experiments:
        if "after" in experiment.errors:
            raise InputError(f"{experiment.name}: {experiment.errors['after']}")
    return Exit.DONE
