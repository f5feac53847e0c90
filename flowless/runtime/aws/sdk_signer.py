"""Signs with the botocore that Lambda provides, which adds nothing to a bundle."""

from __future__ import annotations

from types import SimpleNamespace

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.endpoint import Credentials, Endpoint


def sign(
    endpoint: Endpoint, credentials: Credentials, headers: dict[str, str], body: bytes
) -> dict[str, str]:
    request = AWSRequest("POST", endpoint.url.geturl(), headers, body)
    key, secret, token = credentials
    # The signer reads only these three, and botocore.credentials would load the whole chain of providers.
    identity = SimpleNamespace(access_key=key, secret_key=secret, token=token)
    SigV4Auth(identity, endpoint.service, endpoint.region).add_auth(request)
    return dict(request.headers.items())
