"""Indexes for a list that a macro searches once for each of its own items."""

from __future__ import annotations

from flowless.runtime.cel.lists import identity
from flowless.runtime.cel.ops import is_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable
    from typing import Any

_SCANS = 8
"""Building an index costs about as much as this many scans."""


class Members:
    """The right side of `in`."""

    __slots__ = ("_container", "_index", "_scans", "filled")

    def __init__(self) -> None:
        self.filled = False

    def fill(self, container: Any) -> Members:
        self._container, self._scans, self.filled = container, 0, True
        self._index: set[Hashable] | None = None
        return self

    def find(self, item: Any) -> bool:
        if self._index is None:
            self._scans += 1
            if self._scans <= _SCANS or type(self._container) is not list:
                return is_in(item, self._container)
            self._index = set(map(identity, self._container))
        return identity(item) in self._index


class Groups:
    """A list's items by the key that `exists` or `filter` compares."""

    __slots__ = ("_items", "filled")

    def __init__(self) -> None:
        self.filled = False

    def fill(self, pairs: list[tuple[Any, Any]]) -> Groups:
        self._items: dict[Hashable, list[Any]] = {}
        for key, item in pairs:
            self._items.setdefault(identity(key), []).append(item)
        self.filled = True
        return self

    def find(self, key: Any) -> list[Any]:
        return self._items.get(identity(key)) or []
