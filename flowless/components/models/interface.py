"""The interface between the AI blocks and a model's connector."""

from __future__ import annotations

from flowless.plugin import INTERMITTENT, Connector, FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, TypeAlias

    Turn: TypeAlias = "str | Reply | list[ToolResult]"
    """The user's text, what the model said, or the results of the calls that it made."""

FINISHED, CUT_OFF, REFUSED = "finished", "cut off", "refused"


class Tool:
    def __init__(self, name: str, description: str, schema: dict[str, Any]) -> None:
        self.name = name
        self.description = description
        self.schema = schema


class ToolCall:
    """`arguments` is JSON text, as yet unchecked."""

    def __init__(self, id: str, name: str, arguments: str) -> None:
        self.id = id
        self.name = name
        self.arguments = arguments


class ToolResult:
    def __init__(self, id: str, text: str, failed: bool = False) -> None:
        self.id = id
        self.text = text
        self.failed = failed


class Reply:
    """`native` is the turn in the provider's own form, which must go back as it came, reasoning included."""

    def __init__(
        self, text: str, calls: Sequence[ToolCall] = (), ending: str = FINISHED, native: Any = None
    ) -> None:
        self.text = text
        self.calls = calls
        self.ending = ending
        self.native = native


def too_slow() -> FlowError:
    return FlowError("the model did not answer in time", kind=INTERMITTENT)


def no_model() -> FlowError:
    return FlowError('the connector has no "model", and there is no default; name one, or mock this block')


class Model(Connector):
    """Base of the connectors that the AI blocks take. Its methods raise FlowError, and run on any thread."""

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        """The model's next turn, within `seconds`. Without `max_tokens`, the connector's own limit holds."""
        raise FlowError("this connector has no chat model")

    def embed(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        """A vector for each text, in order."""
        raise FlowError("this connector has no embeddings")

    def embed_queries(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        """Like `embed`, for search queries. Some models embed a query differently from a document."""
        return self.embed(texts, model, dimensions, seconds)
