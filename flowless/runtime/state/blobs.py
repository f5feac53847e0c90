"""JSON that is too large for a table item, as objects in the service's bucket."""

from __future__ import annotations

from flowless.runtime.errors import FlowError
from flowless.runtime.values import from_json, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host

_IN_BUCKET = "@"
"""Starts the stand-in for a stowed value, as no JSON does."""
_STOWED_INLINE = 100_000
"""An item can hold three such values."""
_DEPTH = 512
"""Above the limit on input, since expressions and envelopes add levels."""


def read_json(text: str) -> Any:
    return from_json(text, _DEPTH)


def write_json(value: Any) -> str:
    try:
        return to_json(value)
    except ValueError as error:
        raise FlowError(f"cannot store the value: {error}") from None


def fits(text: str, size: int) -> bool:
    return len(text) <= size and (text.isascii() or len(text.encode()) <= size)


def put_blob(host: Host, name: str, text: str) -> None:
    _call(
        host, "put_object", Key=name, Body=text.encode(), ContentType="application/json", Metadata={"v": "1"}
    )


def get_blob(host: Host, name: str) -> str | None:
    try:
        text: str = _call(host, "get_object", Key=name)["Body"].read().decode()
    except host.aws.client("s3").exceptions.NoSuchKey:
        return None
    return text


def delete_blob(host: Host, name: str) -> None:
    _call(host, "delete_object", Key=name)


def list_blobs(host: Host, prefix: str) -> list[str]:
    pages = host.aws.client("s3").get_paginator("list_objects_v2").paginate(Prefix=prefix, **_bucket(host))
    return [entry["Key"] for page in pages for entry in page.get("Contents", ())]


def stow(host: Host, value: Any, name: str) -> str:
    """The value as text for an item: its JSON, or else a stand-in for the object with that name."""
    text = write_json(value)
    return text if fits(text, _STOWED_INLINE) else stow_in_bucket(host, text, name)


def stow_in_bucket(host: Host, text: str, name: str) -> str:
    put_blob(host, name, text)
    return _IN_BUCKET + name


def unstow(host: Host, stowed: str) -> Any:
    text = get_blob(host, stowed[1:]) if is_in_bucket(stowed) else stowed
    if text is None:
        raise MissingBlob(f"the stored value {stowed[1:]} is no longer in the service's bucket")
    return read_json(text)


def is_in_bucket(stowed: str) -> bool:
    return stowed.startswith(_IN_BUCKET)


def discard(host: Host, stowed: str) -> None:
    if is_in_bucket(stowed):
        delete_blob(host, stowed[1:])


class MissingBlob(FlowError):
    """An item names an object that is gone."""


def _call(host: Host, operation: str, **params: Any) -> Any:
    return getattr(host.aws.client("s3"), operation)(**_bucket(host), **params)


def _bucket(host: Host) -> dict[str, str]:
    aws = host.aws
    name = host.config["bucket"].format(account=aws.account, region=aws.region)
    # A stranger can claim any free bucket name.
    return {"Bucket": name, "ExpectedBucketOwner": aws.account}
