"""Makes the SDK's clients. Importing this module imports botocore."""

from __future__ import annotations

import os
from functools import cache, partial
from threading import RLock
from typing import Any

from botocore.config import Config
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES
from botocore.exceptions import NoCredentialsError
from botocore.session import Session

from flowless.runtime.aws.clients import ATTEMPTS, CONNECT_TIMEOUT, Aws, Call
from flowless.runtime.aws.models import ModelLoader

# Enough for the branches of a fork, or a local run's callers, to each keep a connection.
_POOL_SIZE = 32
# Each local world has a session, and reading the service models again would be most of its cost.
_shared_loader = cache(ModelLoader)
_MAKING_EXCEPTIONS = RLock()


def new_client(aws: Aws, service: str, region: str, read_timeout: float, validate: bool) -> Any:
    config = Config(
        connect_timeout=CONNECT_TIMEOUT,
        read_timeout=read_timeout,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        max_pool_connections=_POOL_SIZE,
        parameter_validation=validate,
        proxies={} if aws.credentials else None,
    )
    session = aws.shared(_new_session)
    return session.create_client(service, region, endpoint_url=aws.endpoint_url, config=config)


def current_credentials(aws: Aws) -> tuple[str, str, str | None]:
    """Key, secret and token from the SDK's whole chain, refreshed when they near their end."""
    found = aws.shared(_new_session).get_credentials()
    if found is None:
        raise NoCredentialsError
    frozen = found.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token


def _new_session(aws: Aws) -> Session:
    session = _sealed_session(*aws.credentials) if aws.credentials else Session()
    session.register_component("data_loader", _shared_loader())

    class Intercepted:
        meta: Any

        def _load_exceptions(self) -> Any:
            # Two threads would each make the classes, and then not catch what the other's raise.
            with _MAKING_EXCEPTIONS:
                return super()._load_exceptions()  # type: ignore[misc]

        def _make_api_call(self, operation: str, params: dict[str, Any]) -> Any:
            send = super()._make_api_call  # type: ignore[misc]
            if aws.interceptor is None:
                return send(operation, params)
            call = Call(aws, self.meta.service_model.service_name, operation, self.meta.region_name, params)
            return aws.interceptor(call, partial(send, operation, params))

    session.register("creating-client-class", lambda base_classes, **_: base_classes.insert(0, Intercepted))
    return session


def _sealed_session(key: str, secret: str) -> Session:
    """A session whose every setting keeps its default, whatever the environment and ~/.aws say."""
    settings = {
        name: (None, None, os.devnull if name in ("config_file", "credentials_file") else default, convert)
        for name, (_, _, default, convert) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()
    }
    session = Session(session_vars=settings)
    session.set_credentials(key, secret)
    return session
