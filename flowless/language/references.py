"""ARNs that only CloudFormation knows: those of the stack's own resources, of exports and of SSM parameters.

Each gets a placeholder, an ARN of the right form, which plans read as they would a real one. The stack
then puts CloudFormation in place of the placeholder and of its parts.
"""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any, NamedTuple

from flowless.language.nodes import Node
from flowless.language.problems import Position

SSM = re.compile(r"ssm:([\w./-]+)|\{\{resolve:ssm:([\w./-]+)\}\}")


class Reference(NamedTuple):
    number: str
    value: Any
    """A function of CloudFormation's, or the name of an SSM parameter."""
    at: Position


class Part(NamedTuple):
    """A piece of a placeholder: the whole ARN split at `separator`, and then the piece with that `number`."""

    placeholder: str
    separator: str = ""
    number: int = 0


def is_function(value: Any) -> bool:
    """Of CloudFormation's, such as `{Ref: MyTable}`."""
    return isinstance(value, dict) and len(value) == 1 and bool(re.fullmatch(r"Ref|Fn::\w+", *value))


class References:
    def __init__(self) -> None:
        self.by_placeholder: dict[str, Reference] = {}

    def read(self, node: Node, form: str) -> Node:
        """The node, or its placeholder if it is a reference. A `form` is like `kinesis:stream/*`."""
        if found := node.is_scalar and SSM.fullmatch(node.text):
            value = found[1] or found[2]
        elif is_function(node.value):
            value = node.plain()
        else:
            return node
        digest = hashlib.sha256(json.dumps([value, form], sort_keys=True).encode()).hexdigest()
        number = f"{int(digest, 16) % 10**8:08}"
        service, _, resource = form.partition(":")
        for index in range(resource.count("*")):
            resource = resource.replace("*", f"ref{number}x{index}", 1)
        placeholder = f"arn:aws:{service}:xx-ref-{number}:9999{number}:{resource}"
        self.by_placeholder.setdefault(placeholder, Reference(number, value, node.at))
        return Node(placeholder, node.at, placeholder)

    def are_in(self, text: str) -> bool:
        return any(reference.number in text for reference in self.by_placeholder.values())


def parts_of(placeholder: str) -> dict[str, Part]:
    """The texts that a plan can take from a placeholder, the longest first."""
    pieces, names = placeholder.split(":"), placeholder.split("/")
    parts = {
        placeholder: Part(placeholder),
        pieces[3]: Part(placeholder, ":", 3),
        pieces[4]: Part(placeholder, ":", 4),
    }
    if len(names) == 1:
        return parts | {pieces[-1]: Part(placeholder, ":", len(pieces) - 1)}
    own = {name: Part(placeholder, "/", index) for index, name in enumerate(names) if name.startswith("ref")}
    return parts | own


def with_real_arns(text: str, arns: dict[str, str]) -> str:
    """`arns` are by placeholder."""
    for placeholder, arn in arns.items():
        for piece, (_, separator, index) in parts_of(placeholder).items():
            text = text.replace(piece, (arn.split(separator) + [""] * index)[index] if separator else arn)
    return text
