from __future__ import annotations

from flowless.components.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.components.models.keyed import KeyedModel
from flowless.plugin import connector, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from flowless.components.models.interface import Tool, Turn

_ENDINGS = {"max_tokens": CUT_OFF, "model_context_window_exceeded": CUT_OFF, "refusal": REFUSED}


@connector("llm-anthropic", plan="flowless.components.models.plan:plan_keyed")
class Anthropic(KeyedModel):
    """Anthropic's Messages API.

    model: The model's id.
    apiKey: Write it as `${NAME}`.
    baseURL: In place of Anthropic's own, without `/v1`.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    """

    home = "https://api.anthropic.com"
    headers = (("anthropic-version", "2026-10-21"),)

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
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
        return self._post("/v1/messages", request, seconds, _reply)


def _reply(answer: Any) -> Reply:
    parts = answer["content"]
    uses = [part for part in parts if part["type"] == "tool_use"]
    return Reply(
        "".join(part["text"] for part in parts if part["type"] == "text"),
        [ToolCall(use["id"], use["name"], to_json(use["input"])) for use in uses],
        _ENDINGS.get(answer.get("stop_reason"), FINISHED),
        # Blank text can come beside a call, and is refused when it goes back.
        [part for part in parts if part["type"] != "text" or part["text"].strip()],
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
