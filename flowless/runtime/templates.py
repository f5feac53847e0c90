"""Text resources with `{{ CEL }}` spans, already compiled."""

from __future__ import annotations

from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.definitions import TextExpr
    from flowless.runtime.message import Message

MAX_NESTING = 8
_RENDERING = object()


class Templates:
    def __init__(self, parts: dict[str, list[str | TextExpr]]) -> None:
        self._parts = parts

    def render(self, name: str, message: Message) -> str:
        if name not in self._parts:
            raise EvaluationError(f'no template "{name}" is declared under resources.templates')
        path = message.path
        if path.count(_RENDERING) >= MAX_NESTING:
            raise EvaluationError(f'template "{name}" nests more than {MAX_NESTING} templates deep')
        message.path = (*path, _RENDERING)
        try:
            return "".join([part if isinstance(part, str) else part(message) for part in self._parts[name]])
        finally:
            message.path = path
