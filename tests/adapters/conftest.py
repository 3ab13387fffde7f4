from textwrap import dedent

import pytest

SAVES_ITS_STATE = """
import atexit, pathlib, pickle
@atexit.register
def _save(path=pathlib.Path("state.pickle").absolute()):
    state = {k: v for k, v in globals().items() if type(v) in (list, dict) and k[0] != "_"}
    path.write_bytes(pickle.dumps(state))
"""

CASE = """
def shop():
    return {
        "corpus": [
            {"id": "a", "title": "Ale", "text": "pale ale", "price": 3, "tags": ["beer", "pale"]},
            {"id": "b", "title": "Bock", "text": "dark lager", "price": 4.5, "tags": ["beer"]},
            {"id": "c", "title": "Cider", "text": "dry cider", "price": None, "tags": []},
            {"id": "7", "title": "Seven", "text": "lemon soda", "price": 1, "tags": ["soft"]},
        ],
        "queries": {f"q{n}": f"drink {n}" for n in range(1, 6)},
        "judgments": {f"q{n}": {"a": 1, "hidden-item": 0} for n in range(1, 6)},
    }
"""


@pytest.fixture
def shop(cli):
    """The command line on five queries, for each of which item `a` is the relevant one."""
    cli.write("shop_case.py", CASE)

    def run(*overrides, process=False, **options):
        case = ["case=python", "case.target=shop_case:shop", "drift=none"]
        return (cli.process if process else cli)(*case, *overrides, **options)

    return run


@pytest.fixture
def plugin(cli, shop):
    """Writes a module, and runs its `target` in the given role."""

    def run(role, source, *overrides, **options):
        cli.write("mine.py", dedent(source) + SAVES_ITS_STATE)
        return shop(f"{role}=python", f"{role}.target=mine:target", *overrides, **options)

    return run
