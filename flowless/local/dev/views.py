"""What the inspector's page reads."""

from __future__ import annotations

import secrets
from typing import Any

from flowless.compiler.diagram import diagram
from flowless.compiler.diagram.service_map import channel_id
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Function
from flowless.local.dev.examples import examples_of
from flowless.local.dev.journal import shape_of
from flowless.local.dev.waiting import waiting_in
from flowless.local.dev.workspace import Workspace
from flowless.local.routing import queues_in, subscriptions_of, takes_messages


class Views:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # A page that outlives the server must not take the next one's counts for this one's.
        self._epoch = secrets.token_hex(4)

    def services(self, _: dict[str, str]) -> dict[str, Any]:
        """The graphs, and how each flow can be started."""
        edition = self._edition()
        services = self._workspace.services
        drawn = diagram(services)
        for service, entry in zip(services, drawn["services"], strict=True):
            examples = examples_of(service, self._workspace.router.gateways[service.name])
            for flow in entry["flows"]:
                function = service.functions[flow["name"]]
                flow.update(_form(function), shape=shape_of(function), hasTimers="timers" in function.config)
                flow["example"] = examples.get(function.name, {})
        return {**drawn, "edition": edition}

    def updates(self, fields: dict[str, str]) -> dict[str, Any]:
        """What has happened since the answer that gave this `cursor`."""
        epoch, _, seen = fields.get("cursor", "").partition(".")
        news = self._workspace.journal.since(
            int(seen[:18]) if epoch == self._epoch and seen.isdecimal() else 0
        )
        return {
            "cursor": f"{self._epoch}.{news.pop('revision')}",
            "edition": self._edition(),
            "problem": self._workspace.problem,
            "queues": [*self._queues(), *self._removed_queues()],
            "skipped": self._workspace.clock.skipped,
            **news,
        }

    def waiting(self, _: dict[str, str]) -> list[dict[str, Any]]:
        workspace = self._workspace
        rows = [
            row
            for each in workspace.services
            for row in waiting_in(each, workspace.world, workspace.queued_waits)
        ]
        runs = {(it.function.name, it.event_id): it.pid for it in workspace.journal.entries().values()}
        return [{**row, "run": runs.get((row["flow"], row["id"]))} for row in rows]

    def _removed_queues(self) -> list[dict[str, Any]]:
        """Those that an edit has taken away, while they have dead letters."""
        world = self._workspace.world
        current = {queue.dead_letter_name for queue in queues_in(world.services)}
        return [
            {
                "service": queue.function.service.name,
                "queue": queue.key,
                "flows": [queue.function.name],
                "held": 0,
                "dead": dead,
                "isRemoved": True,
            }
            for name, queue in self._workspace.known_queues.items()
            if name not in current and (dead := sum(world.account.queues.counts(name)))
        ]

    def _edition(self) -> str:
        return f"{self._epoch}.{self._workspace.reloads}"

    def _queues(self) -> list[dict[str, Any]]:
        nodes = {
            (service.name, key): channel_id(consumers[0])
            for service in self._workspace.services
            for key, consumers in queues_of(service).items()
        }
        return [
            {
                "node": nodes.get((depth.service, depth.subject)),
                "service": depth.service,
                "queue": depth.subject,
                "flows": depth.flows,
                "held": depth.waiting + depth.in_flight + depth.delayed,
                "dead": depth.dead,
            }
            for depth in self._workspace.world.depths()
        ]


def _form(function: Function) -> dict[str, Any]:
    """`action` names the call that starts the flow."""
    needs = function.needs
    if endpoint := needs.routes.endpoint:
        return {"action": "request", "path": endpoint.path.text, "methods": endpoint.methods}
    if needs.schedules.schedule:
        return {"action": "fire"}
    has_groups = any(queue.fifo and not queue.strict for queue in subscriptions_of(function))
    return {"action": "enqueue" if takes_messages(function) else "invoke", "hasGroups": has_groups}
