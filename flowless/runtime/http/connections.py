"""Kept-alive HTTP connections. They are http.client's, which loads in a third of urllib3's time."""

from __future__ import annotations

import io
import select
import ssl
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead

from flowless.runtime.errors import Cancelled
from flowless.runtime.fragile import Lock
from flowless.runtime.http.tls import proxy_for, tls_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from socket import socket
    from typing import Any

    from flowless.runtime.engine import Lane

    Origin = tuple[str, str, int]
    """Scheme, host and port."""
    Contexts = Callable[[Origin], ssl.SSLContext | None]
    """Gives the TLS settings of an origin that has its own."""

# While a function is frozen, a NAT gateway can forget its connection without a word, and the next request
# would wait out its timeout. The wall clock is the one that is sure to run on through a freeze.
MAX_IDLE_SECONDS = 60.0
MAX_IDLE_CONNECTIONS = 16
_CANCEL_CHECK = 0.1


class TooLarge(Exception):
    """A response is longer than its limit."""


class TimeLimit:
    """How long a whole exchange may take, however slowly its bytes come.

    `meanwhile` is other work, for the time between a request and its answer.
    """

    def __init__(
        self, seconds: float, lane: Lane | None = None, meanwhile: Callable[[], object] | None = None
    ) -> None:
        self.meanwhile = meanwhile
        self._until = time.monotonic() + seconds
        self._lane = lane

    def left(self) -> float:
        """Raises TimeoutError if nothing is, and Cancelled if the lane was."""
        if self._lane and self._lane.cancelled:
            raise Cancelled("cancelled")
        if (seconds := self._until - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return seconds


class _TimedReader(io.RawIOBase):
    """Stands in for the socket of a response. A socket's own timeout starts anew with each byte."""

    def __init__(self, sock: socket, time_limit: TimeLimit) -> None:
        self._sock = sock
        self._time_limit = time_limit
        # http.client may close the socket before the body is read. An open file puts that off.
        self._keeps_open = sock.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> io.BufferedReader[Any]:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            self._sock.settimeout(min(self._time_limit.left(), _CANCEL_CHECK))
            try:
                return self._sock.recv_into(buffer)
            except TimeoutError:
                continue

    def close(self) -> None:
        self._keeps_open.close()
        super().close()


class Connections:
    """Safe to share between threads: each request has a connection to itself."""

    def __init__(
        self,
        authorities: str | None = None,
        connect_timeout: float = float("inf"),
        contexts: Contexts | None = None,
    ) -> None:
        """`authorities` is a file of certificates to trust in place of the system's."""
        self._authorities = authorities
        self._connect_timeout = connect_timeout
        self._contexts = contexts
        self._idle: list[tuple[Origin, HTTPConnection, float]] = []
        self._lock = Lock()

    def __del__(self) -> None:
        for _, connection, _ in self._idle:
            connection.close()

    def exchange(
        self,
        origin: Origin,
        request: tuple[str, str, bytes | None, Mapping[str, str | bytes]],
        time_limit: TimeLimit,
        limit: int,
        may_repeat: bool,
    ) -> tuple[HTTPResponse, bytes]:
        """Send method, target, body and headers. Raises OSError, HTTPException or TooLarge.

        A server can close a kept connection just as it is used. With `may_repeat`, a new one is tried.
        """
        connection = self._take(origin)
        may_repeat = may_repeat and connection is not None
        while True:
            connection = connection or _new_connection(origin, self._authorities, self._contexts)
            try:
                if connection.sock is None:
                    connection.timeout = min(time_limit.left(), self._connect_timeout)
                    connection.connect()
                response, body = _exchange(connection, request, time_limit, limit)
                break
            except BaseException as error:
                connection.close()
                if not (may_repeat and isinstance(error, ConnectionError | ssl.SSLEOFError)):
                    raise
                connection, may_repeat = None, False
        if not response.will_close:
            self._keep(origin, connection)
        return response, body

    def _take(self, origin: Origin) -> HTTPConnection | None:
        with self._lock:
            for entry in [entry for entry in reversed(self._idle) if entry[0] == origin]:
                self._idle.remove(entry)
                _, connection, since = entry
                if time.time() - since < MAX_IDLE_SECONDS and not _was_closed(connection):
                    return connection
                connection.close()
        return None

    def _keep(self, origin: Origin, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.append((origin, connection, time.time()))
            if len(self._idle) > MAX_IDLE_CONNECTIONS:
                self._idle.pop(0)[1].close()


def _exchange(
    connection: HTTPConnection, request: tuple[Any, ...], time_limit: TimeLimit, limit: int
) -> tuple[HTTPResponse, bytes]:
    assert connection.sock is not None
    connection.sock.settimeout(time_limit.left())
    connection.request(*request)
    if time_limit.meanwhile:
        time_limit.meanwhile()
    reader: Any = _TimedReader(connection.sock, time_limit)
    connection.response_class = lambda _, *rest, **named: HTTPResponse(reader, *rest, **named)  # type: ignore[assignment]
    with connection.getresponse() as response:
        # http.client skips only 100 Continue, and takes 103 Early Hints for the answer.
        while response.status in (102, 103):
            response.headers = None  # type: ignore[assignment]
            response.begin()
        if response.status < 200:
            raise HTTPException(f"unexpected status {response.status}")
        if (response.length or 0) > limit:
            raise TooLarge
        body = response.read(limit + 1)
        if len(body) > limit:
            raise TooLarge
        if response.length:
            raise IncompleteRead(body, response.length)
    return response, body


def _was_closed(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only if the server has ended it."""
    assert connection.sock is not None
    if not hasattr(select, "poll"):
        return bool(select.select([connection.sock], [], [], 0)[0])
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(0))


def _new_connection(origin: Origin, authorities: str | None, contexts: Contexts | None) -> HTTPConnection:
    scheme, host, port = origin
    if scheme == "http":
        return HTTPConnection(host, port)
    context = (contexts and contexts(origin)) or tls_context(authorities)
    if (proxy := proxy_for(host)) is None:
        return HTTPSConnection(host, port, context=context)
    connection = HTTPSConnection(proxy[0], proxy[1], context=context)
    connection.set_tunnel(host, port, proxy[2])
    return connection
