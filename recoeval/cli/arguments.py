"""argparse, with its errors as ours."""

import argparse
import re
from collections.abc import Sequence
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
