"""Typed pieces of Python, the folding of constants, and the checks of kinds."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

from flowless.cel import code, types
from flowless.cel.code import Code
from flowless.cel.errors import ExpressionError
from flowless.cel.syntax import Node
from flowless.cel.types import Type
from flowless.runtime.cel import kinds

UNKNOWN: Any = object()

_MAX_FOLDED_LENGTH = 4096
_BOXES = {
    "uint": "kinds.Uint",
    "type": "kinds.Type",
    "timestamp": "times.Timestamp",
    "duration": "times.Duration",
}
_CLASSES = {"string": "str", "bool": "bool", "list": "list", "map": "dict", "bytes": "bytes", "int": "int"}
_TEMPORARIES = {"T": "A", "U": "B"}


class Value(NamedTuple):
    """A translated expression."""

    code: Code
    type: Type
    constant: Any = UNKNOWN
    name: str = ""
    """As an error calls it, if it is a variable or a path into one."""

    @property
    def is_constant(self) -> bool:
        return self.constant is not UNKNOWN


def constant(value: Any) -> Value:
    """A scalar that Python has a literal for."""
    return Value(code.literal(value), types.of_kind(kinds.kind_of(value)), value)


def runtime_module(helper: str) -> str:
    """The module of a helper, which is named as `module.function`."""
    module = helper.partition(".")[0]
    return f"flowless.runtime.{'' if module in ('values', 'scalars') else 'cel.'}{module}"


def runtime_function(helper: str) -> Any:
    return getattr(import_module(runtime_module(helper)), helper.partition(".")[2])


class Emitter:
    """The state of one translation of one expression.

    An expression is translated twice. The *fast* code uses Python's own operators, and either gives CEL's
    result or raises something. When it raises, the *exact* code runs: it calls a helper for every step,
    lets `&&`, `||`, `all` and `exists` absorb errors, and names the key or operation that failed.
    """

    names_operands = False
    """Set for the exact code that runs only after an error, so that success pays nothing for it."""

    def __init__(self, prefix: str, *, fast: bool, check: bool) -> None:
        self.fast = fast
        self.check = check
        self.needs_exact = False
        """Whether the code took a shortcut, so that its errors mean nothing."""
        self.constants: dict[str, Code] = {}
        self._prefix = prefix
        self._locals = 0

    def local(self) -> Code:
        self._locals += 1
        return code.name(f"v{self._locals}")

    def form(self, template: str, *operands: Value | Code) -> Code:
        """Fill a template, whose `A`, `B`… are the operands. `T := A` and `U := B` keep one for later."""
        codes = [operand.code if isinstance(operand, Value) else operand for operand in operands]
        slots = dict(zip("ABCDEF", codes, strict=False))
        for temporary, operand in _TEMPORARIES.items():
            if f"{temporary} := {operand})" in template and slots[operand].is_name:
                template, slots[temporary] = template.replace(f"{temporary} := ", ""), slots[operand]
            elif f"{temporary} :=" in template:
                slots[temporary] = self.local()
        return code.fill(template, slots)

    def shortcut(self, template: str, *operands: Value | Code) -> Code:
        """Fill a template that is right only when it raises nothing."""
        self.needs_exact = True
        return self.form(template, *operands)

    def apply(self, helper: str, operands: list[Value], result: Type, shortcut: str | None = None) -> Value:
        """Call a pure helper: now, if the operands are constants; else at run time, or use the shortcut."""
        if all(operand.is_constant for operand in operands):
            try:
                folded = self.literal(runtime_function(helper)(*[operand.constant for operand in operands]))
            except Exception:
                # The error belongs to run time, where `||` or `?:` may make it irrelevant.
                folded = None
            if folded:
                return Value(folded.code, result, folded.constant)
        elif shortcut and self.fast:
            return Value(self.shortcut(shortcut, *operands), result)
        return self.call(helper, operands, result)

    def call(self, helper: str, operands: list[Value], result: Type) -> Value:
        callee, arguments = code.helper(helper), [operand.code for operand in operands]
        if self.names_operands and any(operand.name for operand in operands):
            names = code.tuple_of([code.literal(operand.name) for operand in operands])
            callee, arguments = code.helper("operands.named"), [callee, names, *arguments]
        return Value(code.call(callee, arguments), result)

    def literal(self, value: Any) -> Value | None:
        """Code for a scalar, unless it is long or has no short form."""
        kind = kinds.kind_of(value)
        if kind in _BOXES:
            identifier = f"{self._prefix}_{len(self.constants)}"
            content = constant(int(value) if kind == "uint" else value.value)
            self.constants[identifier] = self.call(_BOXES[kind], [content], types.DYN).code
            return Value(Code(identifier, uses=frozenset([identifier])), types.of_kind(kind), value)
        if kind in ("string", "bytes"):
            return constant(value) if len(value) <= _MAX_FOLDED_LENGTH else None
        return constant(value) if kind in ("null", "bool", "int", "double") else None

    def mistake(self, node: Node, message: str) -> Value:
        """Refuse the expression; without checks, fail when this part of it is evaluated."""
        if self.check:
            raise ExpressionError(message, node.offset)
        return self.call("ops.fail", [constant(message)], types.NOTHING)

    def require(self, node: Node, value: Value, accepted: str, role: str) -> Value:
        """The value, which must be of one of the `|`-separated kinds."""
        options = accepted.split("|")
        known = value.type
        if (
            accepted == "any"
            or known.kind in options
            or (known.kind == "number" and {"int", "double"} <= {*options})
        ):
            return value
        if not known.may_be(*options):
            return self.mistake(
                node, f"no such overload: {role} must be {' or '.join(options)}, not {known.kind}"
            )
        if len(options) > 1 or accepted in ("list", "map"):
            result = known if len(options) > 1 else known._replace(kind=accepted)
        else:
            result = types.optional_of(known.content()) if accepted == "optional" else types.of_kind(accepted)
        operands = [value, constant(accepted), constant(role), constant(known.from_data)]
        if self.fast and not value.is_constant and options[0] in _CLASSES:
            test = " or ".join(f"type(T) is {_CLASSES[kind]}" for kind in options if kind in _CLASSES)
            test = test.replace("(T)", "(T := A)", 1)
            if "int" in options or not all(kind in _CLASSES for kind in options):
                return Value(self.form(f"T if {test} else rt.ops.expect(T, B, C, D)", *operands), result)
            # Any error leads to the exact code, and this one needs no import at a cold start.
            return Value(self.shortcut(f"T if {test} else {{}}['wrong kind']", value), result)
        return self.apply("ops.expect", operands, result)
