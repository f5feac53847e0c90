"""AWS clients for a stand-in on this machine, whose calls can be watched and answered on the way."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from flowless.runtime.aws.clients import Aws, Protocol
from flowless.runtime.aws.errors import flow_error
from flowless.runtime.errors import FlowError

Json = dict[str, Any]


class Call(NamedTuple):
    """One AWS call as an interceptor sees it: `sqs`, `SendMessage`, and boto3's keyword arguments."""

    aws: Aws
    service: str
    operation: str
    region: str
    params: Json
    is_direct: bool
    """Whether it does without an SDK client."""


class LocalAws(Aws):
    """It reads no AWS setting, profile or proxy of the user's. `login` is a key and its secret."""

    interceptor: Callable[[Call, Callable[[], Json]], Json] | None = None
    """Called as `interceptor(call, proceed)` around each call, retries included, and returns its response.
    Tests set it on the class, as a `staticmethod`."""

    def __init__(self, region: str, account: str, url: str, login: tuple[str, str] = ("local", "local")):
        if not url:
            raise ValueError("a stand-in for AWS needs a URL")
        super().__init__(region, account, endpoint_url=url)
        self._login = login

    def credentials(self) -> tuple[str, str, str | None]:
        return *self._login, None

    def call(
        self, protocol: Protocol, operation: str, params: Json, region: str | None = None, *more: Any
    ) -> Json:
        """Make the request as `Aws.call` does, but through the `interceptor`."""
        call = Call(self, protocol.service, operation, self.region_for(region), params, True)
        try:
            return self._intercept(call, partial(super().call, protocol, operation, params, region, *more))
        except FlowError:
            raise
        except Exception as cause:
            raise flow_error(cause) from cause

    def answer(self, call: Call, over_http: Callable[[], Json]) -> Json:
        return over_http()

    def _intercept(self, call: Call, over_http: Callable[[], Json]) -> Json:
        proceed = partial(self.answer, call, over_http)
        return self.interceptor(call, proceed) if self.interceptor else proceed()

    def _new_client(self, service: str, region: str, **settings: Any) -> Any:
        client = super()._new_client(service, region, proxies={}, **settings)
        send = client._make_api_call

        def intercepted(operation: str, params: Json) -> Json:
            sent = []

            def over_http() -> Any:
                sent.append(True)
                return send(operation, params)

            response = self._intercept(Call(self, service, operation, region, params, False), over_http)
            if not sent:
                # Listeners hear of every answer, as they do in Lambda.
                client.meta.events.emit("after-call", parsed=response)
            return response

        client._make_api_call = intercepted
        return client

    def _new_session(self) -> Any:
        """Its every setting keeps its default, whatever the environment and ~/.aws say."""
        from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES
        from botocore.session import Session

        files = ("config_file", "credentials_file")
        settings = {
            name: (None, None, os.devnull if name in files else default, convert)
            for name, (_, _, default, convert) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()
        }
        session = Session(session_vars=settings)
        session.set_credentials(*self._login)
        session.register_component("data_loader", _loader())
        return session


@cache
def _loader() -> Any:
    """Each local world has a session, and reading the service models again would be most of its cost."""
    from botocore.loaders import Loader

    return Loader()
