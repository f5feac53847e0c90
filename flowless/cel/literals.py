"""The values of number and string tokens."""

from __future__ import annotations

import math
import re

from flowless.cel.errors import ExpressionError
from flowless.cel.syntax import Call, Literal, Node, Operation, Placeholder
from flowless.language.nodes import PLACEHOLDER
from flowless.runtime.cel.kinds import MAX_INT, MAX_UINT, MIN_INT, Uint

_SIMPLE_ESCAPES = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_ESCAPE = re.compile(
    r"\\(?:([0-3][0-7]{2})|[xX]([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.?))", re.S
)


def integer(token: str, offset: int) -> Literal:
    digits = token.rstrip("uU")
    value = int(digits, 16 if "x" in digits.lower() else 10) if len(digits) < 100 else MAX_UINT + 1
    if digits != token and value <= MAX_UINT:
        return Literal(offset, Uint(value))
    if not MIN_INT <= value <= MAX_INT:
        raise ExpressionError("the integer does not fit in 64 bits", offset)
    return Literal(offset, value)


def double(token: str, offset: int) -> Literal:
    if math.isinf(value := float(token)):
        raise ExpressionError("the number is too large for a double", offset)
    return Literal(offset, value)


def quoted(token: str, offset: int, *, placeholders: bool) -> Node:
    """A string or bytes literal. One that holds `${NAME}` becomes a concatenation."""
    prefix = token[: token.index(token[-1])].lower()
    quotes = 3 if token.startswith(token[-1] * 3, len(prefix)) else 1
    start = offset + len(prefix) + quotes
    body = token[len(prefix) + quotes : -quotes]
    parts: list[Node] = []
    position = 0
    for match in PLACEHOLDER.finditer(body) if placeholders else ():
        parts.append(_text(body[position : match.start()], start + position, prefix))
        text = Placeholder(start + match.start(), match[1], is_text=True)
        parts.append(Call(text.offset, None, "bytes", [text]) if "b" in prefix else text)
        position = match.end()
    rest = _text(body[position:], start + position, prefix)
    if not parts:
        return Literal(offset, rest.value)
    parts = [part for part in (*parts, rest) if not isinstance(part, Literal) or part.value]
    return Operation(offset, "+", *parts) if len(parts) > 1 else parts[0]


def _text(body: str, offset: int, prefix: str) -> Literal:
    is_bytes = "b" in prefix

    def unescape(match: re.Match[str]) -> str:
        octal, hexadecimal, short, long, simple = match.groups()
        if simple in _SIMPLE_ESCAPES:
            return _SIMPLE_ESCAPES[simple]
        if octal or hexadecimal:
            code = int(octal, 8) if octal else int(hexadecimal, 16)
            return bytes([code]).decode(errors="surrogateescape") if is_bytes else chr(code)
        if (short or long) and not is_bytes:
            code = int(short or long, 16)
            if code < 0xD800 or 0xDFFF < code <= 0x10FFFF:
                return chr(code)
        raise ExpressionError(
            f"invalid escape {match[0]}; for a backslash, write two, or use a raw string: r'…'",
            offset + match.start(),
        )

    text = body if "r" in prefix else _ESCAPE.sub(unescape, body)
    return Literal(offset, text.encode(errors="surrogateescape") if is_bytes else text)
