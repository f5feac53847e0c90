"""Compiles CEL expressions to Python, at build time."""

from flowless.cel.errors import ExpressionError
from flowless.cel.functions import ExpressionFunction, compile_expression, compile_function

__all__ = ["ExpressionError", "ExpressionFunction", "compile_expression", "compile_function"]
