"""Puts values in the `{name}` places of a `rest` block's path."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

from flowless.plugin import FlowError, to_text
from flowless.plugin.http import escape_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flowless.plugin import Expr, Message

PLACE = r"\{([\w-]+)(\.\.\.)?\}"


def path_filler(path: str, params: dict[str, Expr]) -> Callable[[Message], str]:
    start, *rest = re.split(PLACE, path)
    start = escape_target(start)
    places = list(zip(rest[::3], rest[1::3], map(escape_target, rest[2::3]), strict=True))
    if {name for name, _, _ in places} != params.keys():
        raise ValueError('rest: "pathParams" must have the same names as "path" has in braces')

    def fill(message: Message) -> str:
        target = start
        for name, is_many, after in places:
            value = params[name](message)
            if value is None or isinstance(value, list | dict):
                raise FlowError(f"rest pathParams: {name} must give text, a number or a bool")
            if "?" in target:
                target += quote(to_text(value), safe="") + after
                continue
            written = quote(to_text(value), safe="/@:" if is_many else "@:")
            # An empty value or a dot would send the request to the collection, or above it.
            around = target.rpartition("/")[2] + written + re.split("[/?]", after)[0]
            if (
                not written
                or has_parent_segment(around)
                or {"", "."} & set(around.removesuffix("/").split("/"))
            ):
                raise FlowError(f'rest pathParams: {name} is refused if it is empty, "." or ".."')
            target += written + after
        return target

    return fill


def has_parent_segment(path: str) -> bool:
    """Whether it has a `..` segment. Servers differ in how often they decode, and in what ends a segment."""
    return ".." in re.split(r"[/\\;]", unquote(unquote(path)))
