"""Kept-alive connections to one AWS endpoint."""

from __future__ import annotations

import os
import ssl
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from flowless.runtime.aws.clients import CONNECT_TIMEOUT, READ_TIMEOUT, Aws

# While a function is frozen, a NAT gateway can forget its connection without a word, and the next request
# would wait out its timeout. The wall clock is the one that is sure to run on through a freeze.
MAX_IDLE_SECONDS = 60.0


class Connections:
    """Safe to share between threads: each request has a connection to itself."""

    def __init__(self, aws: Aws, url: SplitResult) -> None:
        self._aws = aws
        self._url = url
        self._idle: list[tuple[HTTPConnection, float]] = []

    def post(
        self, headers: dict[str, str], body: bytes, deadline: float | None
    ) -> tuple[HTTPResponse, bytes]:
        """One request and its whole answer. Raises OSError or HTTPException when there is none."""
        if kept := self._take_idle():
            try:
                return self._exchange(kept, headers, body, deadline)
            except (OSError, HTTPException) as error:
                # The others have been idle for longer. A connection that the server closed
                # in the meantime fails at once, and that costs the caller no attempt.
                self._close_idle()
                if isinstance(error, TimeoutError):
                    raise
        return self._exchange(self._new(), headers, body, deadline)

    def _exchange(
        self, connection: HTTPConnection, headers: dict[str, str], body: bytes, deadline: float | None
    ) -> tuple[HTTPResponse, bytes]:
        try:
            if connection.sock is None:
                connection.timeout = _bounded(CONNECT_TIMEOUT, deadline)
                connection.connect()
            assert connection.sock is not None
            connection.sock.settimeout(_bounded(READ_TIMEOUT, deadline))
            connection.request("POST", self._url.path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        except BaseException:
            connection.close()
            raise
        if not response.will_close:
            self._idle.append((connection, time.time()))
        return response, answer

    def _take_idle(self) -> HTTPConnection | None:
        try:
            connection, since = self._idle.pop()
        except IndexError:
            return None
        if time.time() - since < MAX_IDLE_SECONDS:
            return connection
        connection.close()
        self._close_idle()
        return None

    def _close_idle(self) -> None:
        stale, self._idle = self._idle, []
        try:
            # One at a time, since another thread may still be taking from this list.
            while True:
                stale.pop()[0].close()
        except IndexError:
            pass

    def _new(self) -> HTTPConnection:
        host = self._url.netloc
        if self._url.scheme == "http":
            return HTTPConnection(host)
        context = self._aws.shared(_tls_context)
        proxy = None if self._aws.credentials else _proxy_for(host)
        if proxy is None:
            return HTTPSConnection(host, context=context)
        address, port, headers = proxy
        connection = HTTPSConnection(address, port, context=context)
        connection.set_tunnel(host, headers=headers)
        return connection


def _bounded(timeout: float, deadline: float | None) -> float:
    if deadline is None:
        return timeout
    left = deadline - time.time()
    if left <= 0:
        raise TimeoutError("no time was left")
    return min(timeout, left)


def _tls_context(aws: Aws) -> ssl.SSLContext:
    """Reading the authorities takes tens of milliseconds, so SQS and SNS share the result."""
    named = os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
    context = ssl.create_default_context(cafile=None if aws.credentials else named or None)
    # As in the SDK. The strict checks that Python 3.13 adds refuse many a company's own authority.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _proxy_for(host: str) -> tuple[str, int, dict[str, str]] | None:
    """The host, port and CONNECT headers of the proxy that the environment names, if it applies."""
    named = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not named:
        return None

    from base64 import b64encode
    from urllib.request import proxy_bypass

    if proxy_bypass(host):
        return None
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    headers = {}
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        headers["Proxy-Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    return proxy.hostname or "", proxy.port or 80, headers
