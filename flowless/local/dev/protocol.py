"""uvicorn's fast HTTP parser, mended for clients that offer to upgrade."""

from __future__ import annotations

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


class Protocol(HttpToolsProtocol):
    """Java's client and `curl --http2` offer h2c with each request, and the parser then skips its body."""

    _is_between_requests = True

    def data_received(self, data: bytes) -> None:
        if self._is_between_requests:
            head, blank_line, body = data.partition(b"\r\n\r\n")
            data = _UPGRADE.sub(b"", head) + blank_line + body
        super().data_received(data)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            # The offer was split over two reads. This answers 400, which beats a run without the body.
            raise ValueError("cannot upgrade")
        self._is_between_requests = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
        super().on_message_complete()
