"""Decides which variables hold credentials, and refuses a flow that reads one where it cannot be."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from flowless.compiler.shapes import parameters_of
from flowless.compiler.tree import Block, FlowTree, values_in
from flowless.compiler.var_reads import reads_of
from flowless.compiler.waits import waits_of
from flowless.runtime.credentials import is_credential
from flowless.runtime.message import QUERY

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.language.problems import Problems

_NEVER_QUEUED = ("authorization", "proxy-authorization", "cookie")
"""No release has passed these on, so a flow that looks for one behaves as it always has."""
COPY = "copy it to a variable of another name, which is then stored"


class Credentials(NamedTuple):
    """What a source keeps out of storage."""

    variables: frozenset[str]
    marks: dict[str, bool]
    """What the source says of a name, by its lower case."""

    def holds(self, path: tuple[str, ...]) -> bool:
        if path[0] in QUERY and len(path) > 1:
            return self.marks.get(path[1].lower(), is_credential(path[1]))
        return path[0] in self.variables


def finish(service: Service, problems: Problems) -> None:
    """The service must have no cycle of flow-refs."""
    functions = service.functions.values()
    requests = [each for function in functions if (each := function.needs.routes.credentials)]
    for function in functions:
        named = (block.settings.given.get("headers_var") for block in blocks_of(function))
        function.needs.guarded.update({name: "headers" for name in named if name and isinstance(name, str)})
        if function.needs.guarded:
            function.config["guarded"] = dict(sorted(function.needs.guarded.items()))
    headers = {
        name
        for function in functions
        for name, kind in (_own(function) if function.needs.queues.source else function.needs.guarded).items()
        if kind == "headers"
    }
    secrets = {name for function in functions for name, kind in _own(function).items() if kind == "secret"}
    for function in functions:
        if function.needs.queues.source:
            _check_consumer(function, requests, headers, secrets, problems)


def _own(function: Function) -> dict[str, str]:
    """The guarded variables that it sets itself."""
    guarded = function.needs.guarded.items()
    return {name: kind for name, kind in guarded if _is_set_by_a_block(name, function.flows)}


def blocks_of(function: Function) -> list[Block]:
    return [block for flow in function.flows for block in flow.walk() if block.settings.is_valid]


def check_reads(
    function: Function, blocks: Iterable[Block], why: str, problems: Problems, old: Iterable[str] | None
) -> None:
    """Refuse each read of its source's credentials. With `old`, those never queued only warn."""
    credentials = function.needs.routes.credentials
    for block in blocks:
        for path, at in reads_of(block, function.service):
            if credentials and credentials.holds(path):
                is_old = old is not None and _was_never_queued(path, old)
                text = f"{_written(path)} is a credential, and {why}"
                problems.add(at, text, "warning" if is_old else "error")


def after_stored_waits(function: Function) -> Iterator[Block]:
    """The blocks that can run once the caller's message has been stored."""
    flows = function.service.flows

    def within(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            if block not in seen:
                seen.add(block)
                yield block
                inner = (
                    [flows[block.calls].process, flows[block.calls].error] if block.calls else block.chains
                )
                yield from within(each for chain in inner for each in chain.blocks)

    seen: set[Block] = set()
    for wait in waits_of(function) if function.needs.waits.sites else ():
        if wait.block.waits != "stored":
            continue
        if any(chain.is_loop for chain in wait.block.chains):
            yield wait.block
        for flow, block, _ in wait.route:
            assert block.parent
            yield from within(block.parent.blocks[block.parent.blocks.index(block) + 1 :])
            again = [chain for chain in block.chains if chain.is_loop or chain.catches]
            yield from within(each for chain in again for each in chain.blocks)
            yield from within(flow.error.blocks)


def _check_consumer(
    function: Function, requests: list[Credentials], headers: set[str], secrets: set[str], problems: Problems
) -> None:
    service = function.service
    own = _own(function)
    for block in blocks_of(function):
        for path, at in reads_of(block, service):
            is_header = path[0] not in own and (
                path[0] in secrets or (path[0] in headers and any(map(is_credential, path[1:2])))
            )
            is_withheld = is_header or any(request.holds(path) for request in requests)
            # The sender may be another service.
            looks_so = Credentials(frozenset(), {}).holds(path) or ("-" in path[0] and is_credential(path[0]))
            if is_header or (
                (is_withheld or looks_so) and not _is_set_by_a_block(path[0], service.flows.values())
            ):
                text = f"{_written(path)} is a credential, which stays out of queues"
                severity = "error" if is_withheld and not _was_never_queued(path) else "warning"
                problems.add(at, f"{text}; have the sender check it, or {COPY}", severity)


def _is_set_by_a_block(name: str, flows: Iterable[FlowTree]) -> bool:
    """Blocks name the variables that they set in many settings, so any setting with this text counts."""
    return any(
        value == name or (isinstance(value, dict) and name in value)
        for flow in flows
        for block in flow.walk()
        for parameter in parameters_of(block.settings.owner)
        if not parameter.shape.options.names and parameter.name not in ("headers", "query", "path_params")
        for value in values_in(block.settings.given.get(parameter.name))
    )


def _was_never_queued(path: tuple[str, ...], others: Iterable[str] = ()) -> bool:
    return path[0].lower() in _NEVER_QUEUED or path[0] in others


def _written(path: tuple[str, ...]) -> str:
    return "vars" + "".join(f".{key}" if key.isidentifier() else f'["{key}"]' for key in path[:2])
