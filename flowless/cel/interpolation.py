"""Rewrites an expression that builds text, so that its result tells the author's text from data.

`"/users/" + body.id` comes to give `["join", ["/users/", ["data", body.id]], ""]`, which
`runtime/markup/building.py` reads.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from flowless.cel.syntax import (
    Call,
    ListOf,
    Literal,
    MapOf,
    Name,
    Node,
    Operation,
    Placeholder,
    Select,
    dotted_path,
)

_ESCAPED = {"htmlEscape": "html", "urlEncode": "url", "toFormData": "url", "toXml": "xml", "toCsv": "csv"}
_UNWRAPPED = {"raw": "raw", "toJson": "json", "strings.quote": "json", "templateResource": "template"}
_EDITS = ("trim", "lowerAscii", "upperAscii", "replace")
_ITEM = "#item"
"""No name that an author writes can clash with it."""
_JSON_TOKENS = re.compile(r"""(\s|[][{}:,]|true|false|null|-?[0-9][0-9.eE+-]*|"([^"\\]|\\.)*")*+""")

Bound = frozenset[str]
"""The variables of `cel.bind` that hold built text."""


class Interpolation:
    """With `hands_on`, a result that the expression does not build is marked as whole, and is not data."""

    def __init__(self, tree: Node, *, hands_on: bool, is_path: bool = False) -> None:
        self.literals: list[str] = []
        self.kinds: set[str] = set()
        """Of the pieces that are not literals."""
        self.data: list[Node] = []
        self.wholes: list[Node] = []
        self.lines: list[Node] = []
        """Lists of data that are joined by line breaks."""
        self._is_path = is_path
        self._has_pattern = False
        self.tree = self._text(tree, frozenset(), is_whole=hands_on)

    @property
    def is_mixed(self) -> bool:
        """Whether it may put data into text of its own."""
        has_text = self._has_pattern or any(literal.strip("\r\n") for literal in self.literals)
        return "template" in self.kinds or (has_text and bool(self.kinds - {"raw"}))

    def markup_in(self) -> list[str]:
        """Of JSON and CSV, those in which a span writes structure, and is not just one value."""
        if self.kinds & {"raw", "template"}:
            return ["json", "csv"]
        if not self.kinds:
            return ["json", "csv"] if all(map(_JSON_TOKENS.fullmatch, self.literals)) else ["csv"]
        text = "".join(self.literals)
        found = {
            "json": "json" in self.kinds or re.search(r'["{}\[\]]', text),
            "csv": re.search("[\r\n]", text),
        }
        return [language for language, is_markup in found.items() if is_markup]

    def span(self) -> Node:
        return _tagged("span", self.tree, _list([Literal(0, language) for language in self.markup_in()]))

    def _text(self, node: Node, bound: Bound, *, is_whole: bool = False, is_string: bool = False) -> Node:
        """With `is_string`, any other kind of value is an error, as it is for `+` and `join`."""
        inner = partial(self._text, is_whole=is_whole, is_string=is_string)
        match node:
            case Literal(value=str(text)):
                self.literals.append(text)
                return node
            case Name(name=name) if name in bound:
                return Name(node.offset, f"#{name}")
            case Operation(operator="?:", operands=[test, then, otherwise]):
                return Operation(node.offset, "?:", test, inner(then, bound), inner(otherwise, bound))
            case Operation(operator="+", operands=operands) if builds_text(node, bound):
                return self._joined(operands, bound)
            case Operation(operator="+", operands=operands) if is_whole and self._is_path:
                if not any(isinstance(operand, ListOf) for operand in operands):
                    kind = _call("type", _call("dyn", operands[0]))
                    is_text = Operation(0, "==", kind, _call("type", Literal(0, "")))
                    return Operation(0, "?:", is_text, self._joined(operands, bound), _tagged("whole", node))
            case Call(arguments=[Name(name=name) as variable, initial, body]) if (
                _function(node) == "cel.bind"
            ):
                if not builds_text(initial, bound):
                    return _like(node, node.target, variable, initial, inner(body, bound - {name}))
                both = _like(node, node.target, variable, initial, inner(body, bound | {name}))
                return _like(node, node.target, Name(0, f"#{name}"), self._text(initial, bound), both)
            case Call(name="orValue", target=Node() as target, arguments=[default]):
                if isinstance(target, Call) and target.name == "optMap":
                    item, body = target.arguments
                    found = _like(target, target.target, item, inner(body, _without(bound, [item])))
                else:
                    leaf = self._leaf(Name(0, _ITEM), target, is_whole, is_string)
                    found = Call(0, target, "optMap", [Name(0, _ITEM), leaf])
                return _like(node, found, inner(default, bound))
            case Call() if built := self._method(node, bound, is_whole):
                return built
        return self._leaf(node, node, is_whole, is_string)

    def _joined(self, operands: list[Node], bound: Bound) -> Node:
        return _tagged(
            "join", _list([self._text(each, bound, is_string=True) for each in operands]), Literal(0, "")
        )

    def _method(self, node: Call, bound: Bound, is_whole: bool) -> Node | None:
        target, arguments = node.target, node.arguments
        if target is None:
            return None
        if node.name == "join":
            separator = arguments[0] if arguments else Literal(0, "")
            if isinstance(separator, Literal) and "\n" in str(separator.value) and not _is_mapped(target):
                self.lines.append(target)
            return _tagged(
                "join", self._items(target, bound, True), self._text(separator, bound, is_string=True)
            )
        # As in `env.PATH.replace("{id}", body.id)`, where the target alone would be handed on.
        is_pattern = is_whole and _fills_in(node) and not builds_text(target, bound)
        if node.name == "format":
            given = self._items(arguments[0], bound, False)
        elif node.name == "replace" and (is_pattern or builds_text(target, bound)):
            new = self._text(arguments[1], bound, is_string=True)
            given = _list([_as_string(arguments[0]), new, *arguments[2:]])
        elif node.name in _EDITS and builds_text(target, bound):
            given = _list([])
        else:
            return None
        if not is_pattern:
            text = self._text(target, bound, is_string=True)
        elif isinstance(target, Call) and _fills_in(target):
            text = self._text(target, bound, is_whole=True)
        else:
            text, self._has_pattern = _tagged("raw", _as_string(target)), True
        return _tagged("edit", text, Literal(0, node.name), given)

    def _items(self, node: Node, bound: Bound, are_strings: bool) -> Node:
        match node:
            case ListOf(items=items):
                return ListOf(
                    node.offset,
                    [
                        (self._item(item, is_optional, bound, are_strings), is_optional)
                        for item, is_optional in items
                    ],
                )
            case Call(name="map" | "transformList", arguments=[*before, body]) if node.target:
                inner = _without(bound, before[: 1 if node.name == "map" else 2])
                return _like(node, node.target, *before, self._text(body, inner, is_string=are_strings))
            case Operation(operator="+", operands=operands):
                return Operation(
                    node.offset, "+", *[self._items(each, bound, are_strings) for each in operands]
                )
            case Operation(operator="?:", operands=[test, *branches]):
                return Operation(
                    node.offset, "?:", test, *[self._items(b, bound, are_strings) for b in branches]
                )
        # Adding a list makes a map an error, as it is for `join`.
        checked = Operation(node.offset, "+", _call("dyn", node), _list([]))
        return Call(0, checked, "map", [Name(0, _ITEM), self._leaf(Name(0, _ITEM), node, False, are_strings)])

    def _item(self, node: Node, is_optional: bool, bound: Bound, is_string: bool) -> Node:
        if not is_optional:
            return self._text(node, bound, is_string=is_string)
        return Call(0, node, "optMap", [Name(0, _ITEM), self._leaf(Name(0, _ITEM), node, False, is_string)])

    def _leaf(self, node: Node, written: Node, is_whole: bool, is_string: bool) -> Node:
        """`written` is what the author wrote for it."""
        function = _function(node)
        if is_whole and function != "templateResource":
            self.wholes.append(written)
            return _tagged("whole", node)
        if isinstance(node, Call) and function in _UNWRAPPED:
            kind, parts = _UNWRAPPED[function], node.arguments
        elif function in _ESCAPED:
            kind, parts = _ESCAPED[function], [node]
        elif isinstance(node, Call) and function == "string":
            # In JSON, the digits of a number are still a number.
            kind, parts = "string", [node, *node.arguments]
        else:
            is_env = isinstance(node, Placeholder) or _root(written) == "env"
            kind, parts = "env" if is_env else "data", [_as_string(node) if is_string else node]
        if kind in ("data", "string", "env"):
            self.data.append(written)
        self.kinds.add(kind)
        return _tagged(kind, *parts)


