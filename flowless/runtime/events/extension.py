"""Lambda's Extensions API, which lets a function go on working after its response."""

from __future__ import annotations

# Both calls are part of every cold start, and importing http.client would triple that.
import _socket


class Extension:
    """An internal extension. Make it while the function loads: registration closes after that."""

    def __init__(self, runtime_api: str) -> None:
        host, _, port = runtime_api.rpartition(":")
        self._address = (host, int(port))
        self._host = runtime_api
        self._kept: _socket.socket | None = None
        body = '{"events":["INVOKE"]}'
        headers = self._call("POST", "register", "Lambda-Extension-Name: flowless-events", body)
        self._identity = f"Lambda-Extension-Identifier: {headers['lambda-extension-identifier']}"

    def next(self) -> None:
        """Let Lambda freeze the function, and return when the next invocation starts."""
        self._call("GET", "event/next", self._identity)

    def _call(self, method: str, path: str, header: str, body: str = "") -> dict[str, str]:
        # HTTP/1.0 rules out a chunked reply. The connection is kept, since making one is billed time.
        request = (
            f"{method} /2020-01-01/extension/{path} HTTP/1.0\r\nHost: {self._host}\r\n{header}\r\n"
            f"Connection: keep-alive\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()
        try:
            status, headers = self._exchange(self._kept, request) if self._kept else ("", {})
        except ConnectionError:
            status = ""
        if not status:
            # There was no connection, or Lambda had closed it.
            connection = _socket.socket()
            connection.settimeout(None)
            connection.connect(self._address)
            status, headers = self._exchange(connection, request)
        if " 200" not in status:
            raise ConnectionError(f"the Extensions API refused {path}: {status[:200]!r}")
        return headers

    def _exchange(self, connection: _socket.socket, request: bytes) -> tuple[str, dict[str, str]]:
        """Gives the status line, which is empty if no reply came, and the headers."""
        self._kept, reply, status, headers = None, b"", "", {}
        try:
            connection.sendall(request)
            while chunk := connection.recv(65536):
                reply += chunk
                head, complete, content = reply.decode("latin-1").partition("\r\n\r\n")
                status, *lines = head.split("\r\n")
                headers = {
                    name.lower(): value.strip() for name, _, value in (x.partition(":") for x in lines)
                }
                if complete and str(len(content)) == headers.get("content-length"):
                    self._kept = connection
                    break
        finally:
            if self._kept is None:
                connection.close()
        return status, headers
