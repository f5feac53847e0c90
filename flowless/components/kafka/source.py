from __future__ import annotations

from flowless.components.kafka.connector import Kafka
from flowless.components.kafka.consumer import Consumer
from flowless.plugin import Duration, Host, Invocation, Setting, Settings, Trigger, source
from flowless.plugin.formats import FormatOptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_HALF_A_MINUTE = Duration(30)


class Batch(Settings):
    """size: The most records in one run.
    period: How long to wait for that many, in whole seconds. By default, half a second.
    """

    size: Annotated[int, Setting(fixed=True, least=1, most=10_000)] = 100
    period: Annotated[Duration | None, Setting(fixed=True, least=0, most=300)] = None


@source(
    "kafka",
    plan="flowless.components.kafka.plan:plan_source",
    driver="flowless.components.kafka.driver:drive",
    feed="flowless.components.kafka.driver:feed",
    state="flowless.components.kafka.stored:GroupState",
)
def kafka(
    host: Host,
    connector: Kafka,
    topic: Annotated[str, Setting(fixed=True)],
    group_id: Annotated[str, Setting(fixed=True)] = "",
    start_at: Annotated[Literal["earliest", "latest"], Setting(fixed=True)] = "earliest",
    format: Annotated[
        Literal["json", "text", "base64", "bytes", "lines", "csv", "jsonl", "xml", "xlsx", "form"],
        Setting(fixed=True),
    ] = "json",
    format_options: FormatOptions | None = None,
    batch: Batch | None = None,
    timeout: Annotated[Duration, Setting(fixed=True, least=0.1, most=600)] = _HALF_A_MINUTE,
    decoder: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each record of a Kafka topic, in order within each partition.

    ```yaml
    source: {type: kafka, settings: {topic: orders}}
    ```

    It sets `vars.kafkaKey`, `kafkaHeaders`, `kafkaTopic`, `kafkaPartition`, `kafkaOffset` and
    `kafkaTimestamp`. A null value gives a null body. An intermittent failure is retried while its partition
    waits. A final one is dead-lettered, and the partition goes on.
    [Guarantees](guarantees.md#streams-and-kafka) has the details.

    On AWS, Lambda reads the topic, so the function bundles no client. Lambda cannot change a source's topic,
    group, cluster, `startAt` or flow name in place. `deploy` therefore removes the source in one step and
    makes it anew in the next, and the group keeps its offsets. If the second step fails, nothing reads the
    topic until the next deploy or rollback.

    `flowless dev` joins the group as a real consumer, and needs `pip install "flowless[kafka]"`. A suite's
    `message` step needs no broker, and its `vars` can give `kafkaKey` and `kafkaHeaders`.

    topic: The topic.
    groupId: The consumer group. By default it is named after the service, stage, flow and topic. A renamed
        flow would begin again at `startAt`, so the data guards stop that deploy and give the `groupId` to
        write.
    startAt: Where a group that has no offsets yet begins.
    format: How a record's value becomes the body. One that does not fit is dead-lettered, as base64.
    formatOptions: Further settings for the `format`.
    batch: Makes the body a list of one partition's values, which succeeds or fails whole. `vars.kafkaRecords`
        then lists each record's variables. If Lambda delivers a batch again with more records, the batch
        keeps its bounds, and the new records form the next. If Lambda brings only a part of it, those records
        run again from the start.
    timeout: For one run.
    """
    consumer = Consumer(host, group_id, format, decoder, batch is not None)

    def trigger(event: Any, invocation: Invocation) -> None:
        if type(event) is not dict or type(event.get("records")) is not dict:
            raise ValueError(f'this function takes Kafka events from "{topic}"; try flowless invoke --remote')
        consumer.consume(event, invocation)

    return trigger