def builds_text(node: Node, bound: Bound = frozenset()) -> bool:
    """Whether it gives a string, of which the author may have written or escaped a part."""
    match node:
        case Literal():
            return type(node.value) is str
        case Placeholder():
            return node.is_text
        case Name():
            return node.name in bound
        case Operation(operator="+"):
            return any(builds_text(operand, bound) for operand in node.operands)
        case Operation(operator="?:"):
            return any(builds_text(branch, bound) for branch in node.operands[1:])
        case Call(name="orValue" | "optMap", target=Node() as target):
            return builds_text(node.arguments[-1], bound) or builds_text(target, bound)
        case Call(target=Node() as target) if node.name in _EDITS:
            return builds_text(target, bound)
        case Call(arguments=[Name(name=name), initial, body]) if _function(node) == "cel.bind":
            return builds_text(body, bound | {name} if builds_text(initial, bound) else bound - {name})
        case Call():
            return node.name in ("join", "format") or _function(node) in (*_ESCAPED, *_UNWRAPPED)
    return False


def untracked_text(node: Node) -> Iterator[Interpolation]:
    """Text that is built inside the node, and then passes through something that is not followed."""
    match node:
        case Call() if _function(node) in ("regex.replace", "dyn", "string", "bytes"):
            parts = node.arguments[::2]
        case Call(name="map" | "transformList" | "optMap"):
            parts = node.arguments[-1:]
        case Call(target=Node() as target) | Select(target=target):
            parts = [target]
        case ListOf():
            parts = [item for item, _ in node.items]
        case MapOf():
            parts = [value for _, value, _ in node.entries]
        case _:
            parts = []
    for part in parts:
        if builds_text(part):
            yield Interpolation(part, hands_on=False)
        else:
            yield from untracked_text(part)


