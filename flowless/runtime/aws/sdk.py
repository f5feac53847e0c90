"""Makes the SDK's clients. Importing this module imports botocore."""

from __future__ import annotations

from typing import Any

from botocore.config import Config
from botocore.exceptions import NoCredentialsError
from botocore.session import Session

from flowless.runtime.aws.clients import ATTEMPTS, CONNECT_TIMEOUT

# Enough for the branches of a fork, or a local run's callers, to each keep a connection.
_POOL_SIZE = 32


def new_client(session: Session, service: str, region: str, url: str | None, **settings: Any) -> Any:
    retries = {"mode": "standard", "total_max_attempts": ATTEMPTS}
    config = Config(connect_timeout=CONNECT_TIMEOUT, retries=retries, max_pool_connections=_POOL_SIZE)
    client = session.create_client(service, region, endpoint_url=url, config=config.merge(Config(**settings)))
    # The classes are made at their first use. Two threads would each make them, and not catch each other's.
    _ = client.exceptions
    return client


def current_credentials(session: Session) -> tuple[str, str, str | None]:
    """Key, secret and token from the SDK's whole chain, refreshed when they near their end."""
    if (found := session.get_credentials()) is None:
        raise NoCredentialsError
    frozen = found.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token
