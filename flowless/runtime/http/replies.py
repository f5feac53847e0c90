"""What another service answered."""

from __future__ import annotations

import re

from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError, is_passing_status
from flowless.runtime.http.connections import TooLarge
from flowless.runtime.http.decoding import Malformed, decode_body, decode_with
from flowless.runtime.http.headers import secrets_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from http.client import HTTPResponse
    from typing import Any

    from flowless.runtime.formats.reading import Decoder
    from flowless.runtime.http.fetching import Request
    from flowless.runtime.message import Message

QUOTED_BYTES = 200
MAX_ERROR_BYTES = 65_536
"""Of an answer in `vars.error`, which goes along with its message."""
MAX_RETRY_AFTER = 14 * 86_400
"""As long as a queue keeps a message."""


class Reply:
    """Raises TooLarge, or ValueError if the body is not compressed as it says."""

    __slots__ = ("body", "cookies", "headers", "is_malformed", "request", "status")

    def __init__(self, request: Request, response: HTTPResponse, body: bytes, limit: int) -> None:
        self.request = request
        """The last one, if there were redirects."""
        self.cookies: list[tuple[tuple[str, str, int], str]] = []
        """Each `Set-Cookie` with the origin that sent it, those of redirects first."""
        self.status = response.status
        self.is_malformed = False
        """Set once its body has been refused, so that no cache gives it again."""
        self.headers: dict[str, str] = {}
        """By lower-case name. Repeats are joined with commas."""
        for name, value in response.headers.raw_items():
            name = name.lower()
            if not value.isascii():
                value = value.encode("latin-1").decode(errors="replace")
            if name == "set-cookie":
                self.cookies.append((request.origin, value))
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        if body and (coding := self.headers.get("content-encoding")):
            from flowless.runtime.formats.inflating import Overflow, inflate

            try:
                body = inflate(body, coding, limit)
            except Overflow:
                raise TooLarge from None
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
        from flowless.runtime.env import redact_within
        from flowless.runtime.masker import SHORTEST, Masker

        given = {*secrets, *secrets_in(self.request.headers)} - {""}
        known = {each for each in given if len(each) >= SHORTEST}
        # PHP writes a slash in JSON with a backslash before it.
        mask = Masker((form, False) for each in known for form in (each, each.replace("/", "\\/")))
        text = mask(self.body.decode(errors="ignore"))
        # Very short ones also occur by chance, so they are not masked in the data that a flow may act on.
        quoted = text[: 2 * QUOTED_BYTES]
        for short in sorted(given - known, key=len, reverse=True):
            quoted = quoted.replace(short, "***")
        error = FlowError(
            f"{what} returned {self.status}: {quoted.encode()[:QUOTED_BYTES].decode(errors='ignore')}",
            kind=INTERMITTENT if is_passing_status(self.status) else LOGICAL,
            status=self.status,
            retry_after=self.retry_after(now),
        )
        is_long = len(self.body) > MAX_ERROR_BYTES
        error.body = text[:MAX_ERROR_BYTES] if is_long else redact_within(self._value_or_text(), mask)
        return error

    def _value_or_text(self) -> Any:
        value, is_raw = decode_body(self.headers.get("content-type", ""), self.body, strict=False)
        if not is_raw:
            return value
        return self.body.decode(errors="replace") if value.get("encoding") == "base64" else value["rawData"]

    def become_body(self, message: Message, what: str, decoder: Decoder | None = None) -> None:
        """Raises FlowError if a successful answer is not in the format that is asked for or promised."""
        content_type = self.headers.get("content-type", "")
        try:
            if decoder and self.status < 300:
                message.body, message.raw = decode_with(decoder, content_type, self.body)
            else:
                message.body, message.raw = decode_body(content_type, self.body, strict=self.status < 300)
        except Malformed as error:
            self.is_malformed = True
            kind = INTERMITTENT if error.is_cut_short else LOGICAL
            raise FlowError(f"{what} returned {self.status} with a bad body: {error}", kind=kind) from None
