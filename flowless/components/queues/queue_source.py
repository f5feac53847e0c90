from __future__ import annotations

from flowless.plugin import Duration, Host, Invocation, Setting, Settings, Trigger, source
from flowless.plugin.delivery import consume, queue_of
from flowless.plugin.formats import Format, FormatOptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any, Literal


class Batch(Settings):
    """When a batch is complete.

    size: The most messages. Lambda also ends a batch at 6 MB.
    period: The longest wait for more, in whole seconds.
    """

    size: Annotated[int, Setting(fixed=True, least=1, most=1000)]
    period: Annotated[Duration, Setting(fixed=True, least=0, most=300)] = Duration(1)


@source("queue", plan="flowless.components.queues.plan:plan_queue")
def queue(
    subject: Annotated[str, Setting(fixed=True)],
    host: Host,
    listeners: Annotated[int | None, Setting(fixed=True, least=1, most=1000)] = None,
    concurrency: Annotated[int | None, Setting(fixed=True, least=1, most=10)] = None,
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0.001)] = None,
    delivery: Annotated[Literal["once", "at-least-once"], Setting(fixed=True)] = "once",
    batch: Annotated[Batch | None, Setting(fixed=True)] = None,
    on_dead_letter: Annotated[Literal["continue", "hold"], Setting(fixed=True)] = "continue",
    forwards_to: Annotated[Sequence[str], Setting(fixed=True)] = (),
    format: Format = None,
    format_options: FormatOptions | None = None,
    attributes_var: Annotated[str, Setting(fixed=True)] = "",
    outside: Annotated[Any, Setting(planned=True)] = None,
    calls: Annotated[bool, Setting(planned=True)] = False,
    take: Annotated[Any, Setting(planned=True)] = consume,
) -> Trigger:
    """Run the flow for each message on an SQS queue. Flows with the same subject compete for its messages.

    A logical failure is dead-lettered at once, and an intermittent one is retried first. If the sender awaits
    a reply, it gets the flow's result or its error.

    Any program may put plain JSON on the queue, whose URL `flowless deploy --json` gives. The JSON is the
    body, and there are no variables. Duplicates are recognised by SQS's message id, or by a string attribute
    `flowless.id` if there is one. For a flow with `workers: 1`, send in the message group `all`.

    The source can also read a queue that flowless does not own, which is given by its `arn` under `queues:`
    and must be in the function's region. Its dead letters go to a queue in this service. The owner sets the
    queue's policy, a visibility timeout no shorter than the function's timeout, and a receive limit of 1,000
    or none. If it has a KMS key of its own, add the key under `aws.permissions`. A dispatch to such a queue
    sends the body alone, and cannot await a reply.

    subject: The name that senders use. The queue belongs to it, and outlives a renamed flow.
    listeners: The most messages in flight: by default the flow's `workers`. With 1, they run in strict order.
        With neither, there are 8 invocations at most, each of which runs `concurrency` messages.
    concurrency: How many messages an invocation runs side by side. By default 10 if the flow waits for the
        network, has no `python`, `sql` or plugin, and states neither `listeners` nor `workers`; otherwise 1.
    timeout: For one message: 30s by default, or what `aws.timeout` leaves if that is set.
    delivery: With `once`, a message that completed does not run again. `at-least-once` saves two DynamoDB
        writes for each message, and may repeat it.
    batch: Run once for many messages, which succeed or fail together. The body is the list of their bodies,
        `vars.batchVars` that of their variables, and `vars.batchSize` their number. A batch cannot reply or
        follow a slip, and its queue cannot be FIFO.
    onDeadLetter: On a FIFO queue, `hold` makes the later messages of a dead letter's group follow it, until a
        redrive has replayed them in order.
    forwardsTo: The subjects to which routing slips from other services may lead from here.
    format: How the message of a producer outside flowless becomes the body. The default is JSON. A message
        that does not fit is dead-lettered.
    formatOptions: Further settings for the `format`.
    attributesVar: A variable that gets the SQS attributes of such a message, by name. A `Number` is a number,
        and a `Binary` is base64. Those that are named as credentials are kept out of logs and sends.
    """
    config = {**host.config["queue"], "outside": outside} if outside else host.config["queue"]

    def trigger(event: Any, invocation: Invocation) -> Any:
        if queue_of(event):
            return take(event, invocation, config)
        if not calls:
            raise ValueError(f'this function takes SQS events from "{subject}"; try flowless invoke --remote')

        from flowless.plugin.delivery import invoke_directly

        return invoke_directly(event, invocation)

    return trigger
