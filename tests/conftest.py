import pytest
from hypothesis import settings

from support.dams import SMALL, Dam
from support.postgres import Cluster

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _nothing_outside(monkeypatch):
    monkeypatch.delenv("DAMTWIN_SCHEDULER", raising=False)
    monkeypatch.delenv("DAMTWIN_DATABASE", raising=False)


@pytest.fixture(scope="session")
def cluster():
    running = Cluster()
    yield running
    running.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request, monkeypatch):
    """Run the test on each database. List it before `dam` or `new_dam`."""
    if request.param == "postgresql":
        monkeypatch.setenv("DAMTWIN_DATABASE", request.getfixturevalue("cluster").new_database())
    return request.param


@pytest.fixture
def new_dam(tmp_path):
    """Make dams from the text of their dam.toml, and close them after the test."""
    made = []

    def make(description=SMALL, clock=None):
        made.append(Dam(tmp_path / f"dam{len(made)}", description, clock))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def dam(new_dam):
    return new_dam()
