import os

import pytest

from tests.support.environment import make_environment_safe
from tests.support.flows import write_service
from tests.support.ministack import Ministack
from tests.support.queue_world import QueueWorld
from tests.support.slow import starts_a_program
from tests.support.state_world import StateWorld

# At import, so that it also holds for session fixtures and for code that runs during collection.
make_environment_safe()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(starts_a_program, items):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def safe_environment():
    """Undoes what a test, or a command that it ran in this process, did to the environment."""
    before = dict(os.environ)
    yield
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})


@pytest.fixture(scope="session")
def ministack(tmp_path_factory):
    """One emulator for all the tests of a worker, so give your service a name of its own."""
    with Ministack(tmp_path_factory.mktemp("ministack")) as emulator:
        yield emulator


@pytest.fixture
def world_of(tmp_path):
    worlds = []

    def make(text):
        worlds.append(StateWorld(tmp_path / str(len(worlds)), text))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def make(tmp_path):
    """Makes a world from each service's YAML, or from folders."""
    worlds = []

    def make(*services, frozen=False, **files):
        folders = [
            write_service(tmp_path / f"{len(worlds)}-{n}", each, **files) if isinstance(each, str) else each
            for n, each in enumerate(services)
        ]
        worlds.append(QueueWorld(*folders, frozen=frozen))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()
