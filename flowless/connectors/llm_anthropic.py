from __future__ import annotations

from flowless.plugin import connector
from flowless.runtime.models.failures import classified
from flowless.runtime.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.runtime.models.keyed import KeyedModel
from flowless.runtime.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from flowless.runtime.models.interface import Tool, Turn

_ENDINGS = {"max_tokens": CUT_OFF, "model_context_window_exceeded": CUT_OFF, "refusal": REFUSED}


@connector("llm-anthropic", plan="flowless.compiler.plans.models:plan_anthropic")
class Anthropic(KeyedModel):
    """Anthropic's Messages API. It needs `pip install "flowless[anthropic]"`.

    model: The model's id.
    apiKey: Write it as `${NAME}`.
    baseURL: In place of Anthropic's own, without `/v1`.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    """

    home = "https://api.anthropic.com"
    library = "anthropic"
    client_class = "Anthropic"

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        import anthropic

        request: dict[str, Any] = {
            "model": self._model,
            "system": system,
            "messages": [_message(turn) for turn in turns],
            "max_tokens": max_tokens or self._max_tokens,
        }
        if tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in tools
            ]
        create = self._client.messages.create
        with classified(anthropic, self._key):
            answer = create(**request, timeout=min(seconds, self._timeout))
            parts = answer.content
            return Reply(
                "".join(part.text for part in parts if part.type == "text"),
                [
                    ToolCall(part.id, part.name, to_json(part.input))
                    for part in parts
                    if part.type == "tool_use"
                ],
                _ENDINGS.get(answer.stop_reason, FINISHED),
                [part.to_dict() for part in parts],
            )


def _message(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, str):
        return {"role": "user", "content": turn}
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": turn.native or turn.text}
    results = [
        {"type": "tool_result", "tool_use_id": each.id, "content": each.text, "is_error": each.failed}
        for each in turn
    ]
    return {"role": "user", "content": results}
