"""Requests and answers in the form of OpenAI's Responses API."""

from __future__ import annotations

from flowless.components.models.interface import CUT_OFF, FINISHED, REFUSED, Reply, ToolCall
from flowless.plugin import INTERMITTENT, FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from flowless.components.models.interface import Tool, Turn

_ENDINGS = {"max_output_tokens": CUT_OFF, "content_filter": REFUSED}


def request(
    model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool], max_tokens: int
) -> dict[str, Any]:
    """OpenAI is not to store the conversation, so each request holds all of it."""
    content = {
        "model": model,
        "instructions": system,
        "input": list(_items(turns)),
        "max_output_tokens": max_tokens,
        "store": False,
    }
    return {**content, "tools": list(map(_function, tools))} if tools else content


def reply(answer: Any) -> Reply:
    status, reason = answer["status"], (answer.get("incomplete_details") or {}).get("reason", "")
    if status != "completed" and reason not in _ENDINGS:
        why = reason or (answer.get("error") or {}).get("code") or status
        raise FlowError(f"the model's answer broke off: {why}", kind=INTERMITTENT)
    items = answer["output"]
    # A model can comment on its work in a message of its own, before the answer.
    said = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
    parts = [part for item in said for part in item["content"]]
    calls = [item for item in items if item["type"] == "function_call"]
    return Reply(
        "".join(part["text"] for part in parts if part["type"] == "output_text"),
        [ToolCall(call["call_id"], call["name"], call["arguments"] or "{}") for call in calls],
        REFUSED if any(part["type"] == "refusal" for part in parts) else _ENDINGS.get(reason, FINISHED),
        items,
    )


def _function(tool: Tool) -> dict[str, Any]:
    """A strict tool's schema could have no optional member."""
    described = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", **described, "strict": False}


def _items(turns: Sequence[Turn]) -> Iterator[dict[str, Any]]:
    for turn in turns:
        if isinstance(turn, str):
            yield {"role": "user", "content": turn}
        elif isinstance(turn, Reply):
            yield from turn.native or [{"role": "assistant", "content": turn.text}]
        else:
            for each in turn:
                yield {"type": "function_call_output", "call_id": each.id, "output": each.text}
