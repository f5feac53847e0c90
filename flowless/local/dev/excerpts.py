"""A block as its file has it."""

from __future__ import annotations

from collections.abc import Iterator
from os.path import relpath
from typing import Any

from flowless.compiler.service import Service
from flowless.compiler.tree import FlowTree, Use
from flowless.language.nodes import Node

MAX_LINES = 60


def excerpts_of(use: Use, flow: FlowTree, service: Service) -> list[dict[str, Any]]:
    """Its own lines, and those of a processor that it refers to. They are the lines that were compiled."""
    processor = service.files.processors.get(getattr(use, "ref", ""))
    written = [node for node in _walk(flow.entry.node) if node.at == use.at][:1] or [use.settings.node]
    return list(filter(None, map(_excerpt, [*written, *([processor.node] if processor else [])])))


def _walk(node: Node) -> Iterator[Node]:
    yield node
    if not node.is_scalar:
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _walk(child)


def _excerpt(node: Node) -> dict[str, Any] | None:
    inner = [each for each in _walk(node) if each.at.file == node.at.file]
    if not (lines := next((each.lines for each in inner if each.lines), None)):
        return None
    start, end = node.at.line - 1, max(each.at.line for each in inner)
    # Its last value may go on over further lines.
    while end < len(lines) and (_indent(lines[end]) >= node.at.column or not lines[end].strip()):
        end += 1
    own = "\n".join(line.rstrip() for line in lines[start:end]).rstrip().split("\n")
    margin = min(_indent(line) for line in own if line)
    return {
        "file": relpath(node.at.file),
        "line": node.at.line,
        "lines": [line[margin:] for line in own[:MAX_LINES]],
        "more": max(len(own) - MAX_LINES, 0),
    }


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
