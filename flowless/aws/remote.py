"""Calls a deployed function."""

from __future__ import annotations

from typing import Any

from flowless.aws.account import Account
from flowless.aws.deployed import DeployedStack
from flowless.compiler.service import MAX_TIMEOUT, Service
from flowless.runtime.direct import from_text, with_text
from flowless.runtime.values import from_json, to_json


def invoke_remote(account: Account, service: Service, flow: str, event: dict[str, Any]) -> dict[str, Any]:
    """The answer to a `direct.request`: `{"result": …}`, `{"dropped": True}` or `{"error": text}`."""
    name = DeployedStack.find(account, service.name, service.stage).function_name(flow)
    with account.explained():
        # A retry would run the flow again.
        client = account.client(
            "lambda", retries={"total_max_attempts": 1}, read_timeout=MAX_TIMEOUT + 30, tcp_keepalive=True
        )
        response = client.invoke(FunctionName=name, Payload=to_json(with_text(event)).encode())
        answer: dict[str, Any] = from_json(response["Payload"].read().decode())
    if response.get("FunctionError"):
        return {"error": f"function {name} failed: {answer.get('errorMessage', answer)}"}
    return from_text(answer)
