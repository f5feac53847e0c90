from __future__ import annotations

from flowless.plugin import connector
from flowless.runtime.models.failures import classified
from flowless.runtime.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.runtime.models.keyed import KeyedModel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from flowless.runtime.models.interface import Tool, Turn

_OPENAI = "https://api.openai.com/v1"
_ENDINGS = {"length": CUT_OFF, "content_filter": REFUSED}


@connector("llm-openai", plan="flowless.compiler.plans.models:plan_openai")
class OpenAi(KeyedModel):
    """OpenAI, or any server with its Chat Completions API. It needs `pip install "flowless[openai]"`.

    model: The chat model. Only `ai-embed` does without.
    apiKey: Write it as `${NAME}`. A server of your own may need none.
    baseURL: Up to and including the version, such as `http://localhost:11434/v1`.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    """

    home = _OPENAI
    library = "openai"
    client_class = "OpenAI"

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        import openai

        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        is_openai = self._url == _OPENAI or ".azure.com" in self._url
        request: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": "system", "content": system}, *_messages(turns)],
            "max_completion_tokens" if is_openai else "max_tokens": max_tokens or self._max_tokens,
        }
        if tools:
            request["tools"] = [_function(tool) for tool in tools]
        create = self._client.chat.completions.create
        with classified(openai, self._key):
            choice = create(**request, timeout=min(seconds, self._timeout)).choices[0]
            said = choice.message
            calls = [
                ToolCall(call.id, call.function.name, call.function.arguments or "{}")
                for call in said.tool_calls or ()
            ]
            ending = REFUSED if said.refusal else _ENDINGS.get(choice.finish_reason, FINISHED)
            return Reply(said.content or "", calls, ending, said.to_dict(exclude_none=True))

    def embed(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        import openai

        request = {"model": model, "input": texts} | ({"dimensions": dimensions} if dimensions else {})
        create = self._client.embeddings.create
        with classified(openai, self._key):
            found = create(**request, encoding_format="float", timeout=min(seconds, self._timeout)).data
            return [item.embedding for item in sorted(found, key=lambda item: item.index or 0)]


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
