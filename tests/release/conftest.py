import pytest

from benchmarks.records import UnavailableError
from benchmarks.released import COMMITS, FIRST, released


def _installed(version, tmp_path_factory):
    """CI names the releases' folder in RECOEVAL_RELEASED, and so never skips."""
    try:
        return released(version, tmp_path_factory.mktemp("released"))
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session", params=COMMITS)
def release(request, tmp_path_factory):
    """The folder of each release, which is named after its version."""
    return _installed(request.param, tmp_path_factory)


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return _installed(FIRST, tmp_path_factory)
