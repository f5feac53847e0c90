"""Decides which variables hold credentials, and refuses a flow that reads one where it cannot be."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from flowless.compiler.tree import Block, values_in
from flowless.compiler.var_reads import reads_of
from flowless.compiler.waits import waits_of
from flowless.runtime.credentials import is_credential
from flowless.runtime.message import QUERY

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.language.problems import Problems

_NEVER_QUEUED = ("authorization", "proxy-authorization", "cookie")
"""No release has passed these on, so a flow that looks for one behaves as it always has."""
_COPY = "copy it to a variable of another name, which is then stored"


class _Request(NamedTuple):
    """What an http source keeps out of storage."""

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
    requests = {f.name: _plan_request(f, problems) for f in functions if f.needs.routes.endpoint}
    headers = {name for function in functions for name in _plan_stored(function)}
    for function in functions:
        if function.needs.env or function.needs.routes.private or "guarded" in function.config:
            function.needs.modules.add("flowless.runtime.masking")
        if request := requests.get(function.name):
            _check_http_flow(function, request, problems)
        elif function.flow.source and function.flow.source.type in ("queue", "events"):
            _check_consumer(function, list(requests.values()), headers, problems)


def _blocks_of(function: Function) -> list[Block]:
    return [block for flow in function.flows for block in flow.walk() if block.settings.is_valid]


def _plan_request(function: Function, problems: Problems) -> _Request:
    source, endpoint = function.flow.source, function.needs.routes.endpoint
    assert source and endpoint
    settings = source.settings
    marks = {name.lower(): False for name in settings.not_credentials}
    for index, name in enumerate(settings.credentials):
        if not marks.setdefault(name.lower(), True):
            problems.add(settings.position("credentials", index), f'"{name}" is also under notCredentials')
    tokens = {block.settings.token_header for block in _blocks_of(function) if block.type == "jwt-validate"}
    names = [*settings.headers, *endpoint.path.names]
    private = {name for name in names if marks.get(name.lower(), name in tokens or is_credential(name))}
    private |= {settings.cookies_var} - {""}
    if marks.get((header := settings.correlation_id_header).lower(), is_credential(header)):
        text = f'"{header}" is a credential, and a correlation id is logged and sent on'
        problems.add(settings.position("correlationIdHeader"), text)
    function.needs.routes.private = frozenset(private)
    function.provided[source].update(private=sorted(private))
    return _Request(frozenset(private), marks)


def _plan_stored(function: Function) -> list[str]:
    """Gives the variables that hold headers. Their credentials outlast a wait, but are not passed on."""
    blocks, source = _blocks_of(function), function.flow.source
    named = (block.settings.given.get("headers_var") for block in blocks)
    headers = sorted({name for name in named if name and isinstance(name, str)})
    if source and source.type == "kafka":
        headers += ["kafkaHeaders", "kafkaRecords"]
    guarded = dict.fromkeys(headers, "headers")
    if any(block.type == "paginate" for block in blocks):
        guarded["cursor"] = "cursor"
    if guarded:
        function.config["guarded"] = guarded
    return headers


def _check_http_flow(function: Function, request: _Request, problems: Problems) -> None:
    source = function.flow.source
    assert source
    settings = source.settings
    if settings.durable:
        why = "a durable flow runs from a queue, where no credential goes"
        remedy = "check it in a flow that ends with queue-dispatch, or list it under notCredentials"
        blocks = _blocks_of(function)
        listed = [(name, ("headers", index)) for index, name in enumerate(settings.headers)]
        for name, keys in [*listed, (settings.cookies_var, ("cookiesVar",))]:
            if name in request.variables:
                problems.add(settings.position(*keys), f'"{name}" is a credential, and {why}; {remedy}')
    else:
        why = "the message can be stored before it comes here, without its credentials"
        remedy = f"use it before that, or {_COPY}"
        blocks = list(dict.fromkeys(_after_stored_waits(function)))
    for block in blocks:
        for path, at in reads_of(block, function.service):
            if request.holds(path):
                is_old = not settings.durable and _was_never_queued(path, [settings.cookies_var])
                text = f"{_written(path)} is a credential, and {why}; {remedy}"
                problems.add(at, text, "warning" if is_old else "error")


def _after_stored_waits(function: Function) -> Iterator[Block]:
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
    function: Function, requests: list[_Request], headers: set[str], problems: Problems
) -> None:
    service = function.service
    own = function.config.get("guarded", {})
    for block in _blocks_of(function):
        for path, at in reads_of(block, service):
            is_header = path[0] in headers and path[0] not in own and any(map(is_credential, path[1:2]))
            is_withheld = is_header or any(request.holds(path) for request in requests)
            # The sender may be another service.
            looks_so = _Request(frozenset(), {}).holds(path) or ("-" in path[0] and is_credential(path[0]))
            if is_header or ((is_withheld or looks_so) and not _is_set_by_a_block(path[0], service)):
                text = f"{_written(path)} is a credential, which stays out of queues"
                severity = "error" if is_withheld and not _was_never_queued(path) else "warning"
                problems.add(at, f"{text}; have the sender check it, or {_COPY}", severity)


def _is_set_by_a_block(name: str, service: Service) -> bool:
    """Blocks name the variables that they set in many settings, so any setting with this text counts."""
    return any(
        value == name or (isinstance(value, dict) and name in value)
        for flow in service.flows.values()
        for block in flow.walk()
        if block.type not in ("jwt-validate", "rest", "delete-variable")
        for value in values_in(block.settings)
    )


def _was_never_queued(path: tuple[str, ...], others: Iterable[str] = ()) -> bool:
    return path[0].lower() in _NEVER_QUEUED or path[0] in others


def _written(path: tuple[str, ...]) -> str:
    return "vars" + "".join(f".{key}" if key.isidentifier() else f'["{key}"]' for key in path[:2])
