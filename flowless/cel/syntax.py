"""The syntax tree of an expression."""

from __future__ import annotations

from flowless.cel.errors import ExpressionError

MAX_DEPTH = 64


class Node:
    __slots__ = ("depth", "offset")

    def __init__(self, offset: int, *children: Node) -> None:
        self.offset = offset
        self.depth: int = 1 + max([child.depth for child in children]) if children else 0
        if self.depth > MAX_DEPTH:
            raise ExpressionError(f"the expression is nested deeper than the limit of {MAX_DEPTH}", offset)


class Literal(Node):
    __slots__ = ("value",)

    def __init__(self, offset: int, value: object) -> None:
        super().__init__(offset)
        self.value = value


class Name(Node):
    """An identifier. With a leading dot it skips the variables of macros."""

    __slots__ = ("name",)

    def __init__(self, offset: int, name: str) -> None:
        super().__init__(offset)
        self.name = name


class Placeholder(Node):
    """`${NAME}`: text inside a string, and a typed scalar outside one."""

    __slots__ = ("is_text", "name")

    def __init__(self, offset: int, name: str, *, is_text: bool) -> None:
        super().__init__(offset)
        self.name = name
        self.is_text = is_text


class Select(Node):
    """`target.field` or `target[key]`, or their `?` forms."""

    __slots__ = ("is_field", "key", "optional", "target")

    def __init__(self, offset: int, target: Node, key: Node, *, is_field: bool, optional: bool) -> None:
        super().__init__(offset, target, key)
        self.target = target
        self.key = key
        self.is_field = is_field
        self.optional = optional


class Operation(Node):
    """An operator. A run of `+`, `&&` or `||` is one node, so that a long one is not a deep one."""

    __slots__ = ("operands", "operator")

    def __init__(self, offset: int, operator: str, *operands: Node) -> None:
        super().__init__(offset, *operands)
        self.operator = operator
        self.operands = list(operands)

    def extend(self, operand: Node) -> Operation:
        self.operands.append(operand)
        self.depth = max(self.depth, Node(operand.offset, operand).depth)
        return self


class Call(Node):
    __slots__ = ("arguments", "name", "target")

    def __init__(self, offset: int, target: Node | None, name: str, arguments: list[Node]) -> None:
        super().__init__(offset, *([target] if target else []), *arguments)
        self.target = target
        self.name = name
        self.arguments = arguments


class ListOf(Node):
    """A list literal; each item comes with whether it is marked `?`."""

    __slots__ = ("items",)

    def __init__(self, offset: int, items: list[tuple[Node, bool]]) -> None:
        super().__init__(offset, *(item for item, _ in items))
        self.items = items


class MapOf(Node):
    """A map literal; each key and value come with whether they are marked `?`."""

    __slots__ = ("entries",)

    def __init__(self, offset: int, entries: list[tuple[Node, Node, bool]]) -> None:
        super().__init__(offset, *(node for entry in entries for node in entry[:2]))
        self.entries = entries


def dotted_path(node: Node) -> list[str]:
    """The parts of a name such as `a.b.c`; none for any other expression."""
    if isinstance(node, Name):
        return [node.name]
    if isinstance(node, Select) and node.is_field and not node.optional and isinstance(node.key, Literal):
        path = dotted_path(node.target)
        return path and [*path, str(node.key.value)]
    return []


def path_text(node: Node) -> str:
    """A variable, or a path into one such as `body.lines[0].price`. Empty for any other expression."""
    if isinstance(node, Name):
        return node.name
    if not (isinstance(node, Select) and (target := path_text(node.target))):
        return ""
    if not isinstance(node.key, Literal):
        return f"{target}[{path_text(node.key) or '…'}]"
    key = node.key.value
    return (
        f"{target}.{key}"
        if node.is_field
        else f'{target}["{key}"]'
        if type(key) is str
        else f"{target}[{key}]"
    )
