"""Parses a command's arguments. It imports nothing heavy, so `--help` is quick."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from recoeval.model.errors import InputError

_HYDRA_FLAGS = {
    ("--config-name", "-cn"): "save the config as experiments/NAME.yaml, and run experiment=NAME",
    ("--config-path", "-cp"): "use --config-dir DIR; ./conf and ./experiments need no flag",
    ("--info", "-i"): "`--cfg job` prints a job's config, and `recoeval list` shows the options",
    ("--package", "-p"): "`--cfg job` prints the whole config",
    ("--hydra-help",): "see `recoeval --help`",
    ("--run", "-r"): "leave it out: without -m, one job is run",
    ("--shell-completion", "-sc"): "`recoeval list` shows the options",
    ("--experimental-rerun",): "copy the run's config.yaml to experiments/NAME.yaml, and run it",
}


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are raised as `InputError`."""

    def __init__(self, verb: str, description: str | None, usage: str | None = None) -> None:
        super().__init__(
            prog=f"recoeval {verb}".strip(),
            usage=usage,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(message, "the command line", f"see `{self.prog} --help`")

    def parse_with_format(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Adds `--format`, which may also be spelt `output.format=` as it is for a job."""
        self.add_argument("--format", choices=["table", "markdown", "json"])
        return self.parse_intermixed_args(
            [re.sub(r"^output\.format=", "--format=", word) for word in arguments]
        )

    def add_config_dirs(self) -> None:
        self.add_argument(
            "--config-dir",
            "-cd",
            action="append",
            default=[],
            type=Path,
            metavar="DIR",
            help="another folder of config groups, searched first",
        )


def refuse_hydra_flags(arguments: Sequence[str]) -> None:
    """Refuse Hydra's own flags. Call it before argparse, which would read `-cn` as `-c n`."""
    for flag in (argument.partition("=")[0] for argument in arguments):
        for spellings, fix in _HYDRA_FLAGS.items():
            if flag in spellings:
                raise InputError(f"recoeval does not take Hydra's {flag}", "the command line", fix)
