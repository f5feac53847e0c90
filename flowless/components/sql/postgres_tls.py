"""Has libpq verify a remote server's certificate, which by its own default it does not."""

from __future__ import annotations

import os
import re
import ssl
from importlib.util import find_spec
from typing import Any

from flowless.plugin.http import is_loopback

_UNTRUSTED = re.compile(r"certificate verify failed|does not match host name|root certificate file")
_SYSTEM_FILES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
"""Amazon Linux's and Debian's."""
RDS_REMEDY = (
    "save https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem in the service's folder, "
    "and give the connector caFile: global-bundle.pem"
)


def remote_hosts(options: dict[str, Any]) -> list[str]:
    """The names and addresses that are neither on loopback nor a Unix socket."""
    given = {key: options.get(key) or os.environ.get(f"PG{key.upper()}", "") for key in ("host", "hostaddr")}
    # A service file may name any host, and outranks the environment.
    if (service := options.get("service") or os.environ.get("PGSERVICE")) and not options.get("host"):
        return [service]
    hosts = filter(None, ",".join(given.values()).split(","))
    return [host for host in hosts if not host.startswith(("/", "@")) and not is_loopback(host)]


def tls_options(options: dict[str, Any], ca_file: str) -> dict[str, str]:
    """What to lay over the options of a DSN."""
    mode = options.get("sslmode") or ("verify-full" if remote_hosts(options) else "")
    if mode not in ("require", "verify-ca", "verify-full"):
        return {}
    roots = options.get("sslrootcert") or ca_file or os.environ.get("PGSSLROOTCERT")
    has_own = os.path.isfile(os.path.expanduser("~/.postgresql/root.crt"))
    if mode == "verify-full" and (roots == "system" or not (roots or has_own)):
        roots = _system_authorities()
    return {"sslmode": mode, **({"sslrootcert": roots} if roots else {})}


def _system_authorities() -> str:
    """psycopg's wheel has an OpenSSL of its own, for which "system" is a folder that does not exist."""
    files = [ssl.get_default_verify_paths().cafile, *_SYSTEM_FILES]
    # Python on Windows and macOS may have no such file, and botocore brings Mozilla's list.
    if (botocore := find_spec("botocore")) and botocore.origin:
        files.append(os.path.join(os.path.dirname(botocore.origin), "cacert.pem"))
    return next((file for file in files if file and os.path.isfile(file)), "system")


def is_rds(host: str) -> bool:
    """RDS has authorities of its own, but its proxies have public certificates."""
    return host.endswith(".rds.amazonaws.com") and ".proxy-" not in host


def remedy_for(error: str, options: dict[str, Any]) -> str:
    """Empty unless a connection failed for want of a trusted certificate."""
    if "server does not support SSL" in error:
        return 'turn on TLS in the server, or add sslmode=disable to the "dsn" to send everything unencrypted'
    if not _UNTRUSTED.search(error):
        return ""
    if "does not match" in error:
        remedy = "connect by the name in the server's certificate"
    elif any(map(is_rds, remote_hosts(options))):
        return RDS_REMEDY
    else:
        remedy = 'give the connector a "caFile" with the certificate of the server\'s authority'
    return f'{remedy}, or add sslmode=require to the "dsn" to accept any certificate'
