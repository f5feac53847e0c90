"""Text to typed values: YAML 1.2 core scalars and Go durations."""

from __future__ import annotations

import re

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~")),
}
# Digits after a leading zero stay text, so that an account id keeps them all.
_NUMBER = (
    r"(?P<int>[-+]?(?:0|[1-9][0-9]{0,1000})|0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100})"
    r"|[-+]?(?:(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"
)
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"


def typed_scalar(text: str) -> str | int | float | bool | None:
    if text in _WORDS:
        return _WORDS[text]
    if not text or text[0] not in "0123456789+-." or not (number := re.fullmatch(_NUMBER, text)):
        return text
    if number["int"]:
        return int(text, 0)
    # JSON has no infinity, and text such as 12345e678 is more likely an id than a number.
    return text if abs(value := float(text)) == float("inf") else value


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError."""
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("must be a duration with a unit, such as 250ms, 30s or 1h30m")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_DURATION_PART, text))
