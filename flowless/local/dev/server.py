"""Listens on loopback until the user stops it."""

from __future__ import annotations

import errno
import gc
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path

import uvicorn

from flowless.compiler.diagram.labels import source_label
from flowless.compiler.service import Service
from flowless.language.problems import UserError
from flowless.local.debug.calls import recording_calls
from flowless.local.dev import console
from flowless.local.dev.app import App
from flowless.local.dev.drivers import driver_of
from flowless.local.dev.inspector import PREFIX
from flowless.local.dev.protocol import Protocol
from flowless.local.dev.router import host_name
from flowless.local.dev.workspace import Workspace

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 2
"""For the requests that are running when the server is stopped."""


def serve(
    paths: Sequence[Path],
    stage: str,
    port: int,
    announce: Callable[[str, str], object],
    *,
    raw_logs: bool = False,
) -> None:
    """`announce` is told the addresses of the flows and the inspector. Returns after SIGINT or SIGTERM."""
    with (
        _listen(port) as listener,
        recording_calls(),
        redirect_stdout(console.printed()),
        closing(Workspace(paths, stage, raw_logs)) as workspace,
    ):
        config = uvicorn.Config(
            App(workspace),
            interface="asgi3",
            http=Protocol,
            ws="none",
            lifespan="off",
            workers=1,
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_level="error",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        config.load()
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, for the handler that it found.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        console.say_lines("\n".join(_contents(workspace.services)))
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        # Only its own host name is sure to reach a service among others.
        workspace.world.api_url = lambda service: (
            url.replace(LOOPBACK, host_name(service.name)) if paths[1:] else url
        )
        announce(url, url + PREFIX)
        workspace.start()
        # What has been imported stays, and the collector need not look at it during requests.
        gc.freeze()
        # The command line's own thresholds suit a short life, and would let garbage pile up here.
        gc.set_threshold(2000, 10, 10)
        server.run([listener])
        console.write()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port), backlog=1024)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise UserError(
            f"port {port} {reason}; choose another with --port, or a free one with --port 0"
        ) from None


def _contents(services: Sequence[Service]) -> Iterator[str]:
    for service in services:
        yield service.name
        width = max(map(len, service.functions), default=0)
        for name, function in service.functions.items():
            needs = function.needs
            if not function.flow.entry.source:
                start = "no source"
            elif needs.routes.endpoint or needs.queues.consumes or driver_of(function):
                start = source_label(function)
            else:
                start = f"{source_label(function)} (not watched here; run it from the inspector)"
            if needs.routes.endpoint and function.aws.authorizer:
                start += " (open here: its authorizer verifies nothing on this machine)"
            yield f"  {name:{width}}  {start}"
