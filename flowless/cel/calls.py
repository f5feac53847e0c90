"""Translates calls of functions and methods."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from flowless.cel import code, library, macros, types
from flowless.cel.emitter import Value, constant, runtime_function
from flowless.cel.library import Overload
from flowless.cel.syntax import Call, ListOf, Literal, Node, Select, dotted_path
from flowless.cel.types import STRING, Type
from flowless.language.problems import did_you_mean
from flowless.runtime.cel import formatting
from flowless.runtime.errors import EvaluationError

if TYPE_CHECKING:
    from flowless.cel.translator import Translator

_FUNCTIONS = [*library.FUNCTIONS, *macros.FUNCTIONS]
_METHODS = [*library.METHODS, *macros.METHODS]
_NAMESPACES = {name.partition(".")[0] for name in _FUNCTIONS if "." in name}
_ELSEWHERE = {
    "length": "size",
    "len": "size",
    "count": "size",
    "str": "string",
    "toString": "string",
    "float": "double",
    "lower": "lowerAscii",
    "toLowerCase": "lowerAscii",
    "upper": "upperAscii",
    "toUpperCase": "upperAscii",
    "includes": "contains",
    "max": "math.greatest",
    "min": "math.least",
    "math.max": "math.greatest",
    "math.min": "math.least",
}
"""What other languages call our functions."""
_OTHER_CLAUSE = "rt.formatting.clause(T, B, C, D)"
_CLAUSES = {
    "s": f"T if type(T := A) is str else str(T) if type(T) is int else {_OTHER_CLAUSE}",
    "d": f"str(T) if type(T := A) is int else {_OTHER_CLAUSE}",
    "f": f"format(T, C) if type(T := A) is int or type(T) is float and T - T == 0 else {_OTHER_CLAUSE}",
}


def translate(translator: Translator, node: Call, output: bool) -> Value:
    name, target = _resolve(translator, node)
    arguments = node.arguments
    if macro := (macros.METHODS if target else macros.FUNCTIONS).get(name):
        if len(arguments) not in macro.counts:
            return _wrong_count(translator, node, name, macro.counts)
        return macro.translate(translator, node, output)
    if name == "format" and translator.fast and (text := _format(translator, target, arguments)):
        return text
    overloads = (library.METHODS if target else library.FUNCTIONS).get(name)
    if overloads is None:
        return translator.mistake(
            node, f'undeclared reference to function "{name}"{_advice(name, bool(target))}'
        )
    if name in library.ANY_COUNT and len(arguments) > 1:
        arguments = [ListOf(node.offset, [(argument, False) for argument in arguments])]
    if name == "fromFormData":
        arguments = _with_content_type(arguments)
    if len(arguments) not in overloads:
        return _wrong_count(translator, node, name, overloads)
    roles = [f"argument {position} of {name}()" for position in range(1, len(arguments) + 1)]
    if target:
        return _call(
            translator, overloads[len(arguments)], [target, *arguments], [f"the target of {name}()", *roles]
        )
    return _call(translator, overloads[len(arguments)], arguments, roles)


def _with_content_type(arguments: list[Node]) -> list[Node]:
    """A form's charset is in the type of the raw content that its text comes from."""
    match arguments:
        case [Select(target=content, key=Literal(value="rawData"), optional=False) as text]:
            key = Literal(text.offset, "contentType")
            found = Select(text.offset, content, key, is_field=False, optional=True)
            return [text, Call(text.offset, found, "orValue", [Literal(text.offset, "")])]
    return arguments


def _resolve(translator: Translator, node: Call) -> tuple[str, Node | None]:
    """The full name of the function, and its target if it is a method."""
    path = dotted_path(node.target) if node.target else []
    if len(path) == 1 and (namespace := path[0].removeprefix(".")) in _NAMESPACES:
        name = f"{namespace}.{node.name}"
        is_variable = path[0] in translator.bound or namespace in translator.scope.names
        if name in _FUNCTIONS or (translator.check and not is_variable):
            return name, None
    return node.name, node.target


def _advice(name: str, is_method: bool) -> str:
    if name == "now":
        return "; now is a variable, and takes no brackets"
    if name in ("reduce", "math.sum"):
        return "; to add up a list, write sum(list)"
    if name in _ELSEWHERE:
        return f'; did you mean "{_ELSEWHERE[name]}"?'
    if is_method and name in _FUNCTIONS:
        return f"; write {name}(value), not value.{name}()"
    if not is_method and name in _METHODS:
        return f"; write value.{name}(…), not {name}(value, …)"
    qualified = [function for function in _FUNCTIONS if function.endswith(f".{name}")]
    if qualified:
        return f'; did you mean "{qualified[0]}"?'
    return did_you_mean(name, _METHODS if is_method else _FUNCTIONS)


def _wrong_count(translator: Translator, node: Call, name: str, counts: Collection[int]) -> Value:
    expected = " or ".join(map(str, sorted(counts)))
    noun = "argument" if expected == "1" else "arguments"
    return translator.mistake(node, f"{name}() takes {expected} {noun}, not {len(node.arguments)}")


def _format(translator: Translator, target: Node | None, arguments: list[Node]) -> Value | None:
    """`"…".format([…])` with both written out, as one piece of code for each clause."""
    match target, arguments:
        case Literal(value=str(template)), [ListOf(items=items)]:
            try:
                clauses, end = formatting.clauses(template)
            except EvaluationError:
                return None
        case _:
            return None
    if len(clauses) != len(items) or any(optional for _, optional in items):
        return None
    values = [translator.value(item) for item, _ in items]
    from_data = constant(any(value.type.from_data for value in values))
    pieces = []
    for (before, verb, specification), value in zip(clauses, values, strict=True):
        operands = [value, constant(verb), constant(specification), from_data]
        pieces += [
            constant(before),
            translator.apply("formatting.clause", operands, STRING, _CLAUSES.get(verb)),
        ]
    pieces = [piece for piece in (*pieces, constant(end)) if piece.constant != ""]
    if all(piece.is_constant for piece in pieces):
        return constant("".join(piece.constant for piece in pieces))
    return Value(translator.form("''.join(A)", code.tuple_of([piece.code for piece in pieces])), STRING)


def _call(translator: Translator, overload: Overload, nodes: list[Node], roles: list[str]) -> Value:
    given = [translator.value(node) for node in nodes]
    operands = [
        translator.require(*parts) for parts in zip(nodes, given, overload.parameters, roles, strict=True)
    ]
    for position, validator in overload.validators:
        if translator.check and position < len(operands) and operands[position].is_constant:
            try:
                runtime_function(validator)(operands[position].constant)
            except EvaluationError as error:
                translator.mistake(nodes[position], error.text)
    result = overload.result
    if isinstance(result, str):
        result = types.of_kind(result)
    elif not isinstance(result, Type):
        origins = zip(operands, given, strict=True)
        result = result(*[operand.type._replace(from_data=raw.type.from_data) for operand, raw in origins])
    if overload.shortcut and translator.fast and not given[0].is_constant:
        checked_by_python = given[0].type.may_be(*overload.parameters[0].split("|"))
        if checked_by_python:
            return Value(translator.shortcut(overload.shortcut, given[0], *operands[1:]), result)
    operands += map(constant, overload.fixed)
    if overload.knows_data:
        operands.append(constant(any(value.type.from_data for value in given)))
    return (translator.apply if overload.folds else translator.call)(overload.helper, operands, result)
