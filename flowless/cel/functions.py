"""Wraps a translated expression in a Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from flowless.cel import types
from flowless.cel.code import Code, helper, literal
from flowless.cel.emitter import Value, runtime_module
from flowless.cel.errors import ExpressionError
from flowless.cel.parser import parse
from flowless.cel.scope import BindingsScope, MessageScope, Scope
from flowless.cel.syntax import Node
from flowless.cel.translator import Translator

# The fast translation nests several brackets at each level, and Python's parser allows 200.
_MAX_FAST_DEPTH = 32
_ALWAYS_FITTING_DEPTH = 16
_FAILURE = "ops.failure"


class ExpressionFunction(NamedTuple):
    """An expression as a Python function, with what it reads."""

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


def compile_function(
    source: str,
    name: str,
    *,
    result: str = "json",
    extra: Iterable[str] = (),
    message: bool = True,
    context: str = "",
) -> ExpressionFunction:
    """Compile to `def <name>(m, *extra)`, where `m` is a flow's message. Raises ExpressionError.

    `result` is "json", "bool", "text" (a string as it is, else JSON), "list", "content" (bytes, else JSON)
    or "binary" (JSON with bytes at any depth). Without `message`, only `now`, `env` and the extras are in
    scope. The function raises only EvaluationError, whose text starts with `context`.
    """
    scope = MessageScope(extra, message=message)
    translation = Translation(source, name, scope, _RESULTS[result], context, check=True)
    value = translation.value
    return ExpressionFunction(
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


def _content(translator: Translator, tree: Node) -> Value:
    value = _converted(translator, tree)
    if value.type.kind != "dyn" or not translator.may_encode_bytes:
        return value
    return translator.apply("results.bytes_or_json", [translator.value(tree)], types.DYN)


def _binary(translator: Translator, tree: Node) -> Value:
    value = _converted(translator, tree)
    if not translator.may_encode_bytes:
        return value
    return translator.apply("results.json_with_bytes", [translator.value(tree)], types.DYN)


_RESULTS = {
    "json": _converted,
    "content": _content,
    "binary": _binary,
    "bool": _condition,
    "text": _text,
    "list": _list,
}


class Definitions(NamedTuple):
    """Statements for the top level of a module."""

    text: str
    helpers: frozenset[str]
    """Those that the module must import first."""
    late_helpers: frozenset[str]
    """Those that the text imports by itself, after an error."""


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
        tree: Node | None = None,
    ) -> None:
        self._function, self._finish, self.context, self._source = function, finish, context, source
        try:
            self.tree = tree = tree or parse(source, placeholders=isinstance(scope, MessageScope))
            self._first = Translator(scope, f"{function}_c", fast=tree.depth <= _MAX_FAST_DEPTH, check=check)
            self.value = finish(self._first, tree)
        except ExpressionError as error:
            raise ExpressionError(error.message, error.offset, source) from None
        if tree.depth > _ALWAYS_FITTING_DEPTH and not _fits_python(self.definitions.text):
            raise ExpressionError(
                "the expression is nested too deeply; split it over several steps", 0, source
            )

    def rewritten(self, function: str, tree: Node) -> Translation:
        """A function of the message for a tree made from this one. Bytes in its result stay bytes."""
        scope = MessageScope((), message=True)
        return Translation(self._source, function, scope, _binary, self.context, check=True, tree=tree)

    @property
    def gives_bytes(self) -> bool:
        if self.value.type.kind != "dyn" or not self._first.may_encode_bytes:
            return False
        return Translator(self._first.scope, "", fast=False, check=True).value(self.tree).type.kind == "bytes"

    @cached_property
    def definitions(self) -> Definitions:
        first, scope, code = self._first, self._first.scope, self.value.code
        clock = first.form(scope.clock) if scope.reads_now else Code("")
        helpers, lines = _needs(code.uses | clock.uses, first.constants)
        late = frozenset([] if self.value.is_constant else [_FAILURE])
        if first.needs_exact:
            parameters = [*scope.parameters, *(["now"] if scope.reads_now else [])]
            exact = f"{self._function}_exact({', '.join(parameters)})"
            late, exact_body = self._exact_body()
            lines += _function(exact, exact_body)
            body = ["try:", f"    return {code.text}", "except Exception:", f"    return {exact}"]
        else:
            body = [f"return {code.text}"] if self.value.is_constant else self._reporting(code)
        if scope.reads_now:
            body.insert(0, f"now = {clock.text}")
        lines += _function(f"{self._function}({', '.join(scope.parameters)})", body)
        return Definitions("\n".join(lines), helpers, late)

    @property
    def module(self) -> str:
        """A module with nothing but this function."""
        return "\n".join([*imports(self.definitions.helpers), self.definitions.text])

    def load(self) -> Callable[..., Any]:
        """The function itself, in this process."""
        namespace: dict[str, Any] = {}
        exec(compile(self.module, "<expression>", "exec"), namespace)
        function: Callable[..., Any] = namespace[self._function]
        return function

    def _exact_body(self) -> tuple[frozenset[str], list[str]]:
        second = Translator(self._first.scope, f"{self._function}_e", fast=False, check=self._first.check)
        second.names_operands = True
        code = self._finish(second, self.tree).code
        helpers, constants = _needs(code.uses, second.constants)
        # It runs only after an error, so a cold start does not pay for its imports and constants.
        return helpers | {_FAILURE}, [*imports(helpers), *constants, *self._reporting(code)]

    def _reporting(self, code: Code) -> list[str]:
        return [
            "try:",
            f"    return {code.text}",
            "except Exception as error:",
            f"    {imports([_FAILURE])[0]}",
            f"    raise {helper(_FAILURE).text}(error, {literal(self.context).text}) from None",
        ]


def imports(helpers: Iterable[str]) -> list[str]:
    by_module: dict[str, list[str]] = {}
    for path in sorted(helpers):
        by_module.setdefault(runtime_module(path), []).append(f"{path.split('.')[1]} as {helper(path).text}")
    return [f"from {module} import {', '.join(names)}" for module, names in by_module.items()]


def _needs(uses: frozenset[str], constants: Mapping[str, Code]) -> tuple[frozenset[str], list[str]]:
    """The helpers that code needs, and the statements that make its constants."""
    used = {identifier: value for identifier, value in constants.items() if identifier in uses}
    helpers = uses.difference(used).union(*[value.uses for value in used.values()])
    return helpers, [f"{identifier} = {value.text}" for identifier, value in used.items()]


def _function(signature: str, body: list[str]) -> list[str]:
    return ["", f"def {signature}:", *[f"    {line}" for line in body]]


def _fits_python(source: str) -> bool:
    try:
        compile(source, "<expression>", "exec")
    except (SyntaxError, RecursionError, MemoryError):
        return False
    return True
