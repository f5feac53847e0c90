"""The ASGI application: the flows' routes, and the inspector beside them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from flowless.local.debug.saving import Request
from flowless.local.dev import console
from flowless.local.dev.host import serve_request
from flowless.local.dev.inspector import Inspector, is_inspectors
from flowless.local.dev.threads import Threads
from flowless.local.dev.workspace import Workspace
from flowless.local.gateway import MAX_BODY_BYTES, Response

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

_STOPPING = Response(503, [("content-type", "application/json")], b'{"message":"Service Unavailable"}')


class App:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._inspector = Inspector(workspace)
        self._threads = Threads()

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        try:
            if (body := await _read_body(receive)) is not None:
                await self._answer(scope, body, send)
        except asyncio.CancelledError:
            # The server is stopping, and has waited long enough.
            await _send(_STOPPING, send)

    async def _answer(self, scope: dict[str, Any], body: bytes, send: Send) -> None:
        method, query = scope["method"], scope["query_string"]
        target = (scope["raw_path"] + b"?" + query if query else scope["raw_path"]).decode(errors="replace")
        headers = [(name.decode(), value.decode(errors="replace")) for name, value in scope["headers"]]
        if is_inspectors(scope["path"]):
            response = await self._threads.call(self._inspector.request, method, target, headers, body)
            await _send(response, send)
            return
        started = time.perf_counter()
        request = Request(method, target, headers, body)
        gateway = self._workspace.router.choose(method, target, headers)
        response = await self._threads.call(serve_request, gateway, request, self._workspace.journal)
        took = (time.perf_counter() - started) * 1000
        await _send(response, send)
        # Without the query, which may hold a token.
        path = gateway.printable_path(method, target.partition("?")[0])
        line = f"{method} {path} {response.status} {took:.1f} ms"
        cause = response.status >= 400 and response.header("x-error-cause")
        console.say_soon(f"{line}: {cause}" if cause else line)


async def _read_body(receive: Receive) -> bytes | None:
    """None if the client has gone. Past the gateway's limit, the rest is read and thrown away."""
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        if size <= MAX_BODY_BYTES:
            chunks.append(message["body"])
            size += len(message["body"])
        if not message["more_body"]:
            return b"".join(chunks)
    return None


async def _send(response: Response, send: Send) -> None:
    headers = [(name.encode(), value.encode(errors="replace")) for name, value in response.headers]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": response.body})
