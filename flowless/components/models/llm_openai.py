from __future__ import annotations

from flowless.components.models import responses
from flowless.components.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.components.models.keyed import TWO_MINUTES, KeyedModel
from flowless.plugin import INTERMITTENT, Duration, FlowError, Host, Setting, connector, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Annotated, Any, Literal

    from flowless.components.models.interface import Tool, Turn

_OPENAI = "api.openai.com"
_ENDINGS = {"length": CUT_OFF, "model_length": CUT_OFF, "content_filter": REFUSED}
_BROKEN_OFF = ("error", "insufficient_system_resource")
"""How OpenRouter, Mistral and DeepSeek end a 200 whose model failed in mid-answer."""


class ChatCompletions(KeyedModel):
    """The API that OpenAI began, and that most other providers also serve."""

    _options: Mapping[str, Any] = {}
    """A provider's own members of each chat request."""
    _thinking_tokens = 0

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        is_openai = _OPENAI in self._url or ".azure.com" in self._url
        most = (max_tokens or self._max_tokens) + self._thinking_tokens
        request: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": "system", "content": system}, *_messages(turns)],
            "max_completion_tokens" if is_openai else "max_tokens": most,
            **self._options,
        }
        if tools:
            request["tools"] = [_function(tool) for tool in tools]
        return self._post("/chat/completions", request, seconds, _reply)

    def embed(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        request: dict[str, Any] = {"model": model, "input": texts, "encoding_format": "float"}
        if dimensions:
            request["dimensions"] = dimensions
        return self._post("/embeddings", request, seconds, _vectors)


@connector("llm-openai", plan="flowless.components.models.plan:plan_keyed")
class OpenAi(ChatCompletions):
    """OpenAI, or any server with its Chat Completions or Responses API.

    model: The chat model. Only `ai-embed` does without.
    apiKey: Write it as `${NAME}`. A server of your own may need none. No variable such as `OPENAI_API_KEY` is
        read unless you name it here.
    baseURL: Up to and including the version, such as `http://localhost:11434/v1`.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    api: With `auto`, a call with tools to OpenAI itself uses Responses, and any other Chat Completions.
    reasoning: How much effort a reasoning model spends. With `auto`, that is left to the model.
    """

    home = "https://api.openai.com/v1"

    def __init__(
        self,
        host: Host,
        model: str = "",
        api_key: str = "",
        base_url: Annotated[str, Setting(key="baseURL")] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = TWO_MINUTES,
        api: Literal["auto", "chat", "responses"] = "auto",
        reasoning: Literal["auto", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = "auto",
    ) -> None:
        super().__init__(host, model, api_key, base_url, max_tokens, timeout)
        self._api = api
        if reasoning != "auto":
            self._options = {"reasoning_effort": reasoning}

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        # OpenAI's current models take tools through Chat Completions only with their reasoning turned off.
        if not (self._api == "responses" or (self._api == "auto" and tools and _OPENAI in self._url)):
            return super().chat(system, turns, tools, max_tokens, seconds)
        request = responses.request(self._model, system, turns, tools, max_tokens or self._max_tokens)
        if effort := self._options.get("reasoning_effort"):
            request["reasoning"] = {"effort": effort}
        return self._post("/responses", request, seconds, responses.reply)


def _reply(answer: Any) -> Reply:
    choice = answer["choices"][0]
    said, reason = choice["message"], choice.get("finish_reason")
    if reason in _BROKEN_OFF:
        raise FlowError(f"the model's answer broke off: {reason}", kind=INTERMITTENT)
    text = said.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in said["content"] if part["type"] == "text")
    return Reply(
        text,
        [
            ToolCall(call["id"], call["function"]["name"], to_text(call["function"].get("arguments") or {}))
            for call in said.get("tool_calls") or ()
        ],
        REFUSED if said.get("refusal") else _ENDINGS.get(reason, FINISHED),
        {key: value for key, value in said.items() if value is not None},
    )


def _vectors(answer: Any) -> list[list[float]]:
    # Gemini leaves out an index of 0.
    return [item["embedding"] for item in sorted(answer["data"], key=lambda item: item.get("index") or 0)]


def _function(tool: Tool) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": described}


def _messages(turns: Sequence[Turn]) -> Iterator[dict[str, Any]]:
    for turn in turns:
        if isinstance(turn, str):
            yield {"role": "user", "content": turn}
        elif isinstance(turn, Reply):
            yield turn.native or {"role": "assistant", "content": turn.text}
        else:
            yield from ({"role": "tool", "tool_call_id": each.id, "content": each.text} for each in turn)
