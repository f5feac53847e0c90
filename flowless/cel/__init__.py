"""Compiles CEL expressions to Python, at build time."""

from flowless.cel.errors import ExpressionError
from flowless.cel.functions import Function, compile_expression, compile_function

__all__ = ["ExpressionError", "Function", "compile_expression", "compile_function"]
