"""Runs the records that Lambda has read from one shard, and tells it where to go on."""

from __future__ import annotations

from flowless.plugin import Duration, FlowError, Setting, Settings
from flowless.plugin.delivery import RecordConsumer
from flowless.plugin.waiting import own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

    from flowless.plugin import Host, Invocation, Message, Trigger
    from flowless.plugin.delivery import Delivery, Record

    Json = dict[str, Any]

HALF_A_MINUTE = Duration(30)
WAITING_SHARE = 0.75
"""Of a stream's retention. An older record holds up its shard no longer, so that those behind it can run."""


class Batch(Settings):
    """size: The most records in one run.
    period: How long to wait for that many, in whole seconds.
    """

    size: Annotated[int, Setting(fixed=True, least=1, most=10_000)] = 100
    period: Annotated[Duration, Setting(fixed=True, least=0, most=300)] = Duration(0)


def shard_trigger(
    host: Host, kind: str, read: Callable[[Json], Record], decode: Callable[[Message], None], is_batched: bool
) -> Trigger:
    """`read` makes a record from one of Lambda's, with a variable `sequenceNumber`."""
    consumer = RecordConsumer(host, kind, decode=decode, batch=is_batched)
    own_queue(host).on("", _refuse_report)

    def trigger(event: Any, invocation: Invocation) -> Json:
        match event:
            case {"Records": [{"eventSource": str(sender)}, *_]} if sender == f"aws:{kind}":
                left = consumer.consume(map(read, event["Records"]), invocation)
                # Lambda delivers the shard again from the one record that is named.
                return {
                    "batchItemFailures": [{"itemIdentifier": it.vars["sequenceNumber"]} for it in left[:1]]
                }
        raise ValueError(f"this function takes the records of a {kind} stream; try flowless invoke --remote")

    return trigger


def _refuse_report(_: Delivery) -> None:
    raise FlowError(
        "this is Lambda's report of records that expired in the stream before they could run; "
        "it has only their sequence numbers, so discard it once you have dealt with them"
    )
