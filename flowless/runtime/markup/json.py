"""Data in JSON: part of a string between quotes, and a whole value anywhere else."""

from __future__ import annotations

import re

from flowless.runtime.cel.results import json_value
from flowless.runtime.markup.pieces import GROUP, JSON, Piece, as_one_value, flattened
from flowless.runtime.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_ESCAPE = re.compile(r"\\.", re.S)


def write_json(pieces: list[Piece]) -> str:
    written: list[str] = []
    _write(pieces, written, False)
    return "".join(written)


def _write(pieces: Iterable[Piece], written: list[str], in_string: bool) -> bool:
    for piece in pieces:
        if piece.is_markup:
            written.append(piece.text)
            in_string ^= _ESCAPE.sub("", piece.text).count('"') % 2 == 1
        elif piece.kind != GROUP:
            written.append(to_json(piece.text)[1:-1] if in_string else _value(piece))
        elif in_string:
            in_string = _write(as_one_value(piece), written, True)
        elif JSON in piece.markup_in:
            in_string = _write(piece.value, written, False)
        else:
            parts = flattened(piece.value)
            written.append(_value(parts[0]) if len(parts) == 1 else to_json("".join(p.text for p in parts)))
    return in_string


def _value(piece: Piece) -> str:
    if piece.kind == JSON:
        return piece.text
    return to_json(json_value(piece.value) if type(piece.value) is bytes else piece.value)
