"""Cookies as a map of names to values. They belong to one origin, so `Domain` and `Path` are not read."""

from __future__ import annotations

import re
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from flowless.runtime.http.connections import Origin

_COOKIE = r"\s*([^=;\x00-\x20\x7f]+)\s*=([^;\x00-\x1f\x7f]*)"


def with_cookies(
    held: Mapping[str, str], received: Iterable[tuple[Origin, str]], origin: Origin
) -> dict[str, str]:
    """The held cookies, changed by the `Set-Cookie` headers that this origin has sent."""
    cookies = dict(held)
    for sender, header in received:
        pair, _, attributes = header.partition(";")
        if sender == origin and (found := re.fullmatch(_COOKIE, pair)):
            cookies[found[1]] = found[2].strip()
            if _has_expired(attributes):
                del cookies[found[1]]
    return cookies


def cookie_header(cookies: Mapping[str, object]) -> str:
    """Raises ValueError, which quotes no value, if one would be read as several cookies."""
    for name, value in cookies.items():
        if not (isinstance(value, str) and "=" not in name and re.fullmatch(_COOKIE, f"{name}={value}")):
            raise ValueError(f"cookie {name[:60]!r} must be text without a semicolon or a control character")
    return "; ".join(f"{name}={value}" for name, value in cookies.items())


def send_on(received: Iterable[tuple[Origin, str]], origin: Origin, headers: dict[str, str]) -> None:
    """Give the request that follows a redirect the cookies that its origin has set on the way."""
    pairs = (re.fullmatch(_COOKIE, each) for each in headers.pop("cookie", "").split(";"))
    if cookies := with_cookies({pair[1]: pair[2] for pair in pairs if pair}, received, origin):
        headers["cookie"] = cookie_header(cookies)


def _has_expired(attributes: str) -> bool:
    if age := re.search(r"(?i)(?:^|;)\s*max-age\s*=\s*(-?[0-9]+)", attributes):
        return float(age[1]) <= 0
    if not (expires := re.search(r"(?i)(?:^|;)\s*expires\s*=([^;]*)", attributes)):
        return False
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(expires[1])
        return date is not None and mktime_tz(date) <= time.time()
    except (ValueError, OverflowError):
        return False
