"""Signs with AWS's common runtime: under half of botocore's time to load, and 4 MB more in a bundle."""

from __future__ import annotations

from hashlib import sha256

from awscrt.auth import AwsCredentialsProvider, AwsSigningConfig, aws_sign_request
from awscrt.http import HttpHeaders, HttpRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.endpoint import Credentials, Endpoint


def sign(
    endpoint: Endpoint, credentials: Credentials, headers: dict[str, str], body: bytes
) -> dict[str, str]:
    config = AwsSigningConfig(
        credentials_provider=AwsCredentialsProvider.new_static(*credentials),
        region=endpoint.region,
        service=endpoint.service,
        signed_body_value=sha256(body).hexdigest(),
    )
    request = HttpRequest("POST", endpoint.url.path, HttpHeaders(list(headers.items())))
    return dict(aws_sign_request(request, config).result().headers)
