"""argparse, with its errors as ours."""

import argparse
from pathlib import Path
from typing import NoReturn

from recoeval.core.errors import InputError


class Parser(argparse.ArgumentParser):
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
