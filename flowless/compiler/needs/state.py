"""A function's use of the service's table and bucket."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.tree import PlaceOf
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

    def await_flow(
        self, site: Site, flow: str, keys: tuple[Any, ...], watch: Callable[..., None], values: dict[str, Any]
    ) -> None:
        """For a barrier's plan: have the flow's function call `watch`, and let it wake this one."""
        awaited, at = site.service.functions[flow], site.position(*keys)
        if awaited is site.function or awaited.flow is site.flow:
            site.problem("a flow cannot wait for itself", *keys)
        elif block := next((b for b in awaited.flow.walk() if b.type in ("split", "aggregate")), None):
            text = f'flow "{flow}" has no single end for each message, because of its {block.type}'
            site.problem(f"{text}; wait for a flow that it dispatches to", *keys)
        barrier = {"barrier": PlaceOf(site.flow, site.block), "waiting": site.function.name}
        awaited.additions.append((watch, {**values, **barrier}))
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
