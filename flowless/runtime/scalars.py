"""Text to typed values: YAML 1.2 core scalars and Go durations."""

from __future__ import annotations

import re

from flowless.runtime.values import is_exact, read_number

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
SECOND = 10**9
_UNITS = {"h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 10**6, "ns": 1} | dict.fromkeys(
    ("us", "µs", "μs"), 1000
)
_DURATION_PART = r"(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?(h|ms|m|s|[uµμ]s|ns)"


def typed_scalar(text: str) -> str | int | float | bool | None:
    if text in _WORDS:
        return _WORDS[text]
    if not text or text[0] not in "0123456789+-." or not (number := re.fullmatch(_NUMBER, text)):
        return text
    if number["int"]:
        return int(text, 0)
    # JSON has no infinity, and text such as 12345e678 is more likely an id than a number.
    if abs(value := float(text)) == float("inf"):
        return text
    # JSON has no plus sign or leading zero, and has a digit on each side of a point.
    as_json = re.sub(r"^(?:\+|(-))?0*(?=[0-9])|\.(?![0-9])", r"\1", re.sub(r"(?<![0-9])\.", "0.", text))
    return exact if is_exact(exact := read_number(as_json)) else value


def duration_nanos(text: str) -> int | None:
    """None unless it is a duration. It may have a sign."""
    if not re.fullmatch(f"[-+]?(?:0|(?:{_DURATION_PART})+)", text):
        return None
    nanos = sum(
        int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
        for whole, fraction, unit in re.findall(_DURATION_PART, text)
    )
    return -nanos if text[0] == "-" else nanos


def parse_duration(text: str) -> float:
    """The seconds of a setting, which has no sign. Raises ValueError."""
    if (nanos := duration_nanos(text)) is None or text[0] in "+-":
        raise ValueError("must be a duration with a unit, such as 250ms, 30s or 1h30m")
    return nanos / SECOND
