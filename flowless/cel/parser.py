"""Source text to syntax tree."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from flowless.cel import literals
from flowless.cel.errors import ExpressionError
from flowless.cel.grammar import load_parser
from flowless.cel.syntax import Call, ListOf, Literal, MapOf, Name, Node, Operation, Placeholder, Select

MAX_SOURCE_LENGTH = 100_000

_KEYWORDS = {"true": True, "false": False, "null": None}
_RESERVED = re.compile(
    "as|break|const|continue|else|for|function|if|import|in|let|loop|package|namespace|return|var|void|while"
)
_HINTS = {
    "=": "to compare, write ==",
    "&": "write &&",
    "|": "write ||",
    "and": "write &&",
    "or": "write ||",
    **dict.fromkeys("“”‘’", "write straight quotes"),
}


def _at(token: Token) -> int:
    return token.start_pos or 0


def _binary(left: Node, operator: Token, right: Node) -> Node:
    if operator in ("+", "&&", "||") and isinstance(left, Operation) and left.operator == operator:
        return left.extend(right)
    return Operation(_at(operator), str(operator), left, right)


class _Builder:
    """One method for each rule of the grammar, which receives the rule's parts and tokens."""

    def __init__(self, placeholders: bool) -> None:
        self._placeholders = placeholders

    def _only(self, parts: list[Any]) -> Any:
        return parts[0]

    def _all(self, parts: list[Any]) -> Any:
        return parts

    def _logic(self, parts: list[Any]) -> Any:
        return parts[-1] if parts[0] is None else _binary(*parts)

    def _operator(self, parts: list[Any]) -> Any:
        return parts[1] if parts[0] is None else _binary(parts[0][0], parts[0][1], parts[1])

    member = primary = unary_not = unary_neg = _only
    conditionalor = conditionaland = _logic
    relation = addition = multiplication = _operator
    relation_lt = relation_le = relation_gt = relation_ge = relation_eq = relation_ne = relation_in = _all
    addition_add = addition_sub = multiplication_mul = multiplication_div = multiplication_mod = _all

    def expr(self, parts: list[Any]) -> Any:
        return parts[0] if parts[1] is None else Operation(_at(parts[1]), "?:", *parts[::2])

    def unary(self, parts: list[Any]) -> Any:
        return parts[0] if len(parts) == 1 else Operation(_at(parts[0]), str(parts[0]), parts[1])

    def paren_expr(self, parts: list[Any]) -> Any:
        return parts[1]

    def exprlist(self, parts: list[Any]) -> list[Node]:
        return parts[::2]

    def member_dot(self, parts: list[Any]) -> Node:
        target, _, mark, field = parts
        key = self._placeholder(field, True) if field[0] == "$" else Literal(_at(field), field.strip("`"))
        return Select(_at(field), target, key, is_field=True, optional=bool(mark))

    def member_index(self, parts: list[Any]) -> Node:
        target, bracket, mark, key, _ = parts
        return Select(_at(bracket), target, key, is_field=False, optional=bool(mark))

    def member_dot_arg(self, parts: list[Any]) -> Node:
        return Call(_at(parts[2]), parts[0], str(parts[2]), parts[4] or [])

    def member_object(self, parts: list[Any]) -> Node:
        raise ExpressionError('syntax error: unexpected "{"; there are maps, but no messages', _at(parts[1]))

    def ident_arg(self, parts: list[Any]) -> Node:
        return Call(_at(parts[0]), None, str(parts[0]), parts[2] or [])

    def dot_ident_arg(self, parts: list[Any]) -> Node:
        return self.ident_arg(parts[1:])

    def ident(self, parts: list[Any]) -> Node:
        name = parts[0]
        if name in _KEYWORDS:
            return Literal(_at(name), _KEYWORDS[name])
        if _RESERVED.fullmatch(name):
            hint = '; did you mean "vars"?' if name == "var" else ""
            raise ExpressionError(f'"{name}" is a reserved word{hint}', _at(name))
        return Name(_at(name), str(name))

    def dot_ident(self, parts: list[Any]) -> Node:
        return Name(_at(parts[0]), f".{parts[1]}")

    def item(self, parts: list[Any]) -> tuple[Node, bool]:
        return parts[1], bool(parts[0])

    def entry(self, parts: list[Any]) -> tuple[Node, Node, bool]:
        return parts[1], parts[3], bool(parts[0])

    def list_lit(self, parts: list[Any]) -> Node:
        return ListOf(_at(parts[0]), [part for part in parts if isinstance(part, tuple)])

    def map_lit(self, parts: list[Any]) -> Node:
        return MapOf(_at(parts[0]), [part for part in parts if isinstance(part, tuple)])

    def literal(self, parts: list[Any]) -> Node:
        token = parts[0]
        if token.type == "STRING_LIT":
            return literals.quoted(str(token), _at(token), placeholders=self._placeholders)
        if token.type == "PLACEHOLDER":
            return self._placeholder(token, False)
        return (literals.double if token.type == "FLOAT_LIT" else literals.integer)(str(token), _at(token))

    def _placeholder(self, token: Token, is_text: bool) -> Node:
        if not self._placeholders:
            raise ExpressionError(f"{token} has a meaning only in a flow file", _at(token))
        return Placeholder(_at(token), token[2 : token.index("}")], is_text=is_text)


@cache
def _parser(placeholders: bool) -> Lark:
    return load_parser(_Builder(placeholders))


@lru_cache(maxsize=4096)
def parse(source: str, *, placeholders: bool) -> Node:
    if len(source) > MAX_SOURCE_LENGTH:
        raise ExpressionError(f"the expression is longer than the limit of {MAX_SOURCE_LENGTH:,} characters")
    if not source.strip():
        raise ExpressionError("the expression is empty")
    try:
        source.encode()
        tree: Any = _parser(placeholders).parse(source)
    except UnicodeEncodeError as error:
        raise ExpressionError("the expression is not valid Unicode", error.start) from None
    except UnexpectedCharacters as error:
        raise _unexpected(error.char, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise ExpressionError(
                "syntax error: the expression ends too soon", len(source.rstrip())
            ) from None
        raise _unexpected(str(error.token), _at(error.token)) from None
    assert isinstance(tree, Node)
    return tree


def _unexpected(text: str, offset: int) -> ExpressionError:
    if text in ("'", '"'):
        return ExpressionError("syntax error: the string has no closing quote", offset)
    shown = f'"{text[:40]}"' if text.isprintable() else ascii(text[:40])
    hint = f"; {_HINTS[text]}" if text in _HINTS else ""
    if text.startswith("${"):
        hint = '; it stands for a whole value, or for text in a string, as in vars["a_${NAME}"]'
    return ExpressionError(f"syntax error: unexpected {shown}{hint}", offset)
