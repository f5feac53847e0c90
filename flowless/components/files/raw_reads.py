"""Finds a flow that takes a `.json` file for raw content, which it is in Octo."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from flowless.plugin.content import JSON, content_type_of
from flowless.plugin.planning import Block, Expression, Site, values_in

_KEEP_THE_BODY = (
    "log",
    "set-variable",
    "delete-variable",
    "validate",
    "filter",
    "file-write",
    "object-write",
)
_PASS_IT_IN = ("if", "switch", "fork", "foreach", "enrich", "handle-errors")


def check_raw_reads(site: Site, path_end: str) -> None:
    """`path_end` is the text with which the `file-read` block's path is sure to end."""
    sources = "\n".join(_sources_seeing_the_body(_blocks_after(site.block)))
    if re.search(r"has\(\s*body\.|\bin body\b", sources):
        return
    kind = content_type_of(path_end.replace(".", "x."))
    text = (
        'a .json file is read as its value, which has no body.rawData; add "encoding: text" to get its text'
    )
    if kind == JSON and re.search(r"\bbody\.rawData\b", sources):
        site.problem(text + ', or "format: json" if its value has that key', "path")
    elif "." not in path_end and re.search(r"fromJson\(\s*body\.rawData\b", sources):
        site.warn(text, "path")
    elif kind == JSON and re.search(r"\bbody\.contentType\b", sources):
        site.warn('a .json file is read as its value; for its own contentType, add "encoding: text"', "path")


def _blocks_after(block: Block) -> list[Block]:
    if not (chain := block.parent):
        return []
    later = chain.blocks[chain.blocks.index(block) + 1 :]
    if chain.owner and chain.owner.type in ("if", "switch", "handle-errors"):
        later += _blocks_after(chain.owner)
    return later


def _sources_seeing_the_body(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        sources = [each.source for each in values_in(block.settings) if isinstance(each, Expression)]
        # These two have expressions that see a body of their own making.
        yield from {"multi-transform": sources[:1], "enrich": []}.get(block.type, sources)
        for chain in block.chains if block.type in _PASS_IT_IN else ():
            yield from _sources_seeing_the_body(chain.blocks)
        if block.type not in _KEEP_THE_BODY:
            return
