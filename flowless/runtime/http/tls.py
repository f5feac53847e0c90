"""What a connection over TLS needs: the authorities to trust, and any proxy to go through."""

from __future__ import annotations

import os
import ssl
from functools import cache
from urllib.parse import unquote, urlsplit

from flowless.runtime.fragile import Lock

_loading = Lock()


def tls_context(authorities: str | None = None) -> ssl.SSLContext:
    """Trusts the authorities in this file, or else the system's."""
    system_file = os.environ.get("SSL_CERT_FILE")
    with _loading:
        return _context(None if authorities in ("", system_file) else authorities, system_file)


@cache
def _context(authorities: str | None, system_file: str | None) -> ssl.SSLContext:
    """Reading the authorities takes tens of milliseconds, so all connections share the result.

    OpenSSL reads `system_file` from the environment itself. Here it only keys the cache.
    """
    return new_context(authorities)


def new_context(authorities_file: str | None = None, authorities_text: str | None = None) -> ssl.SSLContext:
    """Trusts the system's authorities unless it is given others."""
    context = ssl.create_default_context(cafile=authorities_file, cadata=authorities_text)
    # The strict checks that Python 3.13 adds refuse many a company's own authority.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def proxy_for(host: str) -> tuple[str, int, dict[str, str]] | None:
    """The host, port and CONNECT headers of the proxy that the environment names, if it applies."""
    named = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not named:
        return None

    from urllib.request import proxy_bypass

    if proxy_bypass(host):
        return None
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    login = proxy.username and basic_login(unquote(proxy.username), unquote(proxy.password or ""))
    return proxy.hostname or "", proxy.port or 80, {"Proxy-Authorization": login} if login else {}


def basic_login(username: str, password: str) -> str:
    from binascii import b2a_base64

    return "Basic " + b2a_base64(f"{username}:{password}".encode(), newline=False).decode()
