"""What a new message inherits from the run that sends it: its id, its parent and its hops."""

from __future__ import annotations

from flowless.runtime.errors import FlowError
from flowless.runtime.queues.envelope import content_of, id_from
from flowless.runtime.queues.limits import MAX_PASSES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Place
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message


def send_id(message: Message, place: Place, subject: str, content: str) -> str:
    """A retried run repeats it, and two different sends never share it."""
    if "attempt" in message.path:
        # So does each attempt of a retry block.
        unnumbered = message.copy()
        unnumbered.vars.pop("attempt", None)
        content = content_of(unnumbered)
    return id_from(
        message.derive_id(message.path, message.host.service, place.flow, place.node, subject), content
    )


def parent_of(message: Message, place: Place) -> dict[str, str]:
    return {"parentFlow": place.flow, "parentNode": place.node, "parentPid": message.run.pid}


def sys_of(message: Message, place: Place) -> dict[str, Any]:
    """The `sys` of a copy sent to another flow. Raises FlowError when the chain of messages is a loop."""
    host = message.host
    here = f"{host.service}/{host.flow.name}"
    hops = dict(message.run.sys.get("hops", ()))
    hops[here] = hops.get(here, 0) + 1
    if hops[here] >= MAX_PASSES:
        raise FlowError(
            f'the message has passed through "{host.flow.name}" {MAX_PASSES} times: this is a loop'
        )
    return {"hops": hops, "parent": parent_of(message, place)}


def find_target(host: Host, kind: str, subject: str) -> dict[str, Any]:
    """`kind` is the key in the function's config: subjects, topics or calls."""
    targets: dict[str, dict[str, Any]] = host.config[kind]
    if subject not in targets:
        known = ", ".join(sorted(targets))
        raise FlowError(
            f'nothing consumes "{subject}"; the subjects are {known}' if subject else "the subject is empty"
        )
    return targets[subject]
