"""Language models: their connectors, and the blocks that ask them."""

DEFINITIONS = {
    ("block", "ai-agent"): "ai_agent",
    ("block", "ai-embed"): "ai_embed",
    ("block", "ai-mapping"): "ai_mapping",
    ("block", "ai-retry"): "ai_retry",
    ("block", "ai-router"): "ai_router",
    ("block", "clear-agent-memory"): "clear_agent_memory",
    ("connector", "llm-anthropic"): "llm_anthropic",
    ("connector", "llm-bedrock"): "llm_bedrock",
    ("connector", "llm-gemini"): "llm_gemini",
    ("connector", "llm-openai"): "llm_openai",
    ("connector", "llm-openrouter"): "llm_openrouter",
}
