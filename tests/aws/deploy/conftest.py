import uuid

import pytest

from tests.support.services import Project


@pytest.fixture
def project(ministack, tmp_path, monkeypatch):
    """A service with a name of its own, whose commands reach the emulator."""
    for name, value in ministack.env().items():
        monkeypatch.setenv(name, value)
    return Project(tmp_path, f"shop{uuid.uuid4().hex[:8]}")
