"""Translates operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowless.cel import code, lookups, types
from flowless.cel.emitter import Value, constant
from flowless.cel.syntax import ListOf, Name, Node, Operation
from flowless.cel.types import BOOL, NUMBER, NUMERIC, STRING, Json, Type
from flowless.runtime.cel.kinds import MAX_INT, MIN_INT

if TYPE_CHECKING:
    from flowless.cel.translator import Translator

_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%": "modulo"}
_ORDERED = NUMERIC | {"string", "bytes", "bool", "timestamp", "duration"}
_TIMES = ("timestamp", "duration")
_OVERLOADS = {
    **{(kind, operator, kind): kind for kind in ("int", "uint", "double") for operator in "+-*/"},
    **{(kind, "%", kind): kind for kind in ("int", "uint")},
    **{(kind, "+", kind): kind for kind in ("string", "bytes", "list")},
    **{(kind, operator, "duration"): kind for kind in _TIMES for operator in "+-"},
    ("duration", "+", "timestamp"): "timestamp",
    ("timestamp", "-", "timestamp"): "duration",
}
_LONGEST_NESTED_SUM = 8
_EXACT_IN_A_DOUBLE = 2**53


def translate(translator: Translator, node: Operation, output: bool) -> Value:
    operator = node.operator
    if operator == "?:":
        return _conditional(translator, node, output)
    if operator in ("&&", "||"):
        return _logic(translator, node)
    if operator == "!":
        return _negated(translator, translator.condition(node.operands[0], "the operand of !"))
    if operator == "in":
        return _membership(translator, node)
    if operator == "+":
        return _sum(translator, node, output)
    operands = [translator.value(operand) for operand in node.operands]
    if len(operands) == 1:
        return _minus(translator, node, *operands)
    if operator in _ARITHMETIC:
        return _arithmetic(translator, node, operands[0], operands[1], not _repeats_a_name(node))
    if operator in ("==", "!="):
        equal = equality(translator, node, *operands)
        return equal if operator == "==" else _negated(translator, equal)
    return _ordering(translator, node, *operands)


def _mismatch(translator: Translator, node: Operation, left: Value, right: Value) -> Value:
    pair = {left.type.kind, right.type.kind}
    hint = ""
    if len(pair) == 2 and pair <= NUMERIC:
        hint = "; convert one side with int() or double()"
    elif node.operator == "+" and "string" in pair:
        hint = "; convert the other side with string()"
    return translator.mistake(
        node, f"no such overload: {left.type.kind} {node.operator} {right.type.kind}{hint}"
    )


def _negated(translator: Translator, value: Value) -> Value:
    return constant(not value.constant) if value.is_constant else Value(translator.form("not A", value), BOOL)


def _conditional(translator: Translator, node: Operation, output: bool) -> Value:
    test = translator.condition(node.operands[0], "the condition of ?:")
    then, otherwise = (translator.value(branch, output) for branch in node.operands[1:])
    result = types.either([then.type, otherwise.type])
    if test.is_constant and (chosen := then if test.constant else otherwise).is_constant:
        return chosen._replace(type=result)
    return Value(translator.form("B if A else C", test, then, otherwise), result)


def _logic(translator: Translator, node: Operation) -> Value:
    tests = [translator.condition(operand, f"an operand of {node.operator}") for operand in node.operands]
    is_or = node.operator == "||"
    if all(test.is_constant for test in tests):
        return constant((any if is_or else all)(test.constant for test in tests))
    if translator.fast:
        translator.needs_exact = True
        return Value((code.any_of if is_or else code.all_of)([test.code for test in tests]), BOOL)
    deferred = code.list_of([translator.form("lambda: A", test) for test in tests])
    return Value(translator.form("rt.ops.decide(A, B)", constant(is_or), deferred), BOOL)


def _number(value: Value, slot: str) -> str:
    """A template for an operand that must be a number. Anything else becomes None, on which Python raises."""
    if value.type.kind in NUMERIC:
        return slot
    kept = "T" if slot == "A" else "U"
    return f"({kept} if type({kept} := {slot}) is int or isinstance({kept}, float) else None)"


def _from_data(*operands: Value) -> bool:
    return any(operand.type.from_data for operand in operands)


def _minus(translator: Translator, node: Node, value: Value) -> Value:
    known = value.type
    if not known.may_be("int", "double", "duration"):
        return translator.mistake(node, f"no such overload: -{known.kind}")
    operands = [value, constant(known.from_data)]
    if known.from_data and known.json:
        return translator.apply("arithmetic.negate", operands, NUMBER, f"-{_number(value, 'A')}")
    return translator.apply("arithmetic.negate", operands, known, "-A" if known.kind == "double" else None)


def _result_type(operator: str, left: Type, right: Type) -> Type | None:
    """None where no overload can apply."""
    from_data = left.from_data or right.from_data

    def admits(side: Type, kind: str) -> bool:
        if from_data and kind in NUMERIC and side.kind in NUMERIC:
            return True
        return side.may_be(kind) and not (side.json and kind in _TIMES)

    possible = {
        "number" if from_data and result in NUMERIC else result
        for (first, symbol, second), result in _OVERLOADS.items()
        if symbol == operator and admits(left, first) and admits(right, second)
    }
    if possible == {"list"}:
        return types.list_of(types.either([left.content(), right.content()]))
    if len(possible) > 1:
        return Type("dyn", min(left.json, right.json, Json.BUT_FOR_A_DOUBLE), from_data)
    return types.of_kind(possible.pop()) if possible else None


def _repeats_a_name(node: Operation) -> bool:
    """`x + x` or `x * x` can double a value at each level of nesting, so it gets the checked helper."""
    names = [operand.name for operand in node.operands if isinstance(operand, Name)]
    return len(set(names)) < len(names)


def _arithmetic(translator: Translator, node: Operation, left: Value, right: Value, inline: bool) -> Value:
    operator = node.operator
    result = _result_type(operator, left.type, right.type)
    if result is None:
        return _mismatch(translator, node, left, right)
    shortcut = _arithmetic_shortcut(operator, left, right, result.kind) if inline else None
    operands = [left, right, constant(_from_data(left, right))]
    return translator.apply(f"arithmetic.{_ARITHMETIC[operator]}", operands, result, shortcut)


def _arithmetic_shortcut(operator: str, left: Value, right: Value, result: str) -> str | None:
    same_kind = left.type.kind == right.type.kind
    if operator == "%" or (operator == "/" and result == "int"):
        # Python floors where CEL truncates, so they agree only above zero.
        if type(right.constant) is not int or right.constant <= 0:
            return None
        python = "%" if operator == "%" else "//"
        helper = f"rt.arithmetic.{_ARITHMETIC[operator]}"
        return f"T {python} B if type(T := A) is int and T >= 0 else {helper}(T, B, C)"
    if result == "number":
        return f"{_number(left, 'A')} {operator} {_number(right, 'B')}"
    if same_kind and result == "int":
        return f"T if {MIN_INT} <= (T := A {operator} B) <= {MAX_INT} else rt.ops.fail('overflow')"
    if result in ("string", "bytes", "list") or (same_kind and result == "double"):
        return f"A {operator} B"
    return None


def _sum(translator: Translator, node: Operation, output: bool) -> Value:
    joins_lists = output and any(isinstance(operand, ListOf) for operand in node.operands)
    terms = [
        translator.value(operand, joins_lists and isinstance(operand, ListOf)) for operand in node.operands
    ]
    inline = not _repeats_a_name(node)
    is_long = len(terms) > (
        _LONGEST_NESTED_SUM if translator.fast and node.depth < _LONGEST_NESTED_SUM else 2
    )
    total = terms[0]
    for term in terms[1:]:
        if is_long and not total.is_constant:
            # Only its type is wanted, and its code would grow with each term.
            total = total._replace(code=terms[0].code)
        total = _arithmetic(translator, node, total, term, inline)
    if total.is_constant:
        return total
    codes = code.list_of([term.code for term in terms])
    if translator.fast and total.type == STRING and len(terms) > 3 and inline:
        return Value(translator.shortcut("''.join(A)", codes), STRING)
    if is_long:
        origins = code.list_of([code.literal(term.type.from_data) for term in terms])
        return Value(translator.form("rt.arithmetic.add_all(A, B)", codes, origins), total.type)
    return total


def equality(translator: Translator, node: Operation, left: Value, right: Value) -> Value:
    pair = {left.type.kind, right.type.kind}
    from_data = _from_data(left, right)
    comparable = len(pair) == 1 or pair & {"dyn", "null"} or (pair <= NUMERIC and from_data)
    if translator.check and not comparable:
        return _mismatch(translator, node, left, right)
    if left.is_constant:
        left, right = right, left
    fixed = right.constant
    shortcut = None
    if (fixed is None or type(fixed) is bool) and left.type.kind in ("dyn", "bool"):
        shortcut = "A is B"
    elif pair & {"string", "bytes", "type", *_TIMES} or (pair <= NUMERIC and (from_data or len(pair) == 1)):
        shortcut = "A == B"
    elif type(fixed) in (int, float) and (from_data or abs(fixed) < _EXACT_IN_A_DOUBLE):
        shortcut = "(T := A) == B and type(T) is not bool" if fixed in (0, 1) else "A == B"
    return translator.apply("ops.equal", [left, right, constant(from_data)], BOOL, shortcut)


def _ordering(translator: Translator, node: Operation, left: Value, right: Value) -> Value:
    operator = node.operator
    pair = {left.type.kind, right.type.kind}
    known = pair - {"dyn"}
    if not (known <= NUMERIC or (len(known) == 1 and known <= _ORDERED)):
        return _mismatch(translator, node, left, right)
    from_data = _from_data(left, right)
    shortcut = None
    if known in ({"string"}, {"bytes"}) or (pair <= NUMERIC and len(pair) == 1):
        shortcut = f"A {operator} B"
    elif known and known <= NUMERIC and from_data:
        # Beside a number, Python refuses every other kind by itself, except for bool.
        first = "(None if type(T := A) is bool else T)" if left.type.kind == "dyn" else "A"
        second = "(None if type(U := B) is bool else U)" if right.type.kind == "dyn" else "B"
        shortcut = f"{first} {operator} {second}"
    elif pair in ({"timestamp"}, {"duration"}):
        shortcut = f"A.value {operator} B.value"
    return translator.apply(
        "ops.compare", [left, right, constant(operator), constant(from_data)], BOOL, shortcut
    )


def _membership(translator: Translator, node: Operation) -> Value:
    item = translator.value(node.operands[0])
    container = translator.container(node.operands[1], item)
    if not container.type.may_be("list", "map"):
        hint = "; for text, write text.contains(part)" if container.type.kind == "string" else ""
        return translator.mistake(node, f"no such overload: {item.type.kind} in {container.type.kind}{hint}")
    may_be_long = container.type.may_be("list") and not isinstance(node.operands[1], ListOf)
    if may_be_long and (found := lookups.search(translator, "Members", container.code, item)):
        return Value(found, BOOL)
    shortcut = None
    if container.type.kind == "list" and "string" in (item.type.kind, container.type.content().kind):
        shortcut = "A in B"
    elif item.type.kind == "string":
        either = "(U if type(U := B) is dict or type(U) is list else None)"
        shortcut = "A in B" if container.type.kind == "map" else f"A in {either}"
    return translator.apply("ops.is_in", [item, container], BOOL, shortcut)
