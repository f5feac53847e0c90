"""Syntax tree to Python expression: names, selection, lists and maps, and the conversion of results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from flowless.cel import calls, code, operators, types
from flowless.cel.emitter import UNKNOWN, Emitter, Value, constant
from flowless.cel.lookups import OpenLoop
from flowless.cel.scope import Scope, unchecked_name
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
    path_text,
)
from flowless.cel.types import BOOL, STRING, Json, Type
from flowless.language.problems import did_you_mean
from flowless.runtime.cel import kinds
from flowless.runtime.cel.ops import make_map
from flowless.runtime.errors import EvaluationError

_TYPE_NAMES = {
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    *kinds.TYPE_NAMES.values(),
}
_KEY_KINDS = ("string", "int", "uint", "bool")


class Translator(Emitter):
    def __init__(self, scope: Scope, prefix: str, *, fast: bool, check: bool) -> None:
        super().__init__(prefix, fast=fast, check=check)
        self.scope = scope
        self.bound: Mapping[str, Value] = {}
        """The variables of the enclosing macros."""
        self.loops = 0
        """How many of those macros become comprehensions."""
        self.open_loops: list[OpenLoop] = []
        """Outermost first."""
        self.may_encode_bytes = False
        """Whether some part of the result may be bytes, which its conversion turns into base64."""

    @contextmanager
    def binding(self, variables: Mapping[str, Value]) -> Iterator[None]:
        outer = self.bound
        self.bound = {**outer, **variables}
        yield
        self.bound = outer

    def value(self, node: Node, output: bool = False) -> Value:
        """Translate a node.

        With `output`, the value is part of the result, and is converted for the caller. Lists, maps and
        macros hand that on to their parts, so that data which is merely passed along is never walked.
        """
        match node:
            case Literal():
                value = self.literal(node.value) or constant(node.value)
            case Name():
                value = self._named(node) or self._undeclared(node)
            case Select():
                value = self._named(node) or self._select(node)
            case Operation():
                value = operators.translate(self, node, output)
            case Call():
                value = calls.translate(self, node, output)
            case ListOf():
                value = self._list(node, output)
            case MapOf():
                value = self._map(node, output)
            case _:
                assert isinstance(node, Placeholder)
                value = self._placeholder(node)
        if self.names_operands and not value.is_constant and (name := path_text(node)):
            value = value._replace(name=name)
        return self._converted(value) if output else value

    def condition(self, node: Node, role: str) -> Value:
        return self.require(node, self.value(node), "bool", role)

    def container(self, node: Node, key: Value, read_at: int | None = None) -> Value:
        """Translate a node of which one key is read, at an offset, or else only tested for."""
        if not isinstance(node, Name):
            return self.value(node)
        if node.name not in self.scope.names or node.name in self.bound:
            return (self._named(node) or self._undeclared(node, is_container=True))._replace(name=node.name)
        if node.name == "env" and isinstance(key.constant, str):
            if read_at is None:
                self.scope.env_tested.add(key.constant)
            else:
                self.scope.env_read.setdefault(key.constant, read_at)
        return self.scope.variable(self, node.name, key)._replace(name=node.name)

    def _converted(self, value: Value) -> Value:
        known = value.type
        if known.json is Json.PLAIN:
            return value
        plain = Type(known.kind if known.kind in ("list", "map") else "dyn", Json.PLAIN)
        if known.json is Json.BUT_FOR_A_DOUBLE:
            if not self.scope.gives_json:
                return value._replace(type=plain)
            return self.apply("results.json_number", [value], plain)
        if known.kind == "map" and known.content().json is Json.PLAIN:
            return self.apply(self.scope.convert_keys, [value], plain)
        if known.kind == "optional" and known.content().json is Json.PLAIN:
            return Value(self.form("A.value", value), plain)
        self.may_encode_bytes |= known.may_be("bytes", "list", "map", "optional")
        return self.apply(self.scope.convert_value, [value], plain)

    def _named(self, node: Name | Select) -> Value | None:
        """The value of a name, which may have dots in it."""
        path = dotted_path(node)
        if not path or path[0] in self.bound:
            return self.bound[path[0]] if len(path) == 1 else None
        path[0] = path[0].removeprefix(".")
        identifier = ".".join(path)
        if identifier in self.scope.names:
            return self.scope.variable(self, identifier, None)
        if identifier in _TYPE_NAMES:
            return self.literal(kinds.Type(identifier))
        if not self.check and path[0] not in self.scope.names:
            return unchecked_name(self, path)
        return None

    def _undeclared(self, node: Name, is_container: bool = False) -> Value:
        names = [*self.scope.names, *self.bound, "true", "false", "null"]
        hint = did_you_mean("null" if node.name in ("None", "nil") else node.name, names)
        if not hint and (self.bound or is_container):
            hint = f"; the variables are {', '.join(sorted([*self.scope.names, *self.bound]))}"
        elif not hint:
            hint = f"; for text, add quotes inside the value: \"'{node.name}'\""
        return self.mistake(node, f'undeclared reference to "{node.name}"{hint}')

    def _placeholder(self, node: Placeholder) -> Value:
        self.scope.placeholders.setdefault(node.name, node.offset)
        env = Value(self.form("m.env"), types.map_of(STRING, STRING))
        text = self.apply("ops.select", [env, constant(node.name)], STRING, "A[B]")
        if node.is_text:
            return text
        self.scope.bare_placeholders.setdefault(node.name, node.offset)
        return self.call("scalars.typed_scalar", [text], Type("dyn", Json.BUT_FOR_A_DOUBLE, from_data=True))

    def lookup(self, node: Select, *, is_test: bool = False) -> tuple[Value, Value, Type]:
        """The container and key of a selection, and the type of what it finds."""
        key = self.value(node.key)
        target = self.container(node.target, key, None if is_test or node.optional else node.key.offset)
        known = target.type.content() if target.type.kind == "optional" else target.type
        as_list = known.may_be("list") and key.type.may_be("int", "uint")
        as_map = known.may_be("map") and key.type.may_be(*_KEY_KINDS, "double")
        if not (as_list or as_map):
            problem = f"no such overload: {known.kind}[{key.type.kind}]"
            if node.is_field and key.is_constant:
                problem = f'cannot select "{key.constant}" from a value that is {known.kind}, not a map'
            return self.mistake(node, problem), key, types.NOTHING
        field = known.fields.get(key.constant) if known.fields and isinstance(key.constant, str) else None
        return target, key, field or known.content()

    def _select(self, node: Select) -> Value:
        target, key, found = self.lookup(node)
        if node.optional and node.is_field:
            return self.apply(self.scope.optional_field, [target, key], types.optional_of(found))
        if node.optional or target.type.kind == "optional":
            return self.apply("ops.select_optional", [target, key], types.optional_of(found))
        if target.is_constant and type(target.constant) not in (list, dict):
            # Python warns of a subscript on such a literal.
            shortcut = ""
        elif key.type.kind == "string" and type(target.constant) is not list:
            shortcut = "A[B]"
        elif type(key.constant) is int and key.constant >= 0 and target.type.kind != "map":
            shortcut = "(T if type(T := A) is list else None)[B]"
        else:
            shortcut = ""
        return self.apply("ops.select", [target, key], found, shortcut)

    def presence(self, node: Select) -> Value:
        target, key, _ = self.lookup(node, is_test=True)
        shortcut = "B in A" if target.type.kind == "map" else "B in (T if type(T := A) is dict else None)"
        return self.apply(self.scope.presence, [target, key], BOOL, shortcut if key.is_constant else None)

    def _part(self, node: Node, optional: bool, output: bool) -> tuple[Value, Type]:
        """An item of a list or a value of a map, and the type of what it adds."""
        if not optional:
            value = self.value(node, output)
            return value, value.type
        value = self.require(node, self.value(node), "optional", "an entry marked with ?")
        return value, value.type.content()

    def _list(self, node: ListOf, output: bool) -> Value:
        codes, constants, item_types = [], [], []
        for item, optional in node.items:
            value, known = self._part(item, optional, output)
            codes.append(
                code.starred(self.form("rt.optionals.present(A)", value)) if optional else value.code
            )
            constants.append(UNKNOWN if optional else value.constant)
            item_types.append(known)
        folded = UNKNOWN if any(item is UNKNOWN for item in constants) else constants
        return Value(code.list_of(codes), types.list_of(types.either(item_types)), folded)

    def _map(self, node: MapOf, output: bool) -> Value:
        keys, values, value_types, marks = [], [], [], []
        for key_node, value_node, optional in node.entries:
            key = self.value(key_node)
            if not key.type.may_be(*_KEY_KINDS):
                key = self.require(key_node, key, "|".join(_KEY_KINDS), "a map key")
            value, known = self._part(value_node, optional, output)
            keys.append(key)
            values.append(value)
            value_types.append(known)
            marks.append(optional)
        key_type = types.either(key.type for key in keys) if keys else STRING
        fields = {
            key.constant: known
            for key, known in zip(keys, value_types, strict=True)
            if type(key.constant) is str
        }
        distinct_names = len(fields) == len(keys)
        result = types.map_of(key_type, types.either(value_types), fields if distinct_names else None)
        entries = list(zip(keys, values, marks, strict=True))
        if distinct_names and not any(marks):
            made = code.dict_of([key.code for key in keys], [value.code for value in values])
        else:
            pairs = [
                code.starred(self.form("rt.optionals.present_entry(A, B)", key, value))
                if optional
                else self.form("(A, B)", key, value)
                for key, value, optional in entries
            ]
            made = self.form("rt.ops.make_map(A, B)", code.list_of(pairs), constant(key_type.from_data))
        if any(marks) or not all(part.is_constant for part in keys + values):
            return Value(made, result)
        try:
            return Value(made, result, make_map((key.constant, value.constant) for key, value, _ in entries))
        except EvaluationError as error:
            return self.mistake(node, error.text)
