"""S3's calls to put, get and delete one whole object."""

from __future__ import annotations

from io import BytesIO

from flowless.runtime.aws.clients import Protocol
from flowless.runtime.aws.errors import xml_refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Json, Request

METHODS = {"PutObject": "PUT", "GetObject": "GET", "DeleteObject": "DELETE"}
_HEADERS = {"ContentType": "content-type", "ExpectedBucketOwner": "x-amz-expected-bucket-owner"}


class _S3(Protocol):
    service = "s3"

    def encode(self, operation: str, params: Json, host: str) -> Request:
        from urllib.parse import quote

        rest = dict(params)
        bucket, path, body = rest.pop("Bucket"), f"/{quote(rest.pop('Key'))}", rest.pop("Body", b"")
        headers = {f"x-amz-meta-{name}": value for name, value in rest.pop("Metadata", {}).items()}
        headers |= {_HEADERS[name]: value for name, value in rest.items()}
        # Only AWS's own hosts have a name for each bucket, and their certificates cover no name with a dot.
        if host.startswith(("s3.", "s3-fips.")) and ":" not in host and "." not in bucket:
            return METHODS[operation], path, {**headers, "host": f"{bucket}.{host}"}, body
        return METHODS[operation], f"/{bucket}{path}", {**headers, "host": host}, body

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        if response.status >= 300:
            raise xml_refusal(operation, response.status, body)
        return {"Body": BytesIO(body)} if operation == "GetObject" else {}


S3 = _S3()
