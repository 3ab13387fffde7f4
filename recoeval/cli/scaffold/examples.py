"""The examples that `init` offers, each with its files and an edit that makes it worse."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from recoeval.cli.scaffold import samples

WORKFLOW = ".github/workflows/recoeval.yml"
_SCRIPT_INDENT = " " * 10


def _template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.template").read_text(encoding="utf-8")


def _plain_data() -> dict[str, str]:
    names = (f"{name}.csv" for name in ("items", "queries", "judgments", "slices"))
    return {name: _template(name) for name in names}


@dataclass(frozen=True)
class Example:
    """`name` is that of its module and its experiment. Setting `setting` to `harmful` hurts it."""

    name: str
    data: Callable[[], dict[str, str]]
    setting: str
    harmful: str
    is_against_base: bool = False

    def files(self, source: str) -> dict[str, str]:
        """The text of each, by its path. `source` is where pip finds recoeval."""
        test = _template("test_my_system.py").replace(PLAIN.name, self.name)
        return {
            f"{self.name}.py": _template(f"{self.name}.py"),
            f"experiments/{self.name}.yaml": _template(f"{self.name}.yaml"),
            **{f"experiments/data/{name}": text for name, text in self.data().items()},
            f"tests/test_{self.name}.py": test,
            WORKFLOW: self._workflow(source),
        }

    def _workflow(self, source: str) -> str:
        gate, gated_on = "gate_on_changing_data.sh", "its base branch or the accepted baselines"
        if self is PLAIN:
            gate, gated_on = "gate_on_baselines.sh", "the accepted baselines"
        values = {
            "@GATE@": indent(_template(gate), _SCRIPT_INDENT).rstrip(),
            "@GATED_ON@": gated_on,
            "@AGAINST_BASE@": self.name if self.is_against_base else "",
            "@PYTHON@": "{}.{}".format(*sys.version_info),
            "@SOURCE@": source,
        }
        text = _template("recoeval.yml")
        for marker, value in values.items():
            text = text.replace(marker, value)
        return text


PLAIN = Example("my_system", _plain_data, "title_weight", "0.0")
KINDS = {
    "recommender": Example("my_recommender", samples.orders, "neighbors", "1", True),
    "search": Example("my_search", samples.catalogue, "title_weight", "0.0", True),
    # A second run of a language model costs money, so its answers are stored.
    "rag": Example("my_rag", samples.handbook, "min_match", "0.9"),
}
