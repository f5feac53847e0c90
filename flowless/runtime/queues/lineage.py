"""What a new message inherits from the run that sends it: its id, its parent and its hops."""

from __future__ import annotations

import json

from flowless.runtime.errors import FlowError
from flowless.runtime.numbering import numbering_of
from flowless.runtime.queues.envelope import content_of, id_from, queue_json
from flowless.runtime.queues.limits import MAX_PASSES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.config import Target, TargetKind
    from flowless.runtime.definitions import Place
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

_MARK_LENGTH = 20


def send_id(
    message: Message, place: Place, kind: str, subject: str, plain: str | None = None, is_message: bool = True
) -> tuple[str, str]:
    """A retried run repeats it, and two different sends never share it.

    `plain` is the text that is sent, if that is no envelope. Also gives its mark in the run's progress, which
    survives edits even for a message from flowless 0.2.
    """
    run, config = message.run, message.host.config
    if is_message and "attempt" in message.path and "attempt" in message.vars:
        # So does each attempt of a retry block.
        unnumbered = message.copy()
        del unnumbered.vars["attempt"]
        content = content_of(unnumbered, in_order=False)
    else:
        content = content_of(message, in_order=False) if plain is None else plain
    # An event's subscribers share its id. A queue, unlike a flow, keeps its name while it holds messages.
    sender = config["queue"]["name"] if "queue" in config else (config["service"], config["flow"])
    numbering = numbering_of(message)
    equal = id_from(ascii((kind, subject)), content)[:_MARK_LENGTH]
    id = message.derive_id(sender, numbering.seed, equal, numbering.take(equal))
    if run.context.ids == 1:
        origin = message.derive_id(message.path, config["service"], place.key[0], place.first_node, subject)
        return id_from(origin, _rounded(content)), mark_of(id)
    return id, mark_of(id)


def _rounded(content: str) -> str:
    """As flowless 0.2 wrote it, which read every number with a point or an exponent as a double."""
    from flowless.runtime.results import finite

    return queue_json(json.loads(content, parse_float=lambda text: finite(float(text))))


def mark_of(id: str) -> str:
    return id[:_MARK_LENGTH]


def sys_of(message: Message, place: Place) -> dict[str, Any]:
    """The `sys` of a copy sent to another flow. Raises FlowError when the chain of messages is a loop."""
    host = message.host
    here = f"{host.service}/{host.flow.name}"
    hops = dict(message.run.context.hops)
    hops[here] = hops.get(here, 0) + 1
    if hops[here] >= MAX_PASSES:
        raise FlowError(
            f'the message has passed through "{host.flow.name}" {MAX_PASSES} times: this is a loop'
        )
    trace = message.run.context.trace
    return {"hops": hops, "parent": message.run.as_parent(place), **({"trace": trace} if trace else {})}


def find_target(host: Host, kind: TargetKind, subject: str) -> Target:
    targets = host.config[kind]
    if subject not in targets:
        known = ", ".join(sorted(targets))
        raise FlowError(
            f'nothing consumes "{subject}"; the subjects are {known}' if subject else "the subject is empty"
        )
    return targets[subject]
