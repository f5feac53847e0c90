"""The text of `.env` files."""

from __future__ import annotations

import re
from io import StringIO

from dotenv.parser import parse_stream

from flowless.runtime.cel.convert import to_string
from flowless.runtime.cel.encoders import field_text
from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def _quoted(text: str) -> str:
    # A shell may read the file too, so what it would act on is quoted as well.
    if text.isprintable() and re.fullmatch(r"""[^\s#"'\\$`;&|<>()~]+""", text):
        return text
    # Readers expand `$` and backticks between double quotes, but not between single ones.
    if re.search(r"[$`]", text) and not re.search(r"['\\\r\n]", text):
        return f"'{text}'"
    return f'"{text.translate(_ESCAPES)}"'


def env_text(variables: dict[Any, Any]) -> str:
    lines = []
    for key, value in sorted(json_value(variables).items()):
        if not re.fullmatch(r"[\w.-]+", key):
            raise EvaluationError(f'toEnv(): "{brief(key)}" cannot be the name of a variable')
        lines.append(f"{key}={_quoted(field_text(value, key, 'toEnv'))}\n")
    return "".join(lines)


def parse_env(text: str | bytes) -> dict[str, str]:
    """`${NAME}` stays text: data must not reach into the function's own environment."""
    variables = {}
    for binding in parse_stream(StringIO(to_string(text).removeprefix("\ufeff"))):
        if binding.error or (binding.key is not None and binding.value is None):
            blank_lines = binding.original.string.removesuffix(binding.original.string.lstrip()).count("\n")
            raise EvaluationError(f"fromEnv(): line {binding.original.line + blank_lines} is not NAME=value")
        if binding.key is not None:
            variables[binding.key] = binding.value or ""
    return variables
