"""Points the boto3 clients that a project's own code makes at the stand-in, so that they never reach AWS."""

from __future__ import annotations

import inspect
import sys
from functools import cache, wraps
from traceback import walk_stack
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from botocore.session import Session

if TYPE_CHECKING:
    from flowless.local.world import World

_worlds: WeakValueDictionary[str, World] = WeakValueDictionary()
"""By the package under which a function's code is imported."""


def confine(package: str, world: World) -> None:
    """Any other code in this process, and a client that is given an `endpoint_url`, is left alone."""
    _worlds[package] = world
    _install()


@cache
def _install() -> None:
    create = Session.create_client
    signature = inspect.signature(create)

    @wraps(create)
    def create_client(*args: Any, **named: Any) -> Any:
        given = signature.bind(*args, **named).arguments
        if not given.get("endpoint_url") and (world := _callers_world()):
            given |= _stand_in(world, given["service_name"])
        return create(**given)

    Session.create_client = create_client


def _callers_world() -> World | None:
    """By the stack, which also holds in the threads that the code starts."""
    for frame, _ in walk_stack(sys._getframe()):
        if world := _worlds.get(frame.f_globals.get("__name__", "").partition(".")[0]):
            return world
    return None


def _stand_in(world: World, service: str) -> dict[str, Any]:
    from flowless.local.standin.server import SERVER

    account, aws = world.account, world.aws
    account.prepare(service)
    account.load("the server", SERVER.start)
    assert aws.credentials
    return {
        "endpoint_url": aws.endpoint_url,
        "region_name": aws.region,
        "aws_access_key_id": aws.credentials[0],
        "aws_secret_access_key": aws.credentials[1],
        "aws_session_token": None,
    }
