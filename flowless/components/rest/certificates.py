"""A connector's client certificate, and the authorities that it trusts."""

from __future__ import annotations

import os
import ssl
from tempfile import TemporaryDirectory

from flowless.components.rest.pem import as_pem
from flowless.plugin import FlowError, Lock
from flowless.plugin.http import new_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.rest.settings import Tls
    from flowless.plugin.http import Origin


class Certificates:
    """They are loaded on first use, since a run on mocks needs none."""

    def __init__(self, tls: Tls, api: Origin, token_endpoint: Origin | None) -> None:
        self._tls = tls
        self._api = api
        self._token_endpoint = token_endpoint
        self._contexts: dict[Origin, ssl.SSLContext] = {}
        self._lock = Lock()

    def __call__(self, origin: Origin) -> ssl.SSLContext | None:
        """None for any other origin, so that a redirect never takes the certificate there."""
        if origin not in (self._api, self._token_endpoint):
            return None
        with self._lock:
            if origin not in self._contexts:
                self._contexts[origin] = self._context(origin)
            return self._contexts[origin]

    def _context(self, origin: Origin) -> ssl.SSLContext:
        context = trusting(self._tls.ca) if self._tls.ca else new_context()
        if self._tls.ca and origin != self._api:
            # A private API can have a public identity provider.
            context.load_default_certs()
        if self._tls.cert:
            _present(context, self._tls)
        return context


def trusting(authorities: str) -> ssl.SSLContext:
    try:
        if pem := as_pem(authorities):
            return new_context(authorities_text=pem)
    except (ssl.SSLError, TypeError):
        pass
    raise FlowError('tls: "ca" holds no certificate in PEM form')


def _present(context: ssl.SSLContext, tls: Tls) -> None:
    cert, key = as_pem(tls.cert), as_pem(tls.key)
    if "CERTIFICATE-----" not in cert:
        raise FlowError(
            'tls: "cert" holds no certificate in PEM form; "openssl pkcs12 -nodes" converts a .p12 file'
        )
    if "PRIVATE KEY-----" not in key + cert:
        raise FlowError('tls: "key" holds no private key in PEM form')
    # The ssl module reads a key only from a file. No other user can open the folder.
    with TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "client.pem"), "w", encoding="utf-8") as file:
            file.write(key + cert)
        try:
            # Without a password, even an empty one, OpenSSL would ask for it on the terminal.
            context.load_cert_chain(path, password=tls.password)
        except ssl.SSLError as error:
            is_anothers = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            why = 'does not belong to "cert"' if is_anothers else 'cannot be read, or its "password" is wrong'
            raise FlowError(f'tls: "key" {why}') from None
