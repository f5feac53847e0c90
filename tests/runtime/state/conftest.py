import pytest

from tests.support.state_world import StateWorld


@pytest.fixture
def world_of(tmp_path):
    worlds = []

    def make(text):
        worlds.append(StateWorld(tmp_path / str(len(worlds)), text))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()
