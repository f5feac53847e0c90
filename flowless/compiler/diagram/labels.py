"""The few words that stand for a source, a block or a sub-flow."""

from __future__ import annotations

from flowless.compiler.service import Function
from flowless.compiler.tree import Block, SubFlow
from flowless.language.nodes import Node

MAX_LENGTH = 120

# Diagrams get pasted into documents, so settings that may hold a credential, such as a URL, are left out.
_TELLING_KEYS = (
    *("condition", "when", "items", "subject", "schedule", "flow", "name"),
    *("topic", "topics", "bus", "stream", "bucket", "resource", "path", "key", "message"),
)


def source_label(function: Function) -> str:
    source = function.flow.source
    assert source
    if endpoint := function.needs.routes.endpoint:
        return f"{', '.join(endpoint.methods) or 'ANY'} {endpoint.path.text}"
    return f"{source.type} {summary(source.settings.node)}".strip()


def summary(settings: Node) -> str:
    """The setting that says most about what something does, as it was written."""
    for node in filter(None, map(settings.get, _TELLING_KEYS)):
        items = node.value if isinstance(node.value, list) else [node]
        if text := " ".join(", ".join(item.text for item in items if item.is_scalar).split()):
            return text if len(text) <= MAX_LENGTH else f"{text[: MAX_LENGTH - 1]}…"
    return ""


def chain_label(block: Block, chain: SubFlow) -> str:
    if chain.catches:
        return "on error"
    if chain.index is not None:
        written = block.settings.node.find([chain.key, chain.index])
        return chain.name or summary(written) or chain.port.replace(".", " ")
    # A lone sub-flow that always runs needs no name.
    return chain.name or ("" if chain.port == "process" else chain.port)
