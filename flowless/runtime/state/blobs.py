"""JSON that is too large for a table item, as objects in the service's bucket."""

from __future__ import annotations

from flowless.runtime.aws.errors import AwsError
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.values import from_json, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host

_IN_BUCKET = "@"
"""Starts a reference to an object in the bucket. No JSON starts so."""
_INLINE_BYTES = 100_000
"""An item can hold three such values."""
_DEPTH = 512
"""Above the limit on input, since expressions and envelopes add levels."""


def read_json(text: str) -> Any:
    return from_json(text, _DEPTH)


def write_json(value: Any, in_order: bool = True) -> str:
    """A stored map keeps its order. One from which an id is made must be sorted."""
    try:
        return to_json(value, in_order)
    except ValueError as error:
        raise FlowError(f"cannot store the value: {error}") from None


def read_blob(host: Host, name: str) -> Any:
    try:
        return read_json(bucket_of(host).get(name))
    except AwsError as error:
        if error.aws_code == "NoSuchKey":
            raise MissingBlob(f"the stored value {name} is no longer in the service's bucket") from None
        raise


def store(host: Host, value: Any, name: str) -> str:
    """The value as text for an item: its JSON, or if that is large, a reference to the object `name`."""
    return store_text(host, write_json(value), name)


def store_text(host: Host, text: str, name: str) -> str:
    return text if byte_size(text) <= _INLINE_BYTES else store_in_bucket(host, text, name)


def store_in_bucket(host: Host, text: str, name: str) -> str:
    bucket_of(host).put(name, text)
    return _IN_BUCKET + name


def load(host: Host, stored: str) -> Any:
    return read_blob(host, stored[1:]) if is_in_bucket(stored) else read_json(stored)


def is_in_bucket(stored: str) -> bool:
    return stored.startswith(_IN_BUCKET)


def discard(host: Host, stored: str) -> None:
    if is_in_bucket(stored):
        bucket_of(host).delete(stored[1:])


class MissingBlob(FlowError):
    """An item names an object that is gone."""
