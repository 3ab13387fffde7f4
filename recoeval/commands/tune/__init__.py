"""Search for the best settings on validation data, then score the winner once on test data.

  recoeval tune case=shop retriever=ease retriever.l2=10,100,1000
  recoeval tune case=shop retriever=ease 'retriever.l2=tag(log,interval(1,1e4))'

Lists of values form a grid. Intervals are searched by Optuna's TPE, which needs the `tune` extra.

  tune.trials=N    how many trials: by default 30, or the whole grid
  tune.measure=M   what to optimise: by default the primary or first measure
  tune.seed=N      the search's seed: by default the job's
  tune.batch=N     how many trials TPE proposes at once: by default 4
  tune.save=NAME   also write the winner to experiments/NAME.yaml;
                   tune.overwrite=true may replace that file

No baseline is read or written. To continue a search, add output.dir=RUN output.resume=true.
"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from recoeval.commands.arguments import Parser, refuse_hydra_flags
from recoeval.commands.run import starting
from recoeval.model.errors import Exit


def run(arguments: Sequence[str]) -> Exit:
    refuse_hydra_flags(arguments)
    parser = Parser("tune", __doc__)
    parser.add_argument(
        "overrides", nargs="*", help="key=value arguments; a key with several values is searched"
    )
    parser.add_argument("--multirun", "-m", action="store_true", help="accepted, but not needed")
    parser.add_argument("--format", choices=["table", "json"])
    parser.add_config_dirs()
    options = parser.parse_intermixed_args(arguments)
    with starting(options.overrides, options.config_dir):
        from recoeval.commands.console import chosen_format, print_page
        from recoeval.commands.tune.tuning import tune
        from recoeval.report.blocks import Paragraph, printable
        from recoeval.report.page import caveat_adder, in_text
        from recoeval.report.tuning import tuning_page
    with redirect_stdout(sys.stderr):
        tuning, folder, command, output = tune(options.overrides, options.config_dir)
    form, place = chosen_format(options.format or output.format), f"Files: {folder}"
    page = tuning_page(tuning, command)
    print_page([*page.opening, *in_text(page.blocks), Paragraph(place)], tuning.to_json(), form)
    if form == "json":
        best = [f"Best: {' '.join(tuning.best.overrides)}"] if tuning.best else []
        reasons = (note.text for note in tuning.reasons)
        notes = (f"warning: {note.text}" for note in tuning.notes)
        again = [f"To run the winner: {command}"] if command else []
        for line in [page.headline, *best, *reasons, *notes, *again, place]:
            print(printable(caveat_adder(page.definitions)(line), 2000), file=sys.stderr)
    return tuning.exit_code
