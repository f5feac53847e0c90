"""A function's use of the service's table and bucket."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.needs.queues import DEFAULT_LISTENERS
from flowless.language.problems import Position, Problems

if TYPE_CHECKING:
    from flowless.compiler.service import Service
    from flowless.compiler.site import Site

TABLE_SCHEMA: dict[str, Any] = {
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in ("pk", "sk")],
    "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
}
"""In the words of both CloudFormation and CreateTable. An item's `expires` is its time to live."""


@dataclass
class StateNeeds:
    table: dict[str, set[str]] = field(default_factory=dict)
    """IAM actions, by the start of the partition keys that they are allowed on."""
    bucket: dict[str, set[str]] = field(default_factory=dict)
    """IAM actions, by the start of the object keys that they are allowed on."""
    expiry_days: dict[str, int] = field(default_factory=dict)
    """By the start of an object's key. Other objects stay."""
    parking: list[str] = field(default_factory=list)
    """The identities of the blocks at which its messages can be parked."""
    awaited_at: Position | None = None
    """Where a barrier waits for its flow."""

    def use_table(self, prefix: str, *actions: str) -> None:
        """`use_table("inbox#", "PutItem", "UpdateItem")`. The stack has a table only if this is called."""
        self.table.setdefault(prefix, set()).update(f"dynamodb:{action}" for action in actions)

    def use_bucket(self, prefix: str, *actions: str, expiry_days: int | None = None) -> None:
        """`use_bucket("objects/", "GetObject")`. The stack has a bucket only if this is called."""
        self.bucket.setdefault(prefix, set()).update(f"s3:{action}" for action in actions)
        if expiry_days:
            self.expiry_days[prefix] = expiry_days

    def identify(self, site: Site) -> str:
        """What a block's stored state knows it by. Unlike its node id, it survives edits around it.

        Blocks that share a type and a name are numbered, with their count: adding one to them then
        parts them all from their state, and never hands one block another's.
        """
        use = site.use
        alike = [block for block in site.flow.walk() if (block.type, block.name) == (use.type, use.name)]
        label = f"{use.type}:{use.name}" if use.name else use.type
        if len(alike) == 1:
            return label
        site.warn(f"give this {use.type} a name of its own, so that it keeps its state when the flow changes")
        return f"{label}:{next(n for n, block in enumerate(alike, 1) if block is use)}/{len(alike)}"

    def park(self, site: Site, identity: str = "") -> str:
        """For the plan of a block that parks messages. Provides and gives its `identity`."""
        function, what = site.function, site.use.type
        if site.flow is not function.flow:
            site.problem(
                f'{what} parks the message, so flow "{function.name}" cannot call this flow and wait'
            )
        elif not site.is_top_level:
            site.problem(f"{what} parks the message, so it must stand directly in the flow's process list")
        if any(queue.fifo for queue in site.needs.queues.consumes):
            site.warn(f"{what} parks messages, so what follows it does not keep the queue's order")
        site.needs.queues.own_queue(site).listeners = function.flow.entry.workers or DEFAULT_LISTENERS
        identity = identity or self.identify(site)
        if identity in self.parking:
            site.problem(f"another {what} in this flow keeps its state under the same key")
        self.parking.append(identity)
        if site.settings.build_response:
            site.settings.build_response.resumable = False
        site.block.key, site.block.waits = (site.flow.name, identity), "stored"
        site.provide(identity=identity)
        return identity

    def await_flow(
        self, site: Site, flow: str, keys: tuple[Any, ...], watch: Callable[..., None], values: dict[str, Any]
    ) -> None:
        """For a barrier's plan: have the flow's function call `watch`, and let it wake this one."""
        awaited, at = site.service.functions[flow], site.position(*keys)
        if awaited is site.function:
            site.problem("a flow cannot wait for itself", *keys)
        elif block := next((b for b in awaited.flow.walk() if b.type in ("split", "aggregate")), None):
            text = f'flow "{flow}" has no single end for each message, because of its {block.type}'
            site.problem(f"{text}; wait for a flow that it dispatches to", *keys)
        awaited.additions.append((watch, values))
        awaited.needs.state.awaited_at = at
        awaited.needs.state.use_table("barrier#", "PutItem", "Query")
        awaited.needs.queues.own_queue(replace(site, function=awaited), site.function.name)


def finish(service: Service, problems: Problems) -> None:
    for function in service.functions.values():
        for called in function.flows[1:]:
            if at := service.functions[called.name].needs.state.awaited_at:
                text = f'a barrier does not hear of "{called.name}" when "{function.name}" calls it and waits'
                problems.add(at, f"{text}; make that flow-ref oneWay, or wait for the caller")
        if function.needs.state.table:
            function.config["table"] = names.table_name(service.name, service.stage)
        if function.needs.state.bucket:
            function.config["bucket"] = names.bucket_name(service.name, service.stage)
