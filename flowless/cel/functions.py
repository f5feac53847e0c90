"""Wraps a translated expression in a Python function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flowless.cel import types
from flowless.cel.emitter import Value, alias, name, runtime_module, signature
from flowless.cel.errors import ExpressionError
from flowless.cel.parser import parse
from flowless.cel.scope import BindingsScope, MessageScope, Scope
from flowless.cel.syntax import Node
from flowless.cel.translator import Translator

# The fast translation nests several brackets at each level, and Python's parser allows 200.
_MAX_FAST_DEPTH = 32
_ALWAYS_FITTING_DEPTH = 16


@dataclass(frozen=True)
class Function:
    """An expression as Python statements, with what it reads."""

    translation: Translation
    env: frozenset[str]
    """The names read as `env.NAME`, `env["NAME"]` or in `has`."""
    env_required: Mapping[str, int]
    """The offset of each name of `env` that is read, and that the expression nowhere tests for."""
    placeholders: Mapping[str, int]
    """The offset of each `${NAME}`."""
    bare_placeholders: Mapping[str, int]
    """Those that stand outside a string."""
    all_env: bool
    """Whether `env` is used whole, or with a computed key."""
    templates: frozenset[str]
    all_templates: bool
    """Whether the id of a template is computed."""
    is_constant: bool
    constant: Any
    """The converted result, if `is_constant`."""

    @property
    def statements(self) -> list[ast.stmt]:
        """Imports, constants and definitions, for the top level of a module."""
        return self.translation.statements


def compile_function(
    source: str,
    name: str,
    *,
    result: str = "json",
    extra: Iterable[str] = (),
    message: bool = True,
    context: str = "",
) -> Function:
    """Compile to `def <name>(m, *extra)`, where `m` is a flow's message. Raises ExpressionError.

    `result` is "json", "bool", "text" (a string as it is, else JSON) or "list". Without `message`, only
    `now`, `env` and the extras are in scope. The function raises only EvaluationError, whose text starts
    with `context`.
    """
    scope = MessageScope(extra, message=message)
    translation = Translation(source, name, scope, _RESULTS[result], context, check=True)
    value = translation.value
    return Function(
        translation=translation,
        env=frozenset({*scope.env_read, *scope.env_tested}),
        env_required={key: offset for key, offset in scope.env_read.items() if key not in scope.env_tested},
        placeholders=scope.placeholders,
        bare_placeholders=scope.bare_placeholders,
        all_env=scope.all_env,
        templates=frozenset(scope.templates),
        all_templates=scope.all_templates,
        is_constant=value.is_constant,
        constant=value.constant if value.is_constant else None,
    )


def compile_expression(
    source: str, *, variables: Iterable[str] = (), check: bool = True
) -> Callable[..., Any]:
    """Compile a CEL expression to a function of a dict of variables.

    `variables` declares names beside `body`, `vars`, `env`, `eventID`, `correlationID` and `now`.
    `check=False` leaves unknown names and type errors to run time. Raises ExpressionError; the function
    raises EvaluationError.
    """
    if isinstance(variables, str):
        raise TypeError(f"variables is a list of names, as in [{variables!r}]")
    function = Translation(source, "expression", BindingsScope(variables), _converted, "", check=check).load()
    function.__defaults__ = ({},)
    function.__doc__ = source
    return function


def _converted(translator: Translator, tree: Node) -> Value:
    return translator.value(tree, output=True)


def _condition(translator: Translator, tree: Node) -> Value:
    value = translator.value(tree)
    if value.type.kind == "bool":
        return value
    return translator.require(Node(0), value, "bool", "the condition")


def _text(translator: Translator, tree: Node) -> Value:
    value = _converted(translator, tree)
    return value if value.type.kind == "string" else translator.apply("values.to_text", [value], types.STRING)


def _list(translator: Translator, tree: Node) -> Value:
    return translator.require(Node(0), _converted(translator, tree), "list", "the result")


_RESULTS = {"json": _converted, "bool": _condition, "text": _text, "list": _list}


class Translation:
    """Checks an expression at once, and writes its function when that is first asked for."""

    def __init__(
        self,
        source: str,
        function: str,
        scope: Scope,
        finish: Callable[[Translator, Node], Value],
        context: str,
        *,
        check: bool,
    ) -> None:
        self._function, self._finish, self._context = function, finish, context
        try:
            self._tree = tree = parse(source, placeholders=isinstance(scope, MessageScope))
            self._first = Translator(scope, f"{function}_c", fast=tree.depth <= _MAX_FAST_DEPTH, check=check)
            self.value = finish(self._first, tree)
        except ExpressionError as error:
            raise ExpressionError(error.message, error.offset, source) from None
        if tree.depth > _ALWAYS_FITTING_DEPTH and not _fits_python(self.statements):
            raise ExpressionError(
                "the expression is nested too deeply; split it over several steps", 0, source
            )

    @cached_property
    def statements(self) -> list[ast.stmt]:
        first, scope, code = self._first, self._first.scope, self.value.code
        body: list[ast.stmt] = []
        if scope.reads_now:
            body.append(ast.Assign([ast.Name("now", ast.Store())], first.form(scope.clock), lineno=1))
        definitions = []
        if first.needs_exact:
            exact = f"{self._function}_exact"
            parameters = [*scope.parameters, *(["now"] if scope.reads_now else [])]
            definitions.append(_function(exact, parameters, self._exact_body()))
            retry = ast.Call(name(exact), [name(parameter) for parameter in parameters], [])
            body.append(_attempt(code, None, [ast.Return(retry)]))
        else:
            body.append(ast.Return(code) if self.value.is_constant else _reporting(code, self._context))
        main = _function(self._function, scope.parameters, body)
        return [*_preamble(main, first.globals, first.helpers), *definitions, main]

    def _exact_body(self) -> list[ast.stmt]:
        second = Translator(self._first.scope, f"{self._function}_e", fast=False, check=self._first.check)
        code = self._finish(second, self._tree).code
        # It runs only after an error, so a cold start does not pay for its imports and constants.
        return [*_preamble(code, second.globals, second.helpers), _reporting(code, self._context)]

    def load(self) -> Callable[..., Any]:
        """The function itself, in this process."""
        module = ast.Module(self.statements, [])
        for node in _walk(module):
            if node._attributes:
                node.lineno = node.end_lineno = 1
                node.col_offset = node.end_col_offset = 0
        namespace: dict[str, Any] = {}
        exec(compile(module, "<expression>", "exec"), namespace)
        function: Callable[..., Any] = namespace[self._function]
        return function


def _fits_python(statements: list[ast.stmt]) -> bool:
    try:
        ast.parse(ast.unparse(ast.Module(statements, [])))
    except (SyntaxError, RecursionError, MemoryError):
        return False
    return True


def _preamble(code: ast.AST, constants: Mapping[str, ast.expr], helpers: set[str]) -> list[ast.stmt]:
    """The imports and constants that the code still uses, now that folding and shortcuts are done."""
    if not helpers:
        return []
    used = _names(code)
    assignments: list[ast.stmt] = []
    for identifier, value in constants.items():
        if identifier in used:
            used |= _names(value)
            assignments.append(ast.Assign([ast.Name(identifier, ast.Store())], value, lineno=1))
    return [*(_import(helper) for helper in sorted(helpers) if alias(helper) in used), *assignments]


def _names(code: ast.AST) -> set[str]:
    return {node.id for node in _walk(code) if type(node) is ast.Name}


def _walk(code: ast.AST) -> list[Any]:
    """The nodes that `ast.walk` gives, several times as fast: this is much of a compile's time."""
    nodes = [code]
    for node in nodes:
        for field in vars(node).values():
            if type(field) is list:
                nodes += [item for item in field if isinstance(item, ast.AST)]
            elif isinstance(field, ast.AST):
                nodes.append(field)
    return nodes


def _import(helper: str) -> ast.stmt:
    module, function = helper.split(".")
    return ast.ImportFrom(runtime_module(module), [ast.alias(function, alias(helper))], 0)


def _attempt(code: ast.expr, error: str | None, handler: list[ast.stmt]) -> ast.stmt:
    return ast.Try([ast.Return(code)], [ast.ExceptHandler(name("Exception"), error, handler)], [], [])


def _reporting(code: ast.expr, context: str) -> ast.stmt:
    failure = ast.Call(name(alias("ops.failure")), [name("error"), ast.Constant(context)], [])
    return _attempt(code, "error", [_import("ops.failure"), ast.Raise(failure, ast.Constant(None))])


def _function(function: str, parameters: list[str], body: list[ast.stmt]) -> ast.stmt:
    return ast.FunctionDef(function, signature(parameters), body, [], lineno=1)
