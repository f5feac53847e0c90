"""JSON values to and from text. Numbers keep their digits; NaN and infinity are errors."""

from __future__ import annotations

import json
import re
from itertools import accumulate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_JSON_DEPTH = 256
EXPONENT_FORM_FROM = 1e21
"""A whole double below this is written as an integer."""

_exact: Any = None
"""The module `exact_numbers`, once a number has needed it."""

_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(range(256)).translate(None, b'[{]}"')
_HIGH, _LOW = r"\\u[dD][89abAB]..", r"\\u[dD][c-fC-F].."
_MAYBE_LONE_SURROGATE = rf"\\u[dD](?:[89abAB]..(?!{_LOW})|[c-fC-F](?<![^\\]{_HIGH}\\u..))"


def _refuse_constant(name: str) -> Any:
    raise ValueError(f"{name} is not valid JSON")


def _refuse_value(value: Any) -> Any:
    raise ValueError(f"JSON cannot hold a value of type {type(value).__name__}")


def read_number(text: str) -> float:
    """A JSON number with a point or an exponent, as an `ExactNumber` if a double would change it.

    `10.0` is read as `10`, so that whole numbers print alike wherever they come from. Raises ValueError.
    """
    global _exact
    value = float(text)
    fraction = value % 1.0
    # A double holds any 15 digits, unless it is very close to zero.
    if 1e-300 < fraction < 1.0:
        if len(text) < 17 or repr(value) == text:
            return value
    elif fraction == 0.0:
        if len(text) < 17 and (0.0 < abs(value) < 1e15 or not text.strip("-0.")):
            return int(value)
        if -EXPONENT_FORM_FROM < value < EXPONENT_FORM_FROM:
            value = int(value)
    elif fraction != fraction:
        raise ValueError(f"the number {text[:40]} is too large")
    if _exact is None:
        from flowless.runtime import exact_numbers as _exact
    # No double prints more than 17 digits.
    if len(digits := text.strip("-0.")) > 18 and digits.replace(".", "").isdigit():
        return _exact.ExactNumber(text)  # type: ignore[no-any-return]
    return _exact.unless_rounded(text, value)  # type: ignore[no-any-return]


_decoder = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=read_number)
_scan = _decoder.scan_once  # type: ignore[attr-defined]
# json.dumps builds this encoder anew on each call, which costs more than encoding a small value.
_encode, _encode_in_order = (
    json.encoder.c_make_encoder(  # type: ignore[attr-defined]
        None, _refuse_value, json.encoder.encode_basestring, None, ":", ",", is_sorted, False, False
    )
    for is_sorted in (True, False)
)


def _depth(text: str) -> int:
    """How deep the brackets outside strings nest, in a few passes that all run in C."""
    data = text.encode(errors="replace")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_BRACKETS_AS_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = b"".join(marks.split(b'"')[::2])
    return max(accumulate(memoryview(steps).cast("b")), default=0)


def from_json(text: str, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """Parse JSON text. Half of a surrogate pair becomes U+FFFD. Raises ValueError."""
    if len(text) > max_depth and text.count("[") + text.count("{") > max_depth and _depth(text) > max_depth:
        raise ValueError(f"JSON is nested deeper than the limit of {max_depth}")
    if "\\" in text and ("\\ud" in text or "\\uD" in text) and re.search(_MAYBE_LONE_SURROGATE, text):
        text = re.sub(
            rf"(\\\\|{_HIGH}{_LOW})|\\u[dD][89a-fA-F][0-9a-fA-F]{{2}}",
            lambda match: match[1] or r"\ufffd",
            text,
        )
    try:
        value, end = _scan(text, 0)
        if end == len(text):
            return value
    except StopIteration:
        pass
    # There is space around the value, a byte order mark, or a mistake to describe.
    return _decoder.decode(text.removeprefix("\ufeff"))


def _encodable(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _compact(value: Any) -> str:
    return "".join(_encode(value, 0))


def dumps(value: Any, **options: Any) -> str:
    """`json.dumps` that keeps every digit, for a layout other than `to_json`'s."""
    encode = json.JSONEncoder(**options).encode
    return _exact.encode_exactly(encode, value) if _exact else encode(value)


def is_exact(value: Any) -> bool:
    """Whether it is an `ExactNumber`."""
    return _exact is not None and type(value) is _exact.ExactNumber


def holds_exact(value: Any) -> bool:
    """Whether there is an `ExactNumber` anywhere in it."""
    return _exact is not None and _exact.encode_exactly(_compact, value) != _compact(value)


def to_json(value: Any, in_order: bool = False) -> str:
    """Compact JSON, which always encodes as UTF-8. Keys are sorted, unless `in_order`. Raises ValueError."""
    encode = _encode_in_order if in_order else _encode
    try:
        if _exact:
            text: str = _exact.encode_exactly(lambda plain: "".join(encode(plain, 0)), value)
        else:
            text = "".join(encode(value, 0))
    except RecursionError:
        raise ValueError("the value is nested too deeply for JSON") from None
    return text if text.isascii() else _encodable(text)


def to_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    if type(value) is not str:
        return to_json(value)
    return value if value.isascii() else _encodable(value)
