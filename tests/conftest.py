import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from recoeval.model.secrets import forget_secrets
from tests.browser import browser, page  # noqa: F401
from tests.postgres import postgres, postgres_cluster  # noqa: F401
from tests.support import ROOT, Command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Tests run side by side, so idle BLAS threads in the processes that they start only take time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The gate reads these, so each test sets them itself. Only a missing browser still asks about CI.
if os.environ.get("CI"):
    os.environ["RECOEVAL_TEST_CI"] = "true"
for _name in [name for name in os.environ if re.match(r"CI$|CI_|GITHUB_|GITLAB_", name)]:
    del os.environ[_name]

_CHOSEN_DATA = os.environ.get("RECOEVAL_TEST_DATA")
_DATA = Path(_CHOSEN_DATA or ROOT.parent / "shared" / "data").resolve()


def pytest_collection_finish():
    """As in the command itself. Searching all the tests' imports for garbage is slow."""
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests():
    forget_secrets()


@pytest.fixture(scope="session")
def public_data():
    """Gives the folder of a public data set. Its absence is a failure where a place was named."""

    def find(name):
        if not (_DATA / name).exists():
            message = f"no {name} in {_DATA}; set RECOEVAL_TEST_DATA to the folder that holds it"
            (pytest.fail if _CHOSEN_DATA else pytest.skip)(message)
        return _DATA / name

    return find


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line, in an empty current folder. Modules written there are then forgotten."""
    import sys

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Command(tmp_path)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]
