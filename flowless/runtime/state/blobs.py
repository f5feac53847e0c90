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
"""Starts the stand-in for a stowed value, as no JSON does."""
_STOWED_INLINE = 100_000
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


def stow(host: Host, value: Any, name: str) -> str:
    """The value as text for an item: its JSON, or else a stand-in for the object with that name."""
    return stow_text(host, write_json(value), name)


def stow_text(host: Host, text: str, name: str) -> str:
    return text if byte_size(text) <= _STOWED_INLINE else stow_in_bucket(host, text, name)


def stow_in_bucket(host: Host, text: str, name: str) -> str:
    bucket_of(host).put(name, text)
    return _IN_BUCKET + name


def unstow(host: Host, stowed: str) -> Any:
    return read_blob(host, stowed[1:]) if is_in_bucket(stowed) else read_json(stowed)


def is_in_bucket(stowed: str) -> bool:
    return stowed.startswith(_IN_BUCKET)


def discard(host: Host, stowed: str) -> None:
    if is_in_bucket(stowed):
        bucket_of(host).delete(stowed[1:])


class MissingBlob(FlowError):
    """An item names an object that is gone."""
