import pytest

from benchmarks.records import UnavailableError
from benchmarks.released import released


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder of release 0.1.0. CI names it in RECOEVAL_RELEASED, and so never skips."""
    try:
        return released(tmp_path_factory.mktemp("released"))
    except UnavailableError as error:
        pytest.skip(str(error))
