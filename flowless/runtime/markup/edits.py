"""CEL's string methods on text in pieces. What is left of a piece stays of its kind."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

from flowless.runtime.cel import formatting, strings
from flowless.runtime.errors import EvaluationError
from flowless.runtime.markup.pieces import DATA, ENV, GROUP, JSON, RAW, Piece, flattened, plain, text_piece

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Text:
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = flattened(pieces)
        self.text = plain(self.pieces)
        self._starts = [0, *accumulate(len(piece.text) for piece in self.pieces)]

    def is_data(self, start: int, end: int) -> bool:
        """Whether some of it is data that no function has escaped."""
        return any(piece.kind == DATA and piece.text for piece in self.cut(start, end))

    def cut(self, start: int, end: int) -> list[Piece]:
        found = []
        for index in range(max(bisect_right(self._starts, start - 1) - 1, 0), len(self.pieces)):
            piece, offset = self.pieces[index], self._starts[index]
            if offset > end:
                break
            text = piece.text[max(start - offset, 0) : end - offset]
            if text or not piece.text:
                found.append(_with_text(piece, text))
        return found


def _with_text(piece: Piece, text: str) -> Piece:
    return piece if text == piece.text else text_piece(text, DATA if piece.kind == JSON else piece.kind)


def edit(method: str, pieces: list[Piece], arguments: list[Any]) -> list[Piece]:
    """The new text of `replace`, and each value of `format`, is a list of pieces."""
    if len(pieces) == 1 and (group := pieces[0]).kind == GROUP:
        return [Piece(GROUP, "", edit(method, group.value, arguments), group.language, group.markup_in)]
    whole = _Text(pieces)
    if method == "trim":
        trimmed = strings.trim(whole.text)
        start = whole.text.find(trimmed)
        return whole.cut(start, start + len(trimmed))
    if method == "replace":
        return _replace(whole, *arguments)
    if method == "format":
        return _format(whole, arguments)
    change = strings.lower_ascii if method == "lowerAscii" else strings.upper_ascii
    return [_with_text(piece, change(piece.text)) for piece in whole.pieces]


def _replace(whole: _Text, old: str, new: list[Piece], limit: int = -1) -> list[Piece]:
    # This also checks the length.
    replaced = strings.replace(whole.text, old, plain(new), int(limit))
    if not old:
        return [text_piece(replaced, DATA)]
    as_data = [text_piece(plain(new), DATA)]
    result, start = [], 0
    *before, last = whole.text.split(old, int(limit))
    for part in before:
        end = start + len(part)
        # Data must not choose where markup goes.
        result += whole.cut(start, end) + (as_data if whole.is_data(end, end + len(old)) else new)
        start = end + len(old)
    return result + whole.cut(start, start + len(last))


def _format(whole: _Text, values: list[list[Piece]]) -> list[Piece]:
    result, count = [], 0
    for piece in whole.pieces:
        clauses, end = formatting.clauses(piece.text)
        for before, verb, specification in clauses:
            if count == len(values):
                raise EvaluationError(f"format(): there are more clauses than the {len(values)} values")
            result += [_with_text(piece, before), *_clause(values[count], verb, specification)]
            count += 1
        result.append(_with_text(piece, end))
    return [piece for piece in result if piece.text or not piece.is_markup]


def _clause(pieces: list[Piece], verb: str, specification: str) -> list[Piece]:
    is_value = len(pieces) == 1 and pieces[0].kind in (DATA, ENV, RAW)
    if verb == "s" and not is_value:
        return pieces
    value = pieces[0].value if is_value else plain(pieces)
    text = formatting.clause(value, verb, specification, True)
    if verb in "dfe":
        # Digits are safe anywhere, and are a number in JSON.
        return [text_piece(text, RAW)]
    return [Piece(pieces[0].kind, text, value) if verb == "s" else text_piece(text, DATA)]
