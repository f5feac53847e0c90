"""Makes pieces from what an expression gives once `cel/interpolation.py` has rewritten it.

That is a string for the author's own text, or else a list that starts with its kind.
"""

from __future__ import annotations

from functools import lru_cache

from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.markup import languages
from flowless.runtime.markup.pieces import (
    DATA,
    ENV,
    GROUP,
    HTML,
    JSON,
    RAW,
    URL,
    Piece,
    flattened,
    text_piece,
)
from flowless.runtime.values import from_json, to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Expr
    from flowless.runtime.message import Message

WHOLE = "whole"
"""A result that the expression only hands on."""
TEMPLATE = "template"

_SIMPLE = (DATA, HTML, RAW, ENV, URL)
_literal = lru_cache(maxsize=1024)(text_piece)
_TAGGED = (languages.HTML, languages.XML)
_WRITTEN = (languages.XML, languages.CSV)
"""What `toXml` and `toCsv` give, which is markup in that language and data in any other."""
_ANY_STRUCTURE = (languages.JSON, languages.CSV)


def pieces_of(node: Any, message: Message, language: str) -> list[Piece]:
    pieces: list[Piece] = []
    _add([node], [], pieces, message, language)
    return pieces


def _add(
    nodes: list[Any], separator: list[Piece], pieces: list[Piece], message: Message, language: str
) -> None:
    """The common kinds of node are handled in the loop, since a template can have thousands."""
    for index, node in enumerate(nodes):
        if separator and index:
            pieces += separator
        if type(node) is str:
            pieces.append(_literal(node))
        elif node[0] == "join":
            _add(node[1], pieces_of(node[2], message, language) if node[2] else [], pieces, message, language)
        elif node[0] in _SIMPLE and type(node[1]) is str:
            pieces.append(Piece(node[0], node[1], node[1]))
        else:
            pieces += _other(node, message, language)


def _other(node: list[Any], message: Message, language: str) -> list[Piece]:
    kind, value, *more = node
    if kind == "span":
        return [Piece(GROUP, "", pieces_of(value, message, language), "", more[0])]
    if kind == TEMPLATE:
        return [_nested(value, message, language)]
    if kind == language and kind in _WRITTEN:
        return [Piece(GROUP, "", [text_piece(value)], kind, _ANY_STRUCTURE)]
    if kind in _WRITTEN:
        return [text_piece(value, DATA)]
    if kind == "edit":
        return _edited(more[0], pieces_of(value, message, language), more[1], message, language)
    if kind == JSON:
        value = json_value(value)
        return [Piece(JSON, to_json(value), value)]
    if kind == "string":
        return [Piece(DATA, value, more[0] if isinstance(more[0], int | float) else value)]
    converted = json_value(value)
    return [Piece(kind, to_text(converted), value if type(value) is bytes else converted)]


def _edited(
    method: str, target: list[Piece], given: list[Any], message: Message, language: str
) -> list[Piece]:
    from flowless.runtime.markup.edits import edit

    if method == "format":
        given = [pieces_of(value, message, language) for value in given]
    elif method == "replace":
        given = [given[0], pieces_of(given[1], message, language), *given[2:]]
    return edit(method, target, given)


def _nested(name: str, message: Message, language: str) -> Piece:
    """One of another type is written for that type first, and is then data here."""
    templates = message.host.templates
    own = templates.language(name)
    if own in ("", language):
        return Piece(GROUP, "", templates.pieces(name, message, language), own, _ANY_STRUCTURE)
    text = templates.render(name, message)
    if not language or (own in _TAGGED and language in _TAGGED):
        return text_piece(text)
    try:
        return Piece(JSON, text, from_json(text)) if own == languages.JSON else text_piece(text, DATA)
    except ValueError:
        return text_piece(text, DATA)


class Interpolated:
    """Stands in for an expression that builds text, and escapes the data in it for the text's type."""

    def __init__(
        self, expression: Expr, context: str, content_type: str | Expr = "", assumed: str = ""
    ) -> None:
        """`assumed` is the language of text without a type, if it looks like that language."""
        self._expression = expression
        self._context = context
        self._content_type = content_type
        self._assumed = assumed

    def __call__(self, message: Message, content_type: str = "") -> Any:
        node = self._expression(message)
        if type(node) is str:
            return node
        if node[0] == WHOLE:
            return node[1] if type(node[1]) is bytes else json_value(node[1])
        given = self._content_type
        content_type = content_type or (given if isinstance(given, str) else given(message) or "")
        try:
            if node[0] == TEMPLATE and (content_type or message.host.templates.language(node[1])):
                return message.host.templates.render(node[1], message, content_type)
            language = languages.language_of(content_type) if content_type else self._assumed
            pieces = pieces_of(node, message, language)
            if language == languages.JSON and not _looks_like_json(pieces, bool(content_type)):
                language, pieces = "", pieces_of(node, message, "")
            return languages.write(language, pieces)
        except EvaluationError as error:
            raise EvaluationError(f"{self._context}: {error.text}") from None


def _looks_like_json(pieces: list[Piece], is_labelled: bool) -> bool:
    """`rest` labels any text as JSON by default, and so may a connector."""
    own = "".join([piece.text if piece.is_markup else "x" for piece in flattened(pieces)]).strip()
    if is_labelled:
        return any(mark in own for mark in '{["')
    return own[:1] + own[-1:] in ("{}", "[]", '""')
