"""Contract checks to run on your own system, from pytest or any other test runner.

    def test_contract():
        check_retriever("my_module:retrieve", "case=qrels", "case.path=qrels.txt")

They say whether a system is fit to be measured and gated. They say nothing of its quality.
"""

import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from recoeval.core.secrets import hide
from recoeval.core.temporary import temporary_folder
from recoeval.testing.checks import problems_of
from recoeval.testing.trial import Trial, jobs_of

__all__ = ["check_retriever", "check_strategy", "check_system"]

# Gives an import path to what has none, such as a function defined inside a test.
_given = SimpleNamespace()
_numbers = itertools.count()


def check_retriever(plugin: Any, *overrides: str) -> None:
    """`check_system` for a function, a class, an object or an import path, as the retriever."""
    __tracebackhide__ = True
    _check_plugin("retriever", plugin, ["strategy=as_is", *overrides])


def check_strategy(plugin: Any, *overrides: str) -> None:
    """`check_system` for a function, a class, an object or an import path, as the strategy."""
    __tracebackhide__ = True
    _check_plugin("strategy", plugin, overrides)


def check_system(*overrides: str) -> None:
    """Raises AssertionError with all that the job's system breaks. Nothing is written.

    `overrides` are those of the command line. Unless they set `case.max_queries`, the first 100
    queries are asked, up to five times each.
    """
    __tracebackhide__ = True
    problems: list[str] = []
    is_portable = not any(f"{__name__}:" in text for text in overrides)
    with temporary_folder() as scratch:
        for number in range(len(jobs_of(overrides))):
            problems += problems_of(Trial(overrides, number, scratch), is_portable)
    if problems:
        listed = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
        raise AssertionError(hide(f"the system breaks its contract:{listed}"))


def _check_plugin(role: str, plugin: Any, overrides: Sequence[str]) -> None:
    __tracebackhide__ = True
    name = f"plugin{next(_numbers)}"
    setattr(_given, name, plugin)
    target = plugin if isinstance(plugin, str) else f"{__name__}:_given.{name}"
    keys = {role: "python", f"{role}.target": target}
    # The command line takes a key once.
    chosen = {text.partition("=")[0].lstrip("+"): text for text in overrides}
    try:
        check_system(*(chosen | {key: f"{key}={value}" for key, value in keys.items()}).values())
    finally:
        delattr(_given, name)
