"""What a function needs so that its messages can wait."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from flowless.compiler import names
from flowless.compiler.needs.queues import DEFAULT_LISTENERS
from flowless.compiler.tree import Block, PlaceOf
from flowless.compiler.waits import MAX_WAITS, Wait, waits_of
from flowless.runtime.queues import limits
from flowless.runtime.waiting import Waits

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.compiler.site import Site
    from flowless.language.problems import Problems

_PARKED_DAYS = 45


@dataclass
class WaitNeeds:
    sites: list[Site] = field(default_factory=list)
    spawning: list[Block] = field(default_factory=list)
    recording: list[Block] = field(default_factory=list)
    """The blocks that take a checkpoint, so that a run must be able to go on at them."""
    defers: bool = False
    """Whether its messages can wait in their queues, which takes receives, and can have checkpoints."""

    def add(self, site: Site, when: Literal["sometimes", "stored", "inside"]) -> None:
        """For the plan of a block that calls `host.waits`. See `Block.waits`."""
        site.block.waits = when
        if when == "inside":
            return
        self.sites.append(site)
        self.defers = True
        if when == "stored":
            self._store(site)
        elif site.needs.schedules.schedule:
            # A tick can be deferred only as a queued message.
            site.needs.queues.own_queue(site)

    def spawn(self, site: Site) -> None:
        """For the plan of a block that runs the rest of its flow for new messages."""
        site.block.waits, what = "stored", site.use.type
        self.sites.append(site)
        self.spawning.append(site.block)
        self._store(site)
        if site.flow is not site.function.flow:
            site.problem(
                f'{what} ends the run, so flow "{site.function.name}" cannot call this flow and wait'
            )
        elif not site.is_top_level:
            site.problem(f"{what} ends the run, so it must stand directly in the flow's process list")
        elif site.flow.process.blocks[-1] is site.use:
            site.problem(f"{what} hands its messages to the blocks after it, so it cannot be the last")

    def use_timers(self, site: Site) -> None:
        """For the plan of a block that calls `set_timer`."""
        service, flow = site.service, site.function.name
        site.needs.queues.own_queue(site)
        role = names.readable_name(flow, "timers", limit=26)
        site.function.config["timers"] = {
            "prefix": f"{names.service_id(service.name, service.stage)}-{names.digest(flow)}-",
            "role": f"{names.service_id(service.name, service.stage)}-{{region}}-{role}",
        }

    def use_parked_objects(self, site: Site) -> None:
        actions = ("GetObject", "PutObject", "ListBucket")
        site.needs.state.use_bucket(limits.PARKED_MESSAGES, *actions, expiry_days=_PARKED_DAYS)

    def _store(self, site: Site) -> None:
        if site.settings.build_response:
            site.settings.build_response.resumable = False
        if site.needs.queues.is_ordered:
            site.warn(f"{site.use.type} parks messages, so what follows it does not keep the source's order")
        site.needs.queues.own_queue(site).listeners = site.function.flow.entry.workers or DEFAULT_LISTENERS


def finish(service: Service, problems: Problems) -> None:
    """The service must have no cycle of flow-refs."""
    for function in service.functions.values():
        if function.needs.waits.sites:
            waits = waits_of(function)
            _check(function, waits, problems)
            _configure(function, waits)


def _check(function: Function, waits: list[Wait], problems: Problems) -> None:
    if len(waits) > MAX_WAITS:
        text = f"a message could wait at more than {MAX_WAITS:,} places, counting each call of a flow"
        problems.add(function.flow.entry.at(), text)
        return
    needs = function.needs.waits
    stored = [site for site in needs.sites if site.block.waits == "stored" or site.block in needs.recording]
    stuck, keys = _without_way_back(function), set()
    for site in stored:
        if site.block not in needs.spawning and (where := stuck.get(site.block)):
            site.problem(f"{site.use.type} stores its message, which could not go on inside {where}")
        if site.block.key in keys:
            site.problem(f"another {site.use.type} in this flow keeps its state under the same key")
        keys.add(site.block.key)


def _without_way_back(function: Function) -> dict[Block, str]:
    """Each block that is reached through a sub-flow in which no run can resume, and what that is."""
    flows = function.service.flows
    found: dict[Block, str] = {}

    def mark(blocks: list[Block], where: str) -> None:
        for block in blocks:
            if block not in found:
                found[block] = where
                inner = [flows[block.calls].process] if block.calls else block.chains
                mark([each for chain in inner for each in chain.blocks], where)

    for flow in function.flows:
        mark(flow.error.blocks, f'the error chain of "{flow.name}"')
        for block in flow.walk():
            for chain in block.chains:
                if not chain.can_resume:
                    how = ', which has "concurrency"' * chain.is_concurrent
                    mark(chain.blocks, f'"{chain.key}" of {block.label}{how}')
    return found


def _configure(function: Function, waits: list[Wait]) -> None:
    indexes: dict[Block, int] = {}
    places: list[PlaceOf] = []
    for step in (step for wait in waits for step in wait.route):
        if indexes.setdefault(step.block, len(places)) == len(places):
            places.append(PlaceOf(step.flow, step.block))
    routes = [[(indexes[step.block], step.shape) for step in wait.route] for wait in waits]
    function.additions.append((Waits, {"places": places, "routes": routes}))
