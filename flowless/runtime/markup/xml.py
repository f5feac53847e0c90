"""Data in XML."""

from __future__ import annotations

import re

from flowless.runtime.markup import tags
from flowless.runtime.markup.pieces import GROUP, Piece, Unwritable, as_one_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENDS_CDATA = re.compile(r"\r|(?<=\]\])>|\A\]?>|\]\Z")


def write_xml(pieces: list[Piece]) -> str:
    written: list[str] = []
    _write(pieces, written, tags.START)
    return "".join(written)


def _write(pieces: Iterable[Piece], written: list[str], spot: tags.Spot) -> tags.Spot:
    for piece in pieces:
        if piece.kind == GROUP:
            is_document = piece.language and spot[0] == tags.CDATA
            spot = _write(as_one_value(piece) if is_document else piece.value, written, spot)
        elif piece.is_markup:
            written.append(piece.text)
            spot = tags.advance(spot, piece.text, False)[0]
        else:
            written.append(_escaped(piece, spot[0]))
    return spot


def _escaped(piece: Piece, place: int) -> str:
    if forbidden := _FORBIDDEN.search(piece.text):
        raise Unwritable(f"XML cannot hold the character U+{ord(forbidden[0]):04X}")
    if place == tags.CDATA:
        # Nothing can be escaped in there, so the section is closed for these characters.
        return _ENDS_CDATA.sub(lambda match: f"]]>{tags.escape(match[0])}<![CDATA[", piece.text)
    text = tags.unescaped(piece)
    if place in (tags.TAG_NAME, tags.TAG):
        return tags.checked_name(text, r"[\w:.-]*")
    return tags.escape(text, "\t\n" if place == tags.ATTRIBUTE else "-" if place == tags.COMMENT else "")
