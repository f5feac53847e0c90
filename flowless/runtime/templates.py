"""Text resources with `{{ CEL }}` spans, already compiled."""

from __future__ import annotations

from flowless.runtime.errors import EvaluationError
from flowless.runtime.markup.building import pieces_of
from flowless.runtime.markup.languages import language_of, write
from flowless.runtime.markup.pieces import Piece, Unwritable, text_piece

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.definitions import Expr
    from flowless.runtime.message import Message

MAX_NESTING = 8
_RENDERING = object()


class Templates:
    def __init__(self, parts: dict[str, list[str | Expr]], languages: dict[str, str] | None = None) -> None:
        self._parts = {
            name: [text_piece(part) if isinstance(part, str) else part for part in each]
            for name, each in parts.items()
        }
        self._languages = languages or {}

    def language(self, name: str) -> str:
        """The template's own, if it has one."""
        return self._languages.get(name, "")

    def render(self, name: str, message: Message, content_type: str = "") -> str:
        is_plain = content_type.lower().startswith("text/plain")
        language = "" if is_plain else language_of(content_type) or self.language(name)
        try:
            return write(language, self.pieces(name, message, language))
        except Unwritable as error:
            raise EvaluationError(f'template "{name}": {error.text}') from None

    def pieces(self, name: str, message: Message, language: str) -> list[Piece]:
        if name not in self._parts:
            raise EvaluationError(f'no template "{name}" is declared under resources.templates')
        path = message.path
        if path.count(_RENDERING) >= MAX_NESTING:
            raise EvaluationError(f'template "{name}" nests more than {MAX_NESTING} templates deep')
        message.path = (*path, _RENDERING)
        try:
            pieces = []
            for part in self._parts[name]:
                pieces += [part] if isinstance(part, Piece) else pieces_of(part(message), message, language)
            return pieces
        finally:
            message.path = path
