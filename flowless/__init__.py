"""Integrations as YAML flows with CEL expressions, run on a laptop and deployed to AWS Lambda."""

from __future__ import annotations

__version__ = "0.3.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.cel import ExpressionError, compile_expression
    from flowless.language.problems import LoadError
    from flowless.local.service import LocalService, Result, load
    from flowless.runtime.errors import EvaluationError

__all__ = [
    "EvaluationError",
    "ExpressionError",
    "LoadError",
    "LocalService",
    "Result",
    "compile_expression",
    "load",
]

# Every Lambda imports this package on its cold start, so the API loads on first use.
_DEFINED_IN = {
    "EvaluationError": "flowless.runtime.errors",
    "ExpressionError": "flowless.cel",
    "LoadError": "flowless.language.problems",
    "LocalService": "flowless.local.service",
    "Result": "flowless.local.service",
    "compile_expression": "flowless.cel",
    "load": "flowless.local.service",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _DEFINED_IN:
        raise AttributeError(f"module 'flowless' has no attribute {name!r}")
    return getattr(import_module(_DEFINED_IN[name]), name)
