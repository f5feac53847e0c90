"""Resolves each send to the queue or topic that it reaches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.language.problems import Problems, did_you_mean
from flowless.language.queue_settings import QueueEntry
from flowless.runtime.config import Target, TargetKind
from flowless.runtime.queues import limits

if TYPE_CHECKING:
    from flowless.compiler.needs.queues import Kind, Queue
    from flowless.compiler.service import Service
    from flowless.compiler.site import Site

CONFIG_KEYS: dict[Kind, TargetKind] = {
    "subject": "subjects",
    "subscription": "topics",
    "call": "calls",
    "own": "internalQueues",
}
_REMOTE_KEYS = ("account", "region", "stage", "workers")
_CONSUMER_KEYS = ("maxReceives", "visibilityTimeout", "allow")


@dataclass
class Send:
    kind: Kind
    site: Site
    subject: str | None
    """None if it is computed."""
    awaits: bool = False
    grouped: bool = False
    goes_on: bool = False
    """It has a routing slip."""
    targets: dict[str, Target] = field(default_factory=dict)
    """All that it can reach, by subject."""


def finish(service: Service, queues: list[Queue], problems: Problems) -> None:
    # Sources with mistakes of their own have declared nothing, and their subjects would seem to be missing.
    complete = all(
        flow.source and flow.source.settings.is_valid for flow in service.flows.values() if flow.entry.source
    )
    for entry in service.files.queues.values() if complete else ():
        _check_entry(entry, queues, problems)
    targets = {
        "subject": _local_targets(queues, "subject") | _declared_targets(service),
        "subscription": topics_of(service, queues),
        "call": _local_targets(queues, "call"),
        "own": _local_targets(queues, "own"),
    }
    sends = [send for function in service.functions.values() for send in function.needs.queues.sends]
    for send in sends:
        known = targets[send.kind]
        if send.subject is None:
            send.targets = {name: t for name, t in known.items() if not (send.awaits and "plain" in t)}
        elif send.subject in known:
            send.targets = {send.subject: known[send.subject]}
            _check_send(send, known[send.subject])
        if send.targets:
            _configure(send)
        elif complete:
            send.site.problem(_nobody_listens(send, targets), "subject")
    for send in sends:
        _check_wait(send, queues)
    _add_forwards(service, queues if complete else [], targets["subject"])


def _add_forwards(service: Service, queues: list[Queue], known: dict[str, Target]) -> None:
    for function in service.functions.values():
        for slip in function.needs.queues.slips:
            for forwarder, targets in slip.forwards(queues, known):
                send = Send("subject", replace(slip.site, function=forwarder), None, targets=targets)
                forwarder.needs.queues.sends.append(send)
                _configure(send)


def topics_of(service: Service, queues: list[Queue]) -> dict[str, Target]:
    subscribers = [queue for queue in queues if queue.kind == "subscription"]
    # Only a FIFO topic delivers to FIFO queues. It serves standard ones too.
    ordered = {queue.subject for queue in subscribers if queue.fifo}
    return {
        subject: _without_blanks(
            name=names.topic_name(service.name, service.stage, subject, fifo=subject in ordered),
            fifo=subject in ordered,
        )
        for subject in (queue.subject for queue in subscribers)
    }


def _without_blanks(**values: Any) -> Target:
    return {key: value for key, value in values.items() if value}


def _local_targets(queues: list[Queue], kind: Kind) -> dict[str, Target]:
    return {
        queue.subject: _without_blanks(name=queue.name, fifo=queue.fifo, strict=queue.strict)
        for queue in queues
        if queue.kind == kind
    }


def _declared_targets(service: Service) -> dict[str, Target]:
    targets = {}
    for subject, entry in service.files.queues.items():
        strict = entry.workers == 1
        if entry.arn:
            *_, region, account, name = entry.arn.split(":")
            fifo = name.endswith(".fifo")
            targets[subject] = _without_blanks(
                name=name, fifo=fifo, strict=fifo and strict, plain=entry.arn, account=account, region=region
            )
        elif entry.service:
            stage, fifo = entry.stage or service.stage, bool(entry.fifo) or strict
            targets[subject] = _without_blanks(
                name=names.queue_name(entry.service, stage, subject, fifo=fifo),
                fifo=fifo,
                strict=strict,
                service=entry.service,
                stage=stage,
                bucket=names.bucket_name(entry.service, stage),
                account=entry.account,
                region=entry.region,
            )
    return targets


def _check_entry(entry: QueueEntry, queues: list[Queue], problems: Problems) -> None:
    def refuse(keys: tuple[str, ...], reason: str) -> None:
        for key in filter(entry.node.get, keys):
            problems.add(entry.node.keys[key], f'"{key}" {reason}')

    kinds = {queue.kind for queue in queues if queue.subject == entry.subject}
    if entry.arn:
        refuse(("service", "account", "region", "stage"), 'cannot stand beside "arn", which says it all')
        refuse(("allow", "visibilityTimeout"), "is up to the owner of the queue with this ARN")
        if entry.fifo is not None and entry.fifo != entry.arn.endswith(".fifo"):
            refuse(("fifo",), "disagrees with the ARN: the name of a FIFO queue ends in .fifo")
    elif entry.service:
        refuse(_CONSUMER_KEYS, f'belongs in service "{entry.service}", which consumes the subject')
        if "subject" in kinds:
            refuse(
                ("service",), f'says that "{entry.subject}" is consumed elsewhere, but a flow here does so'
            )
    elif any(map(entry.node.get, _REMOTE_KEYS)):
        refuse(_REMOTE_KEYS, 'describes another service, so the entry needs "service"')
    elif not kinds & {"subject", "subscription"}:
        hint = did_you_mean(entry.subject, [queue.subject for queue in queues])
        text = f'no flow here consumes "{entry.subject}"'
        problems.add(entry.at("subject"), text + (hint or '; name the "service" that does, or give an "arn"'))
    elif "subject" not in kinds:
        refuse(("fifo", "allow"), "is for queue sources; an events source keeps order with workers: 1")
    for index, allowed in enumerate(entry.allow):
        if not allowed.service and (allowed.stage or not allowed.account):
            problems.add(entry.at("allow", index), 'say which "service" may send, or give an "account" alone')


def _nobody_listens(send: Send, targets: dict[str, dict[str, Target]]) -> str:
    source, other, block = "a queue", "subscription", "publish-event"
    if send.kind == "subscription":
        source, other, block = "an events", "subject", "queue-dispatch"
    if send.subject is None:
        return f"there is no subject to choose from, since no flow has {source} source"
    if not send.subject:
        return '"subject" is empty'
    text = f'nothing consumes "{send.subject}"'
    if send.subject in targets[other]:
        return f"{text} with {source} source; {block} would reach it"
    if f'"{send.subject}"' in targets[send.kind]:
        return f"{text}; a source's subject is plain text, not CEL, so take the inner quotes off it there"
    elsewhere = ", or name its service under queues:" if send.kind == "subject" else ""
    return text + (
        did_you_mean(send.subject, targets[send.kind]) or f"; give a flow {source} source{elsewhere}"
    )


def _check_send(send: Send, target: Target) -> None:
    site, subject = send.site, send.subject
    if send.kind != "subject":
        return
    if send.awaits and "plain" in target:
        site.problem(f'"{subject}" is not a flowless queue, so no reply can come', "awaitReply")
    if "fifo" in target and "strict" not in target and not send.grouped:
        site.problem(f'"{subject}" is a FIFO queue, so the dispatch needs a "groupId"', "subject")
    if "fifo" not in target and send.grouped and not send.goes_on:
        site.problem(f'"groupId" keeps order only if "{subject}" has fifo: true under queues:', "groupId")


def _check_wait(send: Send, queues: list[Queue]) -> None:
    """A request to a FIFO queue whose own message is waiting for it would stand behind that message."""
    if send.awaits and any(queue.batch and queue.subject == send.subject for queue in queues):
        send.site.problem(f'"{send.subject}" is taken in batches, so no reply can come', "awaitReply")
    if not send.awaits or send.subject is None or "fifo" not in send.targets.get(send.subject, {}):
        return
    awaited = [send.subject]
    for subject in awaited:
        for queue in queues:
            if queue.kind != "subject" or queue.subject != subject:
                continue
            if queue.function is send.site.function:
                text = f'the reply would never come: "{send.subject}" is FIFO, and waits for this flow to end'
                send.site.problem(text, "awaitReply")
                return
            onward = {s.subject for s in queue.function.needs.queues.sends if s.awaits and s.subject}
            awaited += onward.difference(awaited)


def _configure(send: Send) -> None:
    function = send.site.function
    function.config["sender"] = names.service_id(function.service.name, function.service.stage)
    function.config.setdefault(CONFIG_KEYS[send.kind], {}).update(send.targets)
    if any("service" not in target and "plain" not in target for target in send.targets.values()):
        function.needs.state.use_bucket(limits.PAYLOADS, "PutObject", expiry_days=limits.PAYLOAD_DAYS)
        if send.awaits:
            function.needs.state.use_bucket(limits.REPLIES, "GetObject", expiry_days=limits.REPLY_DAYS)
