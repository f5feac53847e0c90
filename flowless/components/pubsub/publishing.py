"""What the two publishing blocks share: the address, and not repeating a send that has finished."""

from __future__ import annotations

from flowless.plugin.aws import flow_error
from flowless.plugin.delivery import envelope
from flowless.plugin.sending import lineage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flowless.plugin import Host, Message, Place


def address_of(host: Host, template: str, local_resource: str) -> tuple[str, str]:
    """The ARN and its region. A local run has one account and one region, whatever the ARN says."""
    aws = host.aws
    parts = template.format(partition=aws.partition, region=aws.region, account=aws.account).split(":")
    if host.local:
        parts[1], parts[3:] = aws.partition, [aws.region, aws.account, local_resource]
    return ":".join(parts), parts[3]


def publish_once(
    outgoing: Message, place: Place, template: str, name: str, send: Callable[[str], None]
) -> None:
    """`outgoing` has the body and variables that a subscriber gets. `send` is given the send's id."""
    host, sent = outgoing.host, outgoing.run.progress.sent
    if host.post and not host.post.sending("outside", name, outgoing, place):
        return
    content = envelope.queue_json([outgoing.body, outgoing.vars])
    id, mark = lineage.send_id(outgoing, place, "outside", template, content)
    if mark in sent:
        return
    try:
        send(id)
    except Exception as cause:
        raise flow_error(cause).within(f'publishing to "{name}"') from cause.__cause__
    sent[mark] = None