def _fills_in(node: Call) -> bool:
    """Whether it puts data in the place of a clause or of a name."""
    match node:
        case Call(name="replace", target=target, arguments=[Literal(value=str(old)), new]):
            is_filled = isinstance(target, Call) and _fills_in(target)
            return is_filled or (bool(re.search(r"\w|\{\}", old)) and not isinstance(new, Literal))
    return node.name == "format"


def _is_mapped(node: Node) -> bool:
    return isinstance(node, ListOf) or (isinstance(node, Call) and node.name in ("map", "transformList"))


def _function(node: Node) -> str:
    """The full name of what a call calls."""
    if not isinstance(node, Call):
        return ""
    return ".".join([*(dotted_path(node.target) or ["?"] if node.target else []), node.name])


def _root(node: Node) -> str:
    while isinstance(node, Select):
        node = node.target
    return node.name if isinstance(node, Name) else ""


def _without(bound: Bound, variables: list[Node]) -> Bound:
    return bound - {variable.name for variable in variables if isinstance(variable, Name)}


def _as_string(node: Node) -> Node:
    return Operation(node.offset, "+", Literal(0, ""), _call("dyn", node))


def _call(name: str, argument: Node) -> Node:
    return Call(argument.offset, None, name, [argument])


def _like(call: Call, target: Node | None, *arguments: Node) -> Node:
    return Call(call.offset, target, call.name, list(arguments))


def _list(items: list[Node]) -> Node:
    return ListOf(0, [(item, False) for item in items])


def _tagged(kind: str, *parts: Node) -> Node:
    return _list([Literal(0, kind), *parts])
