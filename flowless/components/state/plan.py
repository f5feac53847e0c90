"""The plan of `object-write`, which warns when the value comes from a read of the same key."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flowless.plugin.planning import Block, Expression, Site, SubFlow
from flowless.plugin.state import space_of

_BODY = ""
"""Stands for the body among the names of variables."""
_READS = re.compile(
    r"""(?<![\w.])(?:vars(?:\.\??(\w+)|\[\??["']([^"']+)["']\])|(body)\b)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
)
"""It matches strings too, so that nothing inside one is taken for a name."""
_KEEP_THE_BODY = (
    "log",
    "filter",
    "validate",
    "delete-variable",
    "object-write",
    "object-update",
    "object-delete",
)
_WORK_ON_A_COPY = ("enrich", "fork", "cache-scope")


def plan_write(site: Site, *, volatile: bool) -> None:
    site.use_store(space_of(volatile), "write")
    write = site.block
    if _runs_sequentially(site):
        return
    for block, holders in _follow(site.flow.process, write, set()):
        value = write.settings.value
        if block is write and holders & (_names_in(value) if value else {_BODY}):
            site.warn(
                "this value comes from an object-read of the same key, so simultaneous runs can overwrite "
                "each other; use object-update, whose value sees the stored one as `current`"
            )


def _runs_sequentially(site: Site) -> bool:
    """Whether the source keeps runs apart, as a schedule does, or a FIFO queue within each group."""
    flow, queue = site.function.flow, site.needs.queues.source
    if any(block.type == "split" for block in flow.walk()):
        return False
    if queue:
        return queue.fifo or queue.listeners == 1
    return flow.source is not None and flow.source.type == "cron"


def _follow(chain: SubFlow, write: Block, holders: set[str]) -> Iterator[tuple[Block, set[str]]]:
    """Each block, with the names that by then hold something computed from the key that `write` writes."""
    for block in chain.blocks:
        yield block, holders
        afterwards = []
        for inner in block.chains:
            afterwards.append(set(holders))
            yield from _follow(inner, write, afterwards[-1])
        if not block.chains:
            _apply(block, write, holders)
        elif block.type not in _WORK_ON_A_COPY:
            holders.clear()
            holders.update(*afterwards)
        elif block.type != "fork":
            holders.discard(_BODY)


def _apply(block: Block, write: Block, holders: set[str]) -> None:
    """A value that has been through another system, as a watermark has, is no longer what was read."""
    settings = block.settings.given

    def assign(name: object, is_held: bool) -> None:
        if isinstance(name, str):
            (holders.add if is_held else holders.discard)(name)

    def compute(name: object, value: Expression | None, *others: str) -> None:
        assign(name, bool(holders & {*(_names_in(value) if value else ()), *others}))

    if block.type == "object-read":
        assign(settings.get("as_") or _BODY, _key_of(block) == _key_of(write))
    elif block.type == "set-variable":
        compute(settings.get("name"), settings.get("value"))
    elif block.type == "set-payload":
        compute(_BODY, settings.get("value"))
    elif block.type == "multi-transform":
        for step in settings.get("transforms", ()):
            if step.set_var or step.set_body:
                compute(step.set_var or _BODY, step.value or step.set_body)
            else:
                compute(_BODY, step.value, _BODY)
    elif settings.get("as_") or block.type not in _KEEP_THE_BODY:
        assign(settings.get("as_") or _BODY, False)


def _key_of(block: Block) -> tuple[object, object]:
    key = block.settings.given.get("key")
    text = key and (key.constant if key.is_constant else ["".join(key.source.split())])
    return text, block.settings.volatile


def _names_in(expression: Expression) -> set[str]:
    found = _READS.findall(expression.source)
    return {dotted or indexed or _BODY for dotted, indexed, body in found if dotted or indexed or body}
