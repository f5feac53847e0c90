import pytest

from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld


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
