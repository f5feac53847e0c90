from __future__ import annotations

from urllib.parse import quote

from flowless.components.models.keyed import TWO_MINUTES
from flowless.components.models.llm_openai import ChatCompletions
from flowless.plugin import Duration, Host, Setting, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal

_PRINTABLE = bytes(range(32, 127))
"""What a header can hold as it is."""


@connector("llm-openrouter", plan="flowless.components.models.plan:plan_keyed")
class OpenRouter(ChatCompletions):
    """OpenRouter, through its OpenAI-compatible API.

    model: The chat model. Only `ai-embed` does without.
    apiKey: Write it as `${NAME}`.
    baseURL: In place of OpenRouter's own.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    reasoning: How much effort a reasoning model spends. With `auto`, that is left to the model.
    appName: Your application's name, for OpenRouter's rankings.
    siteURL: Its address, for the same.
    """

    home = "https://openrouter.ai/api/v1"

    def __init__(
        self,
        host: Host,
        model: str = "",
        api_key: str = "",
        base_url: Annotated[str, Setting(key="baseURL")] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = TWO_MINUTES,
        reasoning: Literal["auto", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = "auto",
        app_name: str = "",
        site_url: Annotated[str, Setting(key="siteURL")] = "",
    ) -> None:
        super().__init__(host, model, api_key, base_url, max_tokens, timeout)
        if reasoning != "auto":
            self._options = {"reasoning": {"effort": reasoning}}
        named = (("x-title", app_name), ("http-referer", site_url))
        self.headers = tuple((name, quote(text.strip(), _PRINTABLE)) for name, text in named if text.strip())
