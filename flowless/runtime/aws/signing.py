"""AWS Signature Version 4. The tests hold it to botocore's signatures."""

from __future__ import annotations

import hmac
import time
from functools import lru_cache
from hashlib import sha256
from urllib.parse import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Credentials, Request

_ALGORITHM = "AWS4-HMAC-SHA256"


def signed_headers(request: Request, service: str, region: str, credentials: Credentials) -> dict[str, str]:
    """The request's headers, whose names are in lower case and include `host`, with the signature.

    A query must have `=` in each field, and all but unreserved characters escaped.
    """
    method, target, headers, body = request
    path, _, query = target.partition("?")
    if query:
        query = "&".join(sorted(query.split("&"), key=lambda field: field.split("=")))
    key, secret, token = credentials
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    body_hash = headers.get("x-amz-content-sha256") or sha256(body).hexdigest()
    headers = {**headers, "x-amz-date": now, **({"x-amz-security-token": token} if token else {})}
    if service == "s3":
        headers["x-amz-content-sha256"] = body_hash
    else:
        # Every other service joins repeated slashes, and escapes the path a second time.
        while "//" in path:
            path = path.replace("//", "/")
        path = quote(path)
    names = sorted(headers)
    lines = [f"{name}:{' '.join(headers[name].split())}" for name in names]
    canonical = "\n".join([method, path, query, *lines, "", ";".join(names), body_hash])
    scope = f"{now[:8]}/{region}/{service}/aws4_request"
    text = "\n".join([_ALGORITHM, now, scope, sha256(canonical.encode()).hexdigest()])
    signature = hmac.digest(_signing_key(secret, scope), text.encode(), "sha256").hex()
    proof = f"Credential={key}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature}"
    return {**headers, "authorization": f"{_ALGORITHM} {proof}"}


@lru_cache(maxsize=16)
def _signing_key(secret: str, scope: str) -> bytes:
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key
