from __future__ import annotations

from flowless.components.models.llm_openai import ChatCompletions
from flowless.plugin import connector


@connector("llm-gemini", plan="flowless.components.models.plan:plan_keyed")
class Gemini(ChatCompletions):
    """Gemini, through its OpenAI-compatible API.

    model: The chat model. Only `ai-embed` does without.
    apiKey: Write it as `${NAME}`.
    baseURL: In place of Gemini's own.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    """

    home = "https://generativelanguage.googleapis.com/v1beta/openai"
