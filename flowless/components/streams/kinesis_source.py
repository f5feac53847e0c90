from __future__ import annotations

from binascii import a2b_base64

from flowless.components.streams.shards import HALF_A_MINUTE, WAITING_SHARE, Batch, shard_trigger
from flowless.plugin import Duration, FlowError, Host, Message, Setting, Trigger, source
from flowless.plugin.content import utc_text
from flowless.plugin.delivery import Record, decode_base64
from flowless.plugin.formats import FormatOptions
from flowless.plugin.limits import DAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_A_DAY = Duration(DAY)
_AGGREGATED = b"\xf3\x89\x9a\xc2"


@source(
    "kinesis",
    plan="flowless.components.streams.plan:plan_kinesis",
    driver="flowless.components.streams.local:drive_kinesis",
    feed="flowless.components.streams.local:feed_kinesis",
    state="flowless.components.streams.stored:PositionState",
)
def kinesis(
    host: Host,
    stream: Annotated[str, Setting(fixed=True, arn="kinesis:stream/*")],
    format: Annotated[
        Literal["json", "text", "base64", "bytes", "lines", "csv", "jsonl", "xml", "xlsx", "form"],
        Setting(fixed=True),
    ] = "json",
    format_options: FormatOptions | None = None,
    start_at: Annotated[Literal["earliest", "latest"], Setting(fixed=True)] = "earliest",
    batch: Batch | None = None,
    consumer: Annotated[str, Setting(fixed=True, arn="kinesis:stream/*/consumer/*")] = "",
    retention: Annotated[Duration, Setting(fixed=True, least=DAY, most=365 * DAY)] = _A_DAY,
    timeout: Annotated[Duration, Setting(fixed=True, least=0.1, most=600)] = HALF_A_MINUTE,
    decoder: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each record of a Kinesis data stream, in order within each shard.

    It sets `vars.partitionKey`, `sequenceNumber`, `shardId` and `time`. An intermittent failure is retried
    while its shard waits. A final one is dead-lettered, and the shard goes on.

    [Guarantees](guarantees.md#streams-and-kafka) has the details. Records that the Kinesis Producer Library
    has aggregated are not unpacked, and are dead-lettered with that cause.

    `plan` and `deploy` stop if the stream does not exist or is in another region, which Lambda cannot read.
    If it has a KMS key of your own, add the key under `aws.permissions`.

    Under `flowless dev`, the flow reads what local flows write to the stream with `aws-call`. A suite's
    `message` step brings it one record.

    stream: Its name, its ARN or a reference. The resource policy of a stream in another account must allow
        the flow's role.
    format: How a record's data becomes the body. One that does not fit is dead-lettered.
    formatOptions: Further settings for the `format`.
    startAt: Where the first deploy begins to read.
    batch: Makes the body a list of one shard's records, which succeeds or fails whole. `vars.batchVars` is
        then the list of their variables, and `vars.batchSize` their number.
    consumer: The ARN of a consumer that is registered with the stream, to read with enhanced fan-out.
    retention: How long the stream keeps a record. Set it if that is over 24 hours. A failing record holds up
        its shard only until it is three quarters as old.
    timeout: For one run.
    """

    def read(record: dict[str, Any]) -> Record:
        found = record["kinesis"]
        arrived = found["approximateArrivalTimestamp"]
        variables = {
            "partitionKey": found.get("partitionKey"),
            "sequenceNumber": found["sequenceNumber"],
            "shardId": record["eventID"].partition(":")[0],
            "time": utc_text(arrived),
        }
        until = arrived + retention * WAITING_SHARE
        return Record(record["eventID"], found["data"], variables, waits_until=until)

    def decode(message: Message) -> None:
        if format not in ("base64", "bytes") and a2b_base64(message.body[:8]).startswith(_AGGREGATED):
            raise FlowError("this record packs several; turn off aggregation in the Kinesis Producer Library")
        decode_base64(format, decoder, message)

    return shard_trigger(host, "kinesis", read, decode, batch is not None)
