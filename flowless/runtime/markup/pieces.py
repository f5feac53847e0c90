"""Text in pieces, each of which knows whether the flow's author wrote it or it is data."""

from __future__ import annotations

from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

TEXT = "text"
"""A literal, or a template's own text."""
RAW = "raw"
MARKUP = (TEXT, RAW)
DATA = "data"
ENV = "env"
"""Data, except in a URL's path, where it is text."""
HTML, JSON, URL = "html", "json", "url"
"""Data that a function has escaped for that language already."""
GROUP = "group"
"""A span, or a nested template, whose `value` is its pieces."""


class Unwritable(EvaluationError):
    """Data that no escape can make safe where it stands."""


class Piece:
    __slots__ = ("kind", "language", "markup_in", "text", "value")

    def __init__(
        self, kind: str, text: str, value: Any, language: str = "", markup_in: Iterable[str] = ()
    ) -> None:
        self.kind = kind
        self.text = text
        self.value = value
        """What JSON writes for it."""
        self.language = language
        """A nested template's own."""
        self.markup_in = markup_in
        """Of JSON and CSV, those in which a group writes structure and is not just one value."""

    @property
    def is_markup(self) -> bool:
        return self.kind in MARKUP


def text_piece(text: str, kind: str = TEXT) -> Piece:
    return Piece(kind, text, text)


def flattened(pieces: list[Piece]) -> list[Piece]:
    found = []
    for piece in pieces:
        if piece.kind == GROUP:
            found += flattened(piece.value)
        else:
            found.append(piece)
    return found


def plain(pieces: list[Piece]) -> str:
    return "".join([piece.text for piece in flattened(pieces)])


def as_one_value(group: Piece) -> Iterator[Piece]:
    """Its pieces for a place inside quotes, where its own text is data too."""
    if group.language:
        from flowless.runtime.markup.languages import write

        yield text_piece(write(group.language, group.value), DATA)
        return
    for piece in group.value:
        if piece.kind == GROUP:
            yield from as_one_value(piece)
        else:
            yield text_piece(piece.text, DATA) if piece.kind == TEXT else piece
