import itertools
from textwrap import dedent

import pytest

from recoeval.hosting.child import ChildHost
from recoeval.hosting.launch import Launch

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


SHOP = "case=python", "case.target=shop_case:shop", "drift=none"
_packages = itertools.count()


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    """One child for many tests, since starting it takes longer than any of their runs."""
    host = ChildHost(Launch(tmp_path_factory.mktemp("plugins")))
    (host.launch.folder / "shop_case.py").write_text(CASE)
    yield host
    host.close()


@pytest.fixture
def shop(cli):
    """The command line on five queries, for each of which item `a` is the relevant one."""
    cli.write("shop_case.py", CASE)

    def run(*overrides, process=False, **options):
        return (cli.process if process else cli)(*SHOP, *overrides, **options)

    return run


@pytest.fixture
def quick_shop(cli, shared_host, monkeypatch):
    """As `shop`, where the child's start, end and current folder are not the point."""
    monkeypatch.setattr("recoeval.cli.main.hosted", shared_host.current)
    return lambda *overrides, **options: cli(*SHOP, *overrides, **options)


@pytest.fixture
def quick_plugin(quick_shop, shared_host):
    """As `plugin`, in the shared child. Each call's module is in a package of its own."""

    def run(role, source, *overrides, **options):
        package = shared_host.launch.folder / f"package{next(_packages)}"
        package.mkdir()
        (package / "mine.py").write_text(dedent(source).lstrip("\n"))
        target = f"{role}.target={package.name}.mine:target"
        return quick_shop(f"{role}=python", target, *overrides, **options)

    return run


@pytest.fixture
def plugin(cli, shop):
    """Writes a module, and runs its `target` in the given role."""

    def run(role, source, *overrides, **options):
        cli.write("mine.py", dedent(source) + SAVES_ITS_STATE)
        return shop(f"{role}=python", f"{role}.target=mine:target", *overrides, **options)

    return run
