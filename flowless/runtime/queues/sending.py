"""Sends a copy of a message to another flow's queue."""

from __future__ import annotations

import re
import time
from threading import current_thread

from flowless.runtime.aws.errors import AwsError
from flowless.runtime.aws.sqs import SQS, send_message
from flowless.runtime.context import generation_of
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.payloads import as_text
from flowless.runtime.queues import envelope, lineage
from flowless.runtime.queues.limits import REPLIES, SQS_BATCH, SQS_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from flowless.runtime.config import TargetKind
    from flowless.runtime.definitions import Place
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

    Json = dict[str, Any]

_LONGEST_SHARED = 25_000
"""Characters. Ten such messages fit in one request, whatever their script."""
_UNREACHABLE = ("AccessDenied", "NonExistentQueue", "QueueDoesNotExist", "NoSuchBucket")


def send(
    message: Message,
    place: Place,
    kind: TargetKind,
    subject: str,
    group: str | None = None,
    deduplication_id: str | None = None,
    wait: float | None = None,
    *,
    slip: Sequence[str] = (),
    reply: Json | None = None,
    via: Callable[[Json], None] | None = None,
) -> Json | None:
    """If the caller is to `wait` for a reply, and one can come, gives where and until when to look for it.
    That has the `mark` under which to record the reply.

    `slip` is the subjects to visit after this one, and `reply` that of a caller who waits for their end.
    With `via`, that gets the copy as JSON, and is to pass it to `transmit` later.
    """
    host = message.host
    target = lineage.find_target(host, kind, subject)
    if "fifo" in target and "strict" not in target and group is None:
        raise FlowError("this is a FIFO queue, so the dispatch needs a groupId")
    for name, value in (("groupId", group), ("deduplicationId", deduplication_id)):
        # Unrelated messages would pass for one another.
        if value in ("", "null"):
            raise FlowError(f"the {name} is {value or 'empty'}")
    sys = lineage.sys_of(message, place)
    if slip:
        if "plain" in target:
            raise FlowError("this is not a flowless queue, so a routing slip cannot go on from it")
        sys["slip"] = {"to": list(slip), "group": group}
    if reply:
        if "plain" in target or "service" in target:
            raise FlowError("a caller waits for this routing slip, so it cannot leave the service")
        sys["reply"] = reply
    if host.post and not host.post.sending(kind, subject, message, place):
        return None

    content = _plain_text(message) if "plain" in target else envelope.content_of(message)
    if deduplication_id is None:
        id, mark = lineage.send_id(message, place, kind, subject, content if "plain" in target else None)
    else:
        id = envelope.id_from(
            envelope.sender_of(host), ascii((subject, group, deduplication_id, *generation_of(message)))
        )
        mark = lineage.mark_of(id)
    sent, address = message.run.progress.sent, None
    if wait is not None:
        sys["reply"] = {"key": f"{REPLIES}{envelope.sender_of(host)}/{id}", "until": host.clock.time() + wait}
        address = {**sys["reply"], "mark": mark}
    if sent.get(mark) if address else mark in sent:
        return address
    copy = {
        "subject": subject,
        "id": id,
        "correlationID": message.correlation_id,
        "sys": sys,
        "content": content,
        "group": group,
    }
    if via:
        via(copy)
    else:
        transmit(host, target, copy, message.run.time_left())
    if not address:
        sent[mark] = None
    return address


def transmit(host: Host, target: Json, copy: Json, time_left: float, delay: int = 0) -> None:
    try:
        params = _params(host, target, copy["id"], copy["correlationID"], copy["sys"], copy["content"])
        if "fifo" in target:
            params["MessageGroupId"] = "all" if "strict" in target else group_id_of(copy["group"] or "")
            params["MessageDeduplicationId"] = copy["id"]
        if delay:
            params["DelaySeconds"] = delay
        region, deadline = target.get("region"), time.time() + time_left
        if "fifo" in target or not _sent_with_others(host, params, region, deadline):
            send_message(host.aws, params, region, deadline=deadline)
    except AwsError as error:
        if "account" in target or "service" in target:
            _explain_refusal(error, host, copy["subject"], target)
        raise


def _sent_with_others(host: Host, params: Json, region: str | None, deadline: float) -> bool:
    """Sends made side by side share a request. One that this fails to send gets its own, and its error."""
    # Only a `threads.Worker` has this, and most functions do without that module.
    gather = getattr(current_thread(), "gather", None)
    if gather is None or len(params["MessageBody"]) > _LONGEST_SHARED:
        return False
    entry = dict(params)
    url = entry.pop("QueueUrl")

    def send_all(entries: list[Json]) -> list[int]:
        numbered = [{"Id": str(index), **each} for index, each in enumerate(entries)]
        try:
            answer = host.aws.call(
                SQS, "SendMessageBatch", {"QueueUrl": url, "Entries": numbered}, region, deadline
            )
        except AwsError:
            return []
        return [int(each["Id"]) for each in answer.get("Successful", ())]

    return bool(gather(url, entry, SQS_BATCH, send_all))


def _params(host: Host, target: Json, id: str, correlation_id: str, sys: Json, content: str) -> Json:
    url = host.aws.queue_url(target["name"], target.get("account"), target.get("region"))
    if "plain" in target:
        texts = {envelope.PLAIN_ID: id, **sys.get("trace", {})}
        attributes = {name: envelope.text_attribute(text) for name, text in texts.items()}
        return {"QueueUrl": url, "MessageBody": content, "MessageAttributes": attributes}
    body = envelope.pack(host, target, id, correlation_id, sys, content, SQS_BYTES)
    return {"QueueUrl": url, "MessageBody": body, "MessageAttributes": envelope.ATTRIBUTES}


def _plain_text(message: Message) -> str:
    text = as_text(message.body) if message.raw else envelope.queue_json(message.body)
    if text is None:
        raise FlowError("a queue given by its ARN takes no binary body; send its base64, body.rawData")
    if (size := envelope.byte_size(text)) > SQS_BYTES:
        raise FlowError(f"the body has {size:,} bytes, and a queue given by its ARN takes 1 MiB at most")
    return text


def group_id_of(group: str) -> str:
    """SQS takes up to 128 visible ASCII characters."""
    return group if re.fullmatch(r"[!-~]{1,128}", group) else envelope.id_from(group)


def _explain_refusal(error: AwsError, host: Host, subject: str, target: Json) -> None:
    """SQS does not tell a stranger whether the queue or the grant is missing, so name both."""
    if not any(code in error.aws_code for code in _UNREACHABLE):
        return
    stage = host.config["stage"]
    if "plain" in target:
        advice = f"{target['plain']} must exist, and its policy must let this function's role send to it"
    else:
        account = "ACCOUNT" if host.local else host.aws.account
        order = "fifo: true, " if "fifo" in target else ""
        sender = f'{{account: "{account}", service: {host.service}, stage: {stage}}}'
        advice = (
            f'service "{target["service"]}" must be deployed to stage {target["stage"]}, '
            f"with this under queues: {{subject: {subject}, {order}allow: [{sender}]}}"
        )
    error.text = f"{advice} ({error.text})"
    # It will pass when the other side is deployed, and new grants take a moment to hold.
    error.kind, error.status = INTERMITTENT, None
