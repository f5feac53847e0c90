"""The HTTP client, and the rules for credentials."""

from flowless.runtime.credentials import conceal, is_credential
from flowless.runtime.http.connections import TimeLimit
from flowless.runtime.http.fetching import Fetcher, Request, escape_target, locate
from flowless.runtime.http.form_parts import decode_parts
from flowless.runtime.http.headers import checked_headers, is_header_name, secrets_in
from flowless.runtime.http.replies import Reply
from flowless.runtime.http.tls import basic_login
from flowless.runtime.loopback import CONNECTING, is_loopback

__all__ = [
    "CONNECTING",
    "Fetcher",
    "Reply",
    "Request",
    "TimeLimit",
    "basic_login",
    "checked_headers",
    "conceal",
    "decode_parts",
    "escape_target",
    "is_credential",
    "is_header_name",
    "is_loopback",
    "locate",
    "secrets_in",
]
