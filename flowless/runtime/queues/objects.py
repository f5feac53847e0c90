"""A service's bucket, which holds replies and all that is too large for a message or a table item.

payloads/<account>/<sender>/…     a large message
replies/<account>/<sender>/<id>   the reply to a request
waiting/                          a waiting message or its checkpoint, until it has gone on
parked/                           what several messages share, until it expires
"""

from __future__ import annotations

from flowless.runtime.aws.errors import flow_error
from flowless.runtime.aws.s3 import METHODS, S3

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host

_FORMAT: dict[str, Any] = {"ContentType": "application/json", "Metadata": {"v": "1"}}


class Bucket:
    """Its methods raise AwsError."""

    def __init__(self, aws: Any, name: str, owner: str, region: str) -> None:
        """`aws` is an `Aws`, or a command's `Account`. `name` has `{account}` and `{region}` to fill in."""
        self._aws = aws
        self._region = region
        self._name = name.format(account=owner, region=region)
        self._owner = owner

    def put(self, key: str, text: str) -> None:
        self._call("PutObject", Key=key, Body=text.encode(), **_FORMAT)

    def get(self, key: str) -> str:
        body = self._call("GetObject", Key=key)["Body"]
        try:
            return str(body.read(), "utf-8")
        except Exception as error:
            raise flow_error(error) from error

    def delete(self, key: str) -> None:
        self._call("DeleteObject", Key=key)

    def first_keys(self, prefix: str) -> list[str]:
        """Up to a thousand."""
        return [entry["Key"] for entry in self._call("list_objects_v2", Prefix=prefix).get("Contents", ())]

    def renew(self, key: str) -> None:
        """Start the object's time to expiry anew."""
        source = {"CopySource": {"Bucket": self._name, "Key": key}, "ExpectedSourceBucketOwner": self._owner}
        self._call("copy_object", Key=key, MetadataDirective="REPLACE", **source, **_FORMAT)

    def _call(self, operation: str, **params: Any) -> Any:
        # A stranger can claim any bucket name that is free.
        params.update(Bucket=self._name, ExpectedBucketOwner=self._owner)
        try:
            if operation in METHODS:
                return self._aws.call(S3, operation, params, self._region)
            return getattr(self._aws.client("s3", self._region), operation)(**params)
        except Exception as error:
            raise flow_error(error) from error


def bucket_of(host: Host, target: dict[str, Any] | None = None) -> Bucket:
    """That of the service which consumes the target, or else this one's."""
    aws = host.aws
    if not (target and "bucket" in target):
        target = {"bucket": host.config["bucket"]}
    region = aws.region_for(target.get("region"))
    return Bucket(aws, target["bucket"], target.get("account", aws.account), region)
