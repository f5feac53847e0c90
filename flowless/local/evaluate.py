"""Evaluates one expression as a flow would, with no flow around it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, cast

from flowless.cel import ExpressionError, compile_function
from flowless.local.json_copy import in_key_order
from flowless.runtime.errors import EvaluationError
from flowless.runtime.host import Host
from flowless.runtime.message import Message
from flowless.runtime.templates import Templates
from flowless.runtime.values import to_text


def message_function(source: str, result: str = "json") -> Callable[..., Any]:
    """The expression as a function of a message. Raises ExpressionError."""
    return compile_function(source, "expression", result=result).translation.load()


def lone_message(body: Any, vars: Mapping[str, Any], env: Mapping[str, str] | None = None) -> Message:
    """A message that is part of no run."""
    host = SimpleNamespace(env=dict(env or {}), clock=time, templates=Templates({}), guarded={})
    return Message(cast("Host", host), body, dict(vars))


def evaluate(source: str, body: Any, vars: Mapping[str, Any], env: Mapping[str, Any]) -> dict[str, Any]:
    message = lone_message(body, vars, {name: to_text(value) for name, value in env.items()})
    try:
        return {"ok": True, "result": in_key_order(message_function(source)(message))}
    except ExpressionError as error:
        return {"ok": False, "result": None, "error": str(error)}
    except (EvaluationError, ValueError) as error:
        return {"ok": False, "result": None, "error": f"evaluate expression: {error}"}
