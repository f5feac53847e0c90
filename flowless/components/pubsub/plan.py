"""What the plans of the two sources share: the flow's queue, who may send to it, and patterns."""

from __future__ import annotations

from typing import Any

from flowless.components.queues.plan import plan_batch, plan_concurrency
from flowless.plugin import to_json
from flowless.plugin.limits import PAYLOADS
from flowless.plugin.planning import Queue, Site, delivery_policy


def subscriber_queue(site: Site, is_fifo: bool = False) -> Queue:
    settings, kind = site.settings, site.use.type
    if site.flow.entry.workers == 1:
        site.problems.add(
            site.flow.entry.at("workers"),
            f'an {kind} source cannot take one message at a time; remove "workers: 1", or pass the messages '
            "with queue-dispatch to a flow that has it",
        )
    name = settings.subscription.strip() or site.flow.name
    queue = site.needs.queues.take_from(
        site, "outside", kind, name, settings.listeners, settings.timeout, fifo=is_fifo
    )
    plan_concurrency(site, queue)
    # An envelope can be too large for the queue that its message came through.
    site.needs.state.use_bucket(PAYLOADS, "PutObject")
    if settings.batch:
        plan_batch(site, queue, settings.batch)
    return queue


def admit(site: Site, queue: Queue, service: str, source_arn: Any) -> list[str]:
    """Let the service send to the queue and to its dead letters. Gives the policies' logical ids."""
    return [
        site.resource(
            f"{role}Policy",
            "AWS::SQS::QueuePolicy",
            {"Queues": [{"Ref": id}], "PolicyDocument": delivery_policy(service, source_arn, arn_of(id))},
            # A queue has one policy, which deleting a renamed flow's resource would take away.
            of=id,
        )
        for role, id in (("Sender", queue.logical_id), ("Failures", queue.dead_letter_id))
    ]


def arn_of(logical_id: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [logical_id, "Arn"]}


def pattern_text(site: Site, pattern: dict[str, Any], *keys: str | int) -> str:
    """Checks an event pattern or a filter policy, whose grammar is the same.

    It is given as text, since in an object CloudFormation refuses null, and takes "Ref" for its own word.
    """
    if not pattern:
        site.problem("this is empty, and AWS takes no empty pattern", *keys)
    for name, value in pattern.items():
        if isinstance(value, dict):
            pattern_text(site, value, *keys, name)
        elif not isinstance(value, list) or not value:
            example = "a, b" if value == [] else value if isinstance(value, str) else to_json(value)
            site.problem(f"a pattern lists the values that match, as in {name}: [{example}]", *keys, name)
        elif name == "$or":
            for index, choice in enumerate(value):
                if isinstance(choice, dict):
                    pattern_text(site, choice, *keys, name, index)
                else:
                    site.problem('each choice of "$or" is a pattern', *keys, name, index)
    return to_json(pattern)
