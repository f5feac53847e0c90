"""Data in a URL's path and query, and in a form."""

from __future__ import annotations

from urllib.parse import quote

from flowless.runtime.markup.pieces import ENV, URL, Piece, Unwritable, flattened

PATH, QUERY = "path", "query"


def escaped(piece: Piece, part: str) -> str:
    """The piece in that part of a URL. An env variable can hold several segments, since it is no caller's."""
    if piece.is_markup or piece.kind == URL or (piece.kind == ENV and part == PATH):
        return piece.text
    return quote(piece.text, safe="@:" if part == PATH else "")


def write_form(pieces: list[Piece]) -> str:
    return "".join([escaped(piece, QUERY) for piece in flattened(pieces)])


def write_target(pieces: list[Piece]) -> str:
    """A path with any query. Raises Unwritable if data would remove a segment."""
    text, part, spots = "", PATH, []
    for piece in flattened(pieces):
        if part == PATH and not piece.is_markup and piece.kind != ENV:
            spots.append(len(text))
        text += (written := escaped(piece, part))
        part = QUERY if "?" in written else part
    path = text.partition("?")[0]
    for spot in spots:
        if path[:spot].rpartition("/")[2] + path[spot:].partition("/")[0] in ("", ".", ".."):
            raise Unwritable('a segment from data is refused if it is empty, "." or ".."')
    return text
