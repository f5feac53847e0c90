"""What another service answered."""

from __future__ import annotations

import re

from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError, is_passing_status
from flowless.runtime.http.connections import TooLarge
from flowless.runtime.http.decoding import Malformed, decode_body

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from http.client import HTTPResponse

    from flowless.runtime.message import Message

QUOTED_BYTES = 200
MAX_RETRY_AFTER = 14 * 86_400
"""As long as a queue keeps a message."""


class Reply:
    """Raises TooLarge, or ValueError if the body is not compressed as it says."""

    __slots__ = ("body", "headers", "is_malformed", "status")

    def __init__(self, response: HTTPResponse, body: bytes, limit: int) -> None:
        self.status = response.status
        self.is_malformed = False
        """Set once its body has been refused, so that no cache gives it again."""
        self.headers: dict[str, str] = {}
        """By lower-case name. Repeats are joined with commas."""
        for name, value in response.headers.raw_items():
            name = name.lower()
            if not value.isascii():
                value = value.encode("latin-1").decode(errors="replace")
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        if body and self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
            body = _inflate(body, limit)
            del self.headers["content-encoding"]
            self.headers.pop("content-length", None)
        self.body = body

    def retry_after(self, now: float) -> float | None:
        """The seconds that `Retry-After` asks for, as a number or as a date."""
        text = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return min(float(text), MAX_RETRY_AFTER)
        from email.utils import mktime_tz, parsedate_tz

        try:
            date = parsedate_tz(text)
            return date and min(max(mktime_tz(date) - now, 0), MAX_RETRY_AFTER)
        except (ValueError, OverflowError):
            return None

    def failure(self, what: str, secrets: Iterable[str], now: float) -> FlowError:
        """Servers quote credentials back, so those are masked before the body is cut."""
        body = self.body
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            body = body.replace(secret.encode(), b"***")
        return FlowError(
            f"{what} returned {self.status}: {body[:QUOTED_BYTES].decode(errors='ignore')}",
            kind=INTERMITTENT if is_passing_status(self.status) else LOGICAL,
            status=self.status,
            retry_after=self.retry_after(now),
        )

    def become_body(self, message: Message, what: str) -> None:
        """Raises FlowError if a successful answer is not the JSON that its label promises."""
        content_type = self.headers.get("content-type", "")
        try:
            message.body, message.raw = decode_body(content_type, self.body, strict=self.status < 300)
        except Malformed as error:
            self.is_malformed = True
            kind = INTERMITTENT if error.is_cut_short else LOGICAL
            raise FlowError(f"{what} returned {self.status} with a bad body: {error}", kind=kind) from None


def _inflate(data: bytes, limit: int) -> bytes:
    import zlib

    plain = bytearray()
    for _ in range(1_000):
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            plain += inflater.decompress(data, limit + 1 - len(plain))
        except zlib.error:
            break
        if len(plain) > limit:
            raise TooLarge
        if not inflater.eof:
            break
        # A gzip stream may have several members.
        if not (data := inflater.unused_data):
            return bytes(plain)
    raise ValueError("the compressed response is damaged or cut short")
