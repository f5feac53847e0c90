"""The HTTP client, and the rules for credentials."""

from flowless.runtime.credentials import conceal, is_credential
from flowless.runtime.http.connections import TimeLimit
from flowless.runtime.http.cookies import cookie_header, with_cookies
from flowless.runtime.http.fetching import Fetcher, Request, escape_target, locate, url_of
from flowless.runtime.http.form_parts import decode_parts
from flowless.runtime.http.headers import checked_headers, is_header_name
from flowless.runtime.http.replies import Reply
from flowless.runtime.http.tls import basic_login, new_context
from flowless.runtime.loopback import CONNECTING, is_loopback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.http.connections import Origin as Origin

__all__ = [
    "CONNECTING",
    "Fetcher",
    "Reply",
    "Request",
    "TimeLimit",
    "basic_login",
    "checked_headers",
    "conceal",
    "cookie_header",
    "decode_parts",
    "escape_target",
    "is_credential",
    "is_header_name",
    "is_loopback",
    "locate",
    "new_context",
    "url_of",
    "with_cookies",
]
