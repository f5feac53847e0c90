from functools import cache

import botocore.loaders
import botocore.session
import pytest

_shared_loader = cache(botocore.loaders.create_loader)


@pytest.fixture(autouse=True)
def models_read_once(monkeypatch):
    """Each command has a session of its own, and would read the SDK's service models again."""
    monkeypatch.setattr(botocore.session, "create_loader", _shared_loader)
