from __future__ import annotations

from flowless.components.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.components.models.keyed import TWO_MINUTES, KeyedModel
from flowless.plugin import Duration, Host, Setting, connector, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any, Literal

    from flowless.components.models.interface import Tool, Turn

URL_VARIABLE = "ANTHROPIC_BASE_URL"
_ENDINGS = {"max_tokens": CUT_OFF, "model_context_window_exceeded": CUT_OFF, "refusal": REFUSED}


@connector("llm-anthropic", plan="flowless.components.models.plan:plan_anthropic")
class Anthropic(KeyedModel):
    """Anthropic's Messages API.

    model: The model's id.
    apiKey: Write it as `${NAME}`. No variable such as `ANTHROPIC_API_KEY` is read unless you name it here.
    baseURL: In place of Anthropic's own, without `/v1`. The default is the variable `ANTHROPIC_BASE_URL`,
        which a deployed function has only if it is declared under `env:`.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    thinking: `off`, `budgeted`, or `adaptive` (also written `dynamic`), with which the model decides how much
        to think. The default is the model's own.
    thinkingBudget: The tokens for `budgeted` thinking, on top of `maxTokens`.
    """

    home = "https://api.anthropic.com"
    headers = (("anthropic-version", "2026-10-21"),)

    def __init__(
        self,
        host: Host,
        model: str = "",
        api_key: str = "",
        base_url: Annotated[str, Setting(key="baseURL")] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = TWO_MINUTES,
        thinking: Annotated[
            Literal["off", "adaptive", "dynamic", "budgeted"] | None, Setting(fixed=True)
        ] = None,
        thinking_budget: Annotated[int, Setting(least=1024)] = 0,
    ) -> None:
        base_url = base_url or host.env.get(URL_VARIABLE, "")
        super().__init__(host, model, api_key, base_url, max_tokens, timeout)
        self._thinking = thinking
        self._budget = thinking_budget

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
            "max_tokens": (max_tokens or self._max_tokens) + self._budget,
        }
        if self._budget:
            request["thinking"] = {"type": "enabled", "budget_tokens": self._budget}
        elif self._thinking:
            request["thinking"] = {"type": "disabled" if self._thinking == "off" else "adaptive"}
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
