"""Settings that hold `${NAME}`, resolved when the function starts."""

from __future__ import annotations

from flowless.runtime.scalars import parse_duration, typed_scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

_EXPECTED: dict[str, tuple[str, tuple[type, ...]]] = {
    "int": ("a whole number", (int,)),
    "float": ("a number", (int, float)),
    "bool": ("true or false", (bool,)),
}


def resolve(
    env: Mapping[str, str],
    parts: Sequence[str],
    kind: str,
    choices: Sequence[Any] = (),
    least: float | None = None,
    most: float | None = None,
) -> Any:
    """The value of a setting whose `parts` are text and variable names in turn.

    The ValueError of a value that does not fit names the variables, never their values.
    """
    names = parts[1::2]
    for name in names:
        if name not in env:
            raise ValueError(f"env {name} has no value")
    text = "".join(env[part] if index % 2 else part for index, part in enumerate(parts))
    try:
        value = _convert(text, kind, whole=len(parts) == 3 and not parts[0] and not parts[2])
        if choices and value not in choices:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")
        check_bounds(value, least, most, "s" if kind == "duration" else "")
    except ValueError as error:
        raise ValueError(f"the value of env {', '.join(names)} {error}") from None
    return value


def check_bounds(value: Any, least: float | None, most: float | None, unit: str = "") -> None:
    """Raise ValueError unless a number, or the length of anything else, is within bounds."""
    if least is None and most is None:
        return
    is_number = isinstance(value, int | float)
    size = value if is_number else len(value)
    verb = "be" if is_number else "have a length of"
    if least is not None and size < least:
        raise ValueError(
            "must not be empty" if not is_number and not size else f"must {verb} at least {least}{unit}"
        )
    if most is not None and size > most:
        raise ValueError(f"must {verb} at most {most}{unit}")


def _convert(text: str, kind: str, whole: bool) -> Any:
    if kind == "duration":
        return parse_duration(text)
    if kind in _EXPECTED:
        description, types = _EXPECTED[kind]
        value = typed_scalar(text)
        value = float(value) if isinstance(value, float) else value
        if type(value) not in types:
            raise ValueError(f"must be {description}")
        return value
    return typed_scalar(text) if kind == "any" and whole else text
