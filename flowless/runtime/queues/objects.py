"""Oversized messages and replies, in the consumer's bucket."""

from __future__ import annotations

from flowless.runtime.aws.errors import flow_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host


class Bucket:
    """Its methods raise AwsError."""

    def __init__(self, client: Any, name: str, owner: str, region: str) -> None:
        """`name` has `{account}` and `{region}` to fill in."""
        self._client = client
        self._name = name.format(account=owner, region=region)
        self._owner = owner
        # A stranger can claim any bucket name that is free.
        self._where = {"Bucket": self._name, "ExpectedBucketOwner": owner}

    def put(self, key: str, text: str) -> None:
        try:
            self._client.put_object(
                **self._where, Key=key, Body=text.encode(), ContentType="application/json"
            )
        except Exception as error:
            raise flow_error(error) from error

    def get(self, key: str) -> str:
        try:
            return str(self._client.get_object(**self._where, Key=key)["Body"].read(), "utf-8")
        except Exception as error:
            raise flow_error(error) from error

    def renew(self, key: str) -> None:
        """Start the object's time to expiry anew."""
        try:
            self._client.copy_object(
                **self._where,
                Key=key,
                CopySource={"Bucket": self._name, "Key": key},
                ExpectedSourceBucketOwner=self._owner,
                MetadataDirective="REPLACE",
                ContentType="application/json",
            )
        except Exception as error:
            raise flow_error(error) from error


def bucket_of(host: Host, target: dict[str, Any] | None = None) -> Bucket:
    """That of the service which consumes the target, or else this one's."""
    aws = host.aws
    where = target if target and "bucket" in target else host.config
    region = aws.region_for(where.get("region"))
    return Bucket(aws.client("s3", region), where["bucket"], where.get("account", aws.account), region)
