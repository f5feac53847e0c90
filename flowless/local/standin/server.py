"""moto's own web application on 127.0.0.1, for every call that has no shortcut. It serves no stranger."""

from __future__ import annotations

import io
import re
import socket
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

from werkzeug.exceptions import ClientDisconnected
from werkzeug.serving import make_server
from werkzeug.wsgi import get_input_stream

from flowless.local.standin.isolation import accounts, acting_as

_CREDENTIAL = re.compile(r"Credential=(\w+)/[^/]*/[^/]*/([^/]+)/")


class Server:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._starting = threading.Lock()
        self._moto: Any = None

    def start(self) -> None:
        """Many runs never need it, and so save the time that Flask takes to load."""
        from moto.moto_server import werkzeug_app

        class Handler(werkzeug_app.MotoRequestHandler):
            disable_nagle_algorithm = True

            def log(self, *_: Any) -> None:
                pass

        with self._starting:
            if self._moto:
                return
            self._moto = werkzeug_app.DomainDispatcherApplication(werkzeug_app.create_backend_app)
            # Otherwise moto lists its own folder for every request.
            self._moto.get_backend_for_host = cache(self._moto.get_backend_for_host)
            server = make_server(
                "127.0.0.1", 0, self._serve, True, request_handler=Handler, fd=self._listener.fileno()
            )
            threading.Thread(target=server.serve_forever, name="flowless-moto", daemon=True).start()

    def _serve(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        signed = _CREDENTIAL.search(environ.get("HTTP_AUTHORIZATION", ""))
        account = accounts.get(signed[1]) if signed else None
        if not signed or account is None:
            start_response("403 Forbidden", [("Content-Length", "0")])
            return []
        try:
            # Read first, so that a slow client holds nobody up.
            environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        except ClientDisconnected as gone:
            return gone(environ, start_response)
        with acting_as(account, signed[2]):
            return list(self._moto(environ, start_response))


SERVER = Server()
