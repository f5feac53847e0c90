"""Runs a flow without its source, for `invoke` and for callers of a flow that has none."""

from __future__ import annotations

from flowless.runtime.host import DIRECT
from flowless.runtime.message import Message
from flowless.runtime.values import MAX_JSON_DEPTH, from_json, holds_exact, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.run import Invocation, Run

VERSION = 1


def request(
    body: Any, vars: dict[str, Any] | None, content_type: str | None = None, timeout: float | None = None
) -> dict[str, Any]:
    """The event that asks for one run. With a `content_type`, the body is raw text."""
    return {
        DIRECT: VERSION,
        "body": body,
        "vars": vars or {},
        "contentType": content_type,
        "timeout": timeout,
    }


def run_request(event: dict[str, Any], invocation: Invocation) -> Run:
    message = Message(invocation.host, event["body"], dict(event["vars"]))
    if mark := invocation.host.mark_credentials:
        mark(message)
    if event["contentType"]:
        message.set_raw(event["contentType"], event["body"])
    return invocation.run(message, event["timeout"])


def outcome_of(run: Run) -> dict[str, Any]:
    """`{"result": message}`, `{"dropped": true}` or `{"error": text}`. It shares the flow's data."""
    if run.error:
        return {"error": run.error.text}
    return {"dropped": True} if run.status == "dropped" else {"result": run.message.to_dict()}


def with_text(value: dict[str, Any]) -> dict[str, Any]:
    """Lambda's runtime reads and writes numbers as doubles, so longer ones also travel in `text`."""
    return {**value, "text": to_json(value)} if holds_exact(value) else value


def from_text(value: dict[str, Any]) -> dict[str, Any]:
    return from_json(value["text"], 2 * MAX_JSON_DEPTH) if "text" in value else value


def invoke_directly(event: Any, invocation: Invocation) -> Any:
    """Answer a request with its outcome. Any other event is the body, and the answer is the flow's."""
    if type(event) is dict and DIRECT in event:
        return with_text(outcome_of(run_request(from_text(event), invocation)))
    run = invocation.run(Message(invocation.host, event))
    if run.error:
        raise run.error from None
    return None if run.status == "dropped" else run.message.body
