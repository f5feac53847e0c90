"""Values from other systems as JSON, and where a block puts them."""

from __future__ import annotations

from flowless.runtime.cel.results import json_value
from flowless.runtime.values import EXPONENT_FORM_FROM, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime
    from typing import Any

    from flowless.runtime.message import Message


def deliver(message: Message, variable: str, result: Any) -> None:
    """Into the variable that a block's `as` names, or else the body."""
    if variable:
        message.vars[variable] = result
    else:
        message.set_body(result)


def text_of(value: Any) -> str:
    """As `to_text`, for what a `BinaryExpr` gave. Bytes in it become base64."""
    try:
        return to_text(value)
    except ValueError:
        return to_text(json_value(value))


def timestamp_text(moment: datetime) -> str:
    """RFC 3339, in UTC. A moment with no zone is taken to be in UTC already."""
    offset = moment.utcoffset()
    text = (moment - offset if offset else moment).replace(tzinfo=None).isoformat()
    return f"{text.rstrip('0') if moment.microsecond else text}Z"


def finite(number: float) -> float:
    """As JSON text would give it back: a whole number is an int. Raises ValueError."""
    if number - number != 0:
        raise ValueError(f"{number} is not a JSON number")
    return int(number) if number.is_integer() and abs(number) < EXPONENT_FORM_FROM else number
