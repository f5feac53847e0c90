"""Paths as Go's ServeMux reads them, and how the sets of URLs that they match relate."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

ONE = "{}"
REST = "{...}"
Shape = tuple[str, ...]
"""A path's segments without their names: literals, ONE, and at the end REST. The root is `("",)`."""


class PathPattern(NamedTuple):
    text: str
    shape: Shape
    names: tuple[str, ...]
    """Of each segment's variable, or empty."""
    ends_at_slash: bool = False
    """`/a/{$}`. No route can end in a slash, so its shape is that of `/a/`."""


def parse_path(text: str) -> PathPattern:
    """Raises ValueError."""
    if not text.startswith("/"):
        raise ValueError('must start with "/"')
    if text == "/{$}":
        return PathPattern(text, ("",), ("",))
    segments = text[1:].split("/")
    parsed = [_segment(segment, index == len(segments)) for index, segment in enumerate(segments, 1)]
    shape, names = zip(*parsed, strict=True)
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"has {{{name}}} twice")
    return PathPattern(text, shape, names, segments[-1] == "{$}")


def _segment(text: str, is_last: bool) -> tuple[str, str]:
    variable = re.fullmatch(r"\{([A-Za-z_]\w*)(\.\.\.|\+)?\}", text, re.ASCII)
    if text in ("", "{$}") or (variable and variable[2]):
        if not is_last:
            raise ValueError(f"may have {text} only at its end" if text else 'has "//"')
        if variable is None:
            return REST, ""
    if variable:
        if variable[2] == "+":
            raise ValueError(f"has {text}; the rest of a path is written {{{variable[1]}...}}")
        if variable[1].startswith("__"):
            raise ValueError(f"has {text}, but variables that start with __ are internal")
        return REST if variable[2] else ONE, variable[1]
    if "{" in text or "}" in text:
        raise ValueError(f'has "{text}", but a variable is a whole segment with a plain name, like {{id}}')
    if text in (".", "..") or not text.isprintable() or re.search(r"[\s?#%]", text):
        raise ValueError(f"has the segment {text!r}, which no route can match")
    if not re.fullmatch(r"[A-Za-z0-9.:_-]+", text):
        raise ValueError(
            f"has the segment {text!r}, but API Gateway takes only ASCII letters, digits and . : _ -; "
            "write a variable there, such as {name}, and check its value in the flow"
        )
    return text, ""


def overlap(first: Shape, second: Shape) -> Shape | None:
    """The shape of the URLs that match both, if any do."""
    common: list[str] = []
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if REST in (one, other):
            return (*common, *(second if one == REST else first)[index:])
        if one != other and (ONE not in (one, other) or "" in (one, other)):
            return None
        common.append(other if one == ONE else one)
    return tuple(common) if len(first) == len(second) else None


class ShapeIndex:
    """Spares comparing every path with every other."""

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self._having: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._open_ended: list[int] = []
        self._all: list[int] = []
        for number, shape in enumerate(shapes):
            if shape[-1] == REST:
                self._open_ended.append(number)
            self._all.append(number)
            for segment in enumerate(shape):
                self._having[segment].append(number)

    def near(self, shape: Shape) -> list[int]:
        """In order, the positions of all the shapes that overlap this one, and of a few that do not."""
        choices = [
            (self._having[index, segment], self._having[index, ONE], self._open_ended)
            for index, segment in enumerate(shape)
            if segment not in (ONE, REST)
        ]
        fewest = min(choices, key=lambda lists: sum(map(len, lists)), default=[self._all])
        return sorted({number for numbers in fewest for number in numbers})


def covers(wide: Shape, narrow: Shape) -> bool:
    return overlap(wide, narrow) == narrow


def specificity(shape: Shape) -> tuple[bool, int, int]:
    """Of two shapes of which one covers the other, the narrower has the greater value."""
    return shape[-1] != REST, len(shape), -shape.count(ONE)


def route_path(shape: Shape, names: tuple[str, ...] = ()) -> str:
    """As API Gateway writes it. Segments without a name get one that no other has."""
    segments = []
    for index, segment in enumerate(shape):
        if segment in (ONE, REST):
            name = names[index] if names and names[index] else "proxy" if segment == REST else f"p{index}"
            while name in names[:index]:
                name += "_"
            segment = f"{{{name}+}}" if segment == REST else f"{{{name}}}"
        segments.append(segment)
    return "/" + "/".join(segments)
