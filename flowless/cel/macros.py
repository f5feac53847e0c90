"""Translates the calls that need more than the values of their arguments, such as loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from flowless.cel import lookups, operators, types
from flowless.cel.code import Code, fill, tuple_of
from flowless.cel.emitter import Value, constant
from flowless.cel.errors import ExpressionError
from flowless.cel.syntax import Call, Name, Node, Operation, Select
from flowless.cel.types import BOOL, INT, STRING, Type

if TYPE_CHECKING:
    from flowless.cel.translator import Translator

MAX_LOOPS = 20
"""Comprehensions inside each other, generators aside. Python 3.13.0 crashes as it compiles 22."""


def _variable(node: Node, macro: str) -> str:
    if not isinstance(node, Name) or node.name.startswith("."):
        raise ExpressionError(f"{macro}() needs the name of a variable here", node.offset)
    return node.name


def _target(translator: Translator, node: Call, accepted: str) -> Value:
    assert node.target is not None
    return translator.require(node, translator.value(node.target), accepted, f"the target of {node.name}()")


class _Loop:
    """The `for` clause of a macro over a list or map, with one variable or two."""

    def __init__(self, translator: Translator, node: Call, count: int) -> None:
        assert node.target is not None
        self._translator = translator
        self._macro = node.name
        self._open = lookups.OpenLoop(translator.bound, [])
        names = [_variable(argument, node.name) for argument in node.arguments[:count]]
        if len(set(names)) < count:
            raise ExpressionError(
                f"the variables of {node.name}() need different names", node.arguments[1].offset
            )
        target = translator.value(node.target)
        if not target.type.may_be("list", "map"):
            target = translator.require(node, target, "list|map", f"the target of {node.name}()")
        self._source, self._is_fixed = target.code, target.is_constant
        if count == 2 or target.type.kind != "list":
            helper = "ops.entries" if count == 2 else "ops.elements"
            self._source = translator.call(helper, [target, constant(node.name)], types.DYN).code
        # Python allows no `:=` in the iterable of a comprehension.
        self._hoisted = translator.local() if ":=" in self._source.text else None
        self._locals = [translator.local() for _ in names]
        self.variables = {
            variable: Value(local, known)
            for variable, local, known in zip(
                names, self._locals, _variable_types(target.type, count), strict=True
            )
        }

    def value(self, node: Node, output: bool = False) -> Value:
        translator = self._translator
        outer = translator.loops
        translator.loops += self._macro not in ("all", "exists")
        if translator.loops > MAX_LOOPS:
            raise ExpressionError(f"macros are nested deeper than the limit of {MAX_LOOPS}", node.offset)
        translator.open_loops.append(self._open)
        with translator.binding(self.variables):
            value = translator.value(node, output)
        translator.open_loops.pop()
        translator.loops = outer
        return value

    def condition(self, node: Node) -> Code:
        return self._translator.require(
            node, self.value(node), "bool", f"the condition of {self._macro}()"
        ).code

    def matches(self, node: Node) -> tuple[Code, bool]:
        """For `key(item) == other` inside another macro, the list of the items that match, and True.

        For anything else, the condition, and False.
        """
        translator = self._translator
        may_join = translator.fast and translator.open_loops and len(self.variables) == 1
        if not (may_join and isinstance(node, Operation) and node.operator == "==") or self._is_fixed:
            return self.condition(node), False
        (item,) = self.variables.values()
        sides = [self.value(operand) for operand in node.operands]
        test = operators.equality(translator, node, *sides)
        wanted, key = sorted(sides, key=lambda side: lookups.reads(side.code, item))
        # Numbers that are not from data compare as doubles, which an index does not.
        is_exact = any(side.type.from_data or side.type.kind == "string" for side in sides)
        if is_exact and not lookups.reads(wanted.code, item) and not wanted.is_constant:
            pairs = self._with_source(self.collect("[(A, B) for …]", None, key, item))
            if translator.loops < MAX_LOOPS and (
                found := lookups.search(translator, "Groups", pairs, wanted)
            ):
                self._hoisted, translator.needs_exact = None, True
                return found, True
        return test.code, False

    def collect(self, template: str, condition: Code | None, *items: Value | Code) -> Code:
        """Fill a comprehension, whose items are `A` and `B`, and where `for …` stands for its clauses."""
        target = self._locals[0] if len(self._locals) == 1 else tuple_of(self._locals)
        clauses = {"C": target, "D": self._hoisted or self._source, **({"E": condition} if condition else {})}
        codes = [item.code if isinstance(item, Value) else item for item in items]
        template = template.replace("…", "C in D if E" if condition else "C in D")
        return fill(template, dict(zip("AB", codes, strict=False), **clauses))

    def finish(self, code: Code, result: Type) -> Value:
        code = self._with_source(code)
        if self._open.indexes:
            code = self._translator.form("A[-1]", tuple_of([*self._open.indexes, code]))
        return Value(code, result)

    def _with_source(self, code: Code) -> Code:
        if self._hoisted:
            return self._translator.form("(A := B, C)[1]", self._hoisted, self._source, code)
        return code


def _variable_types(target: Type, count: int) -> list[Type]:
    if target.kind == "list":
        return [INT, target.content()][-count:]
    if target.kind == "map":
        return [target.keys(), target.content()][:count]
    if count == 1:
        return [target.content()]
    return [types.either([INT, target.keys()]), target.content()]


def _quantifier(translator: Translator, node: Call, output: bool) -> Value:
    loop = _Loop(translator, node, len(node.arguments) - 1)
    exists, last = node.name == "exists", node.arguments[-1]
    test, is_list = loop.matches(last) if exists else (loop.condition(last), False)
    if is_list:
        return loop.finish(translator.form("len(A) > 0", test), BOOL)
    if not translator.fast:
        tests = loop.collect("(lambda: A for …)", None, test)
        return loop.finish(translator.form("rt.ops.decide(A, B)", constant(exists), tests), BOOL)
    hits = loop.collect("(True for …)", test if exists else translator.form("not A", test))
    return loop.finish(translator.shortcut("next(A, False)" if exists else "not next(A, False)", hits), BOOL)


def _exists_one(translator: Translator, node: Call, output: bool) -> Value:
    loop = _Loop(translator, node, len(node.arguments) - 1)
    test, is_list = loop.matches(node.arguments[-1])
    hits = test if is_list else loop.collect("[True for …]", test)
    return loop.finish(translator.form("len(A) == 1", hits), BOOL)


def _filter(translator: Translator, node: Call, output: bool) -> Value:
    loop = _Loop(translator, node, 1)
    (item,) = loop.variables.values()
    test, is_list = loop.matches(node.arguments[1])
    kept = test if is_list else loop.collect("[A for …]", test, item)
    return loop.finish(kept, types.list_of(item.type))


def _transformation(translator: Translator, node: Call, output: bool) -> tuple[_Loop, Code | None, Value]:
    count = 1 if node.name == "map" else 2
    loop = _Loop(translator, node, count)
    condition = loop.condition(node.arguments[count]) if len(node.arguments) > count + 1 else None
    return loop, condition, loop.value(node.arguments[-1], output)


def _to_list(translator: Translator, node: Call, output: bool) -> Value:
    loop, condition, item = _transformation(translator, node, output)
    return loop.finish(loop.collect("[A for …]", condition, item), types.list_of(item.type))


def _to_map(translator: Translator, node: Call, output: bool) -> Value:
    loop, condition, item = _transformation(translator, node, output)
    key, _ = loop.variables.values()
    template = "{A: B for …}" if key.type == STRING else "rt.ops.make_map([(A, B) for …])"
    code = loop.collect(template, condition, key, item)
    return loop.finish(code, types.map_of(key.type, item.type))


def _to_entries(translator: Translator, node: Call, output: bool) -> Value:
    loop, condition, entry = _transformation(translator, node, output)
    entry = translator.require(node.arguments[-1], entry, "map", "an entry of transformMapEntry()")
    code = loop.collect("rt.lists.merge([A for …])", condition, entry)
    return loop.finish(code, types.map_of(entry.type.keys(), entry.type.content()))


def _body(translator: Translator, node: Call, argument: Type) -> tuple[Code, Value]:
    """The parameter and body of the function that `macro(variable, body)` describes."""
    local = translator.local()
    with translator.binding({_variable(node.arguments[0], node.name): Value(local, argument)}):
        return local, translator.value(node.arguments[1])


def _sort_by(translator: Translator, node: Call, output: bool) -> Value:
    items = _target(translator, node, "list")
    parameter, key = _body(translator, node, items.type.content())
    return Value(translator.form("rt.lists.sort_by(A, lambda B: C)", items, parameter, key), items.type)


def _optional_map(translator: Translator, node: Call, output: bool) -> Value:
    optional = _target(translator, node, "optional")
    parameter, body = _body(translator, node, optional.type.content())
    if node.name == "optMap":
        body = translator.call("kinds.Optional", [body], types.optional_of(body.type))
    body = translator.require(node.arguments[1], body, "optional", "the result of optFlatMap()")
    return Value(
        translator.form("rt.optionals.flat_map(A, lambda B: C)", optional, parameter, body),
        body.type,
    )


def _or(translator: Translator, node: Call, output: bool) -> Value:
    optional = _target(translator, node, "optional")
    other = translator.require(node, translator.value(node.arguments[0]), "optional", "the argument of or()")
    code = translator.form("rt.optionals.or_else(A, lambda: B)", optional, other)
    return Value(code, types.either([optional.type, other.type]))


def _or_value(translator: Translator, node: Call, output: bool) -> Value:
    default = translator.value(node.arguments[0], output)
    if (
        translator.fast
        and default.is_constant
        and (found := _field_or_default(translator, node.target, default))
    ):
        return found
    optional = _target(translator, node, "optional")
    code = translator.form("rt.optionals.or_value(A, lambda: B)", optional, default)
    return Value(code, types.either([optional.type.content(), default.type]))


def _field_or_default(translator: Translator, node: Node | None, default: Value) -> Value | None:
    """`data.?a.?b.orValue(default)` as calls of `dict.get`, with no optionals made on the way."""
    path: list[Select] = []
    while isinstance(node, Select) and node.is_field:
        path.insert(0, node)
        node = node.target
    while path and not path[0].optional:
        path.pop(0)
    if not path or not isinstance(node, Name):
        return None
    target, key, found = translator.lookup(path[0])
    if not target.type.json or (len(path) > 1 and found.kind != "dyn"):
        return None
    code = target.code
    for step in path[1:]:
        code = translator.shortcut("dict.get(A, B, {})", code, key)
        key, found = translator.value(step.key), found.content()
    code = translator.shortcut("dict.get(A, B, C)", code, key, default)
    return Value(code, types.either([found, default.type]))


def _has(translator: Translator, node: Call, output: bool) -> Value:
    (field,) = node.arguments
    if not isinstance(field, Select) or not field.is_field or field.optional:
        raise ExpressionError(
            'has() takes a field, as in has(body.id); for a key, write "id" in body', node.offset
        )
    return translator.presence(field)


def _bind(translator: Translator, node: Call, output: bool) -> Value:
    variable = _variable(node.arguments[0], "cel.bind")
    initial = translator.value(node.arguments[1])
    local = translator.local()
    use = local if translator.fast else translator.form("A()", local)
    with translator.binding({variable: Value(use, initial.type)}):
        body = translator.value(node.arguments[2], output)
    if translator.fast:
        return Value(translator.shortcut("(A := B, C)[1]", local, initial, body), body.type)
    return Value(translator.form("(lambda A: C)(rt.ops.once(lambda: B))", local, initial, body), body.type)


def _dyn(translator: Translator, node: Call, output: bool) -> Value:
    value = translator.value(node.arguments[0])
    return translator.apply("ops.same", [value], Type("dyn", value.type.json, value.type.from_data))


def _to_json(translator: Translator, node: Call, output: bool) -> Value:
    # Where results are JSON, their conversion serves here too, and data is not walked.
    converted = translator.scope.gives_json
    value = translator.value(node.arguments[0], converted)
    return translator.apply("values.to_json" if converted else "encoders.json_text", [value], STRING)


def _template(translator: Translator, node: Call, output: bool) -> Value:
    scope = translator.scope
    if not scope.renders_templates:
        return translator.mistake(node, "templateResource() needs the message of a flow")
    argument = translator.value(node.arguments[0])
    identifier = translator.require(node, argument, "string", "the argument of templateResource()")
    if identifier.is_constant:
        scope.templates.add(identifier.constant)
    else:
        scope.all_templates = True
    return Value(translator.form("m.render(A)", identifier), STRING)


class Macro(NamedTuple):
    translate: Callable[[Translator, Call, bool], Value]
    counts: tuple[int, ...]


METHODS = {
    "all": Macro(_quantifier, (2, 3)),
    "exists": Macro(_quantifier, (2, 3)),
    "exists_one": Macro(_exists_one, (2, 3)),
    "existsOne": Macro(_exists_one, (2, 3)),
    "filter": Macro(_filter, (2,)),
    "map": Macro(_to_list, (2, 3)),
    "transformList": Macro(_to_list, (3, 4)),
    "transformMap": Macro(_to_map, (3, 4)),
    "transformMapEntry": Macro(_to_entries, (3, 4)),
    "sortBy": Macro(_sort_by, (2,)),
    "optMap": Macro(_optional_map, (2,)),
    "optFlatMap": Macro(_optional_map, (2,)),
    "or": Macro(_or, (1,)),
    "orValue": Macro(_or_value, (1,)),
}
FUNCTIONS = {
    "has": Macro(_has, (1,)),
    "cel.bind": Macro(_bind, (3,)),
    "dyn": Macro(_dyn, (1,)),
    "toJson": Macro(_to_json, (1,)),
    "templateResource": Macro(_template, (1,)),
}
