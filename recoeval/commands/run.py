"""Run jobs from YAML configs, write fingerprinted reports, and compare them with baselines.

  recoeval case=dense seed=7              one job (also the default)
  recoeval -m case=dense,sparse seed=1,2  a sweep: lists, range(), glob()
  recoeval experiment=NAME drift=gate     experiments/NAME.yaml, as a gate

  recoeval accept [RUN]                   make a finished run the baseline
  recoeval tune [overrides]               search for the best settings, and test the winner
  recoeval blame [overrides]              find the change that caused a regression
  recoeval diff A B                       compare the results of two runs
  recoeval diff REV [REV] [overrides]     compare configs with a git revision
  recoeval history [NAME]                 show how the measures moved over time
  recoeval list                           list the options, and which fit together
  recoeval init                           add an example and a CI workflow to a repository
  recoeval extras [REV]                   print the optional libraries that experiments need
  recoeval questions DOCS                 draft test questions about documents
  recoeval review RUN                     compare results blind, in a browser
  recoeval export RUN                     write a run as CSV, LaTeX, TREC, labels or MLflow
  recoeval calibrate HUMAN JUDGED         measure how well a judge agrees with people

Config groups: case, retriever, strategy, provider, judge, drift, experiment.
Exit codes: 0 done; 1 a rule, a check or the gate failed; 2 bad input; 3 incomplete.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from recoeval.commands.arguments import Parser, refuse_hydra_flags
from recoeval.commands.interrupts import interrupts
from recoeval.model.errors import Exit, InputError
from recoeval.model.progress import stage
from recoeval.model.version import __version__


def run(arguments: Sequence[str]) -> Exit:
    try:
        options = _parse(arguments)
    except InputError:
        from recoeval.pipeline.publish import failures_published

        with failures_published(arguments):
            raise
    return _print_configs(options) if options.cfg else _run(options)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    refuse_hydra_flags(arguments)
    parser = Parser("", __doc__, "recoeval [-m] [key=value ...] | recoeval VERB ...")
    parser.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"recoeval {__version__}")
    parser.add_argument("--multirun", "-m", action="store_true", help="run a sweep")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print the config and run nothing")
    # The printed config is always resolved; Hydra's users type this by habit.
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    parser.add_config_dirs()
    return parser.parse_intermixed_args(arguments)


def _print_configs(options: argparse.Namespace) -> Exit:
    from recoeval.config.jobs import jobs_of, shown_config
    from recoeval.config.library import Library
    from recoeval.config.sweeps import expand
    from recoeval.store.job_folder import config_text

    library = Library(Path.cwd(), options.config_dir)
    jobs = jobs_of(expand(options.overrides, library, multirun=options.multirun))
    sys.stdout.write("---\n".join(config_text(shown_config(job)) for job in jobs))
    return Exit.DONE


def _run(options: argparse.Namespace) -> Exit:
    with starting(options.overrides, options.config_dir):
        from recoeval.commands.console import print_summary
        from recoeval.pipeline.main import run_jobs

    with redirect_stdout(sys.stderr):
        summary, page, printed, output = run_jobs(
            options.overrides, multirun=options.multirun, config_dirs=options.config_dir
        )
    print_summary(summary, page, printed, output.format)
    return summary.exit_code


@contextmanager
def starting(arguments: Sequence[str], config_dirs: Sequence[Path] = ()) -> Iterator[None]:
    """Defer Ctrl-C during a run's imports, which are needed to void an earlier verdict."""
    try:
        with interrupts.deferred(), stage("starting"):
            yield
    except KeyboardInterrupt:
        from recoeval.pipeline.publish import failures_published

        with failures_published(arguments, config_dirs):
            raise
