"""Keeps the boto3 clients that users' own code makes on this machine away from AWS.

A plugin can make one as the compiler imports it, and all local worlds then share it. So a client is made
with no address and no credentials, and each of its requests is steered to the stand-in of its run.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, partial, wraps
from importlib.machinery import ModuleSpec, PathFinder
from traceback import walk_stack
from types import FrameType, ModuleType
from typing import Any, Protocol, runtime_checkable
from weakref import WeakValueDictionary

from flowless.runtime.errors import FlowError

REGION = "us-east-1"
"""Of every local account."""
_NOWHERE, _NOBODY = "http://127.0.0.1:0", "FLOWLESSLOCAL"
_SESSION = "botocore.session"


@runtime_checkable
class Admitting(Protocol):
    @property
    def shield(self) -> AbstractContextManager[None]:
        """Puts off the run's timeout."""

    def admit(self, service: str) -> tuple[str, str]:
        """The URL of a stand-in that is ready to serve, and the access key of an account there."""


_packages: set[str] = set()
_latest: WeakValueDictionary[str, Admitting] = WeakValueDictionary()


def confine(package: str, host: Admitting | None = None) -> None:
    """The package's clients are to call this host's stand-in. One given an `endpoint_url` is left alone."""
    _packages.add(package)
    if host:
        _latest[package] = host
    _install()


@cache
def _install() -> None:
    if _SESSION in sys.modules:
        _wrap(sys.modules[_SESSION])
    else:
        sys.meta_path.insert(0, _WrapOnImport())


class _WrapOnImport:
    """Most code never imports botocore, which would add a tenth of a second to its every command."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _SESSION else None
        if spec and spec.loader:
            vars(spec.loader)["exec_module"] = partial(_execute_and_wrap, spec.loader.exec_module)
        return spec


def _execute_and_wrap(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    execute(module)
    _wrap(module)


def _wrap(module: ModuleType) -> None:
    create = module.Session.create_client
    signature = inspect.signature(create)

    @wraps(create)
    def create_client(*args: Any, **named: Any) -> Any:
        given = signature.bind(*args, **named).arguments
        if given.get("endpoint_url") or not (package := _calling_package()):
            return create(**given)
        from botocore.config import Config

        client = create(
            **given
            | {
                "endpoint_url": _NOWHERE,
                "region_name": REGION,
                "aws_access_key_id": _NOBODY,
                "aws_secret_access_key": "local",
                "aws_session_token": None,
                "config": (given.get("config") or Config()).merge(Config(proxies={})),
            }
        )
        client.meta.events.register("before-send", partial(_steer, package, given["service_name"]))
        client._make_api_call = partial(_call_whole, package, client._make_api_call)
        return client

    module.Session.create_client = create_client


def _frames() -> Iterator[FrameType]:
    return (frame for frame, _ in walk_stack(sys._getframe()))


def _calling_package() -> str | None:
    """By the stack, which also holds in the threads that the code starts."""
    callers = [str(frame.f_globals.get("__name__")) for frame in _frames()]
    if "flowless.aws.account" in callers:
        # A plugin's check before a deploy has asked for a client of the real account.
        return None
    packages = [name.partition(".")[0] for name in callers if name != __name__]
    if "flowless" not in packages and threading.current_thread() is threading.main_thread():
        # The user's own program is calling a package that is also a plugin.
        return None
    return next((package for package in packages if package in _packages), None)


def _host_of(package: str) -> Admitting:
    running = (getattr(frame.f_locals.get("message"), "host", None) for frame in _frames())
    if host := next((host for host in running if isinstance(host, Admitting)), None) or _latest.get(package):
        return host
    raise FlowError("this calls AWS outside a flow; move it into a block, source or connector")


def _call_whole(package: str, call: Callable[..., Any], *args: Any) -> Any:
    """The SDK can hang after a timeout in its midst."""
    with _host_of(package).shield:
        return call(*args)


def _steer(package: str, service: str, request: Any, **_: Any) -> None:
    url, key = _host_of(package).admit(service)
    request.url = request.url.replace(_NOWHERE, url, 1)
    if signed := request.headers.get("Authorization"):
        request.headers["Authorization"] = signed.replace(_NOBODY.encode(), key.encode())
