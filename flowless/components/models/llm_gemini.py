from __future__ import annotations

from flowless.components.models.keyed import TWO_MINUTES
from flowless.components.models.llm_openai import ChatCompletions
from flowless.plugin import Duration, Host, Setting, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal


@connector("llm-gemini", plan="flowless.components.models.plan:plan_thinking")
class Gemini(ChatCompletions):
    """Gemini, through its OpenAI-compatible API.

    model: The chat model. Only `ai-embed` does without.
    apiKey: Write it as `${NAME}`.
    baseURL: In place of Gemini's own.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    thinking: `off`, `budgeted`, or `adaptive` (also written `dynamic`), with which the model decides how much
        to think. The default is the model's own.
    thinkingBudget: The tokens for `budgeted` thinking, on top of `maxTokens`.
    """

    home = "https://generativelanguage.googleapis.com/v1beta/openai"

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
        thinking_budget: Annotated[int, Setting(least=1)] = 0,
    ) -> None:
        super().__init__(host, model, api_key, base_url, max_tokens, timeout)
        self._thinking_tokens = thinking_budget
        if thinking or thinking_budget:
            # For Gemini, -1 leaves the amount to the model.
            budget = thinking_budget or (0 if thinking == "off" else -1)
            self._options = {"extra_body": {"google": {"thinking_config": {"thinking_budget": budget}}}}
