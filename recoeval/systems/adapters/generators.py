"""Tells whether the user's code has drawn from a library's global random generator."""

import random
import sys
from contextlib import suppress
from typing import Any

import numpy as np


class GlobalGenerators:
    """Their states at one moment. Reading a state does not move it."""

    def __init__(self) -> None:
        self._before = _states()

    def have_moved(self) -> bool:
        before, now = self._before, _states()
        if "torch" in now and "torch" not in before:
            with suppress(Exception):
                torch = sys.modules["torch"]
                unused = torch.Generator().manual_seed(torch.initial_seed())
                before = before | {"torch": unused.get_state().tolist()}
        return any(now.get(name) != state for name, state in before.items())


def _states() -> dict[str, Any]:
    states = {"random": random.getstate(), "numpy": _plain(np.random.get_state(legacy=False))}
    if (torch := sys.modules.get("torch")) is not None:
        # The module may be half imported, or a stand-in of a test.
        with suppress(Exception):
            states["torch"] = torch.get_rng_state().tolist()
    return states


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(part) for name, part in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
