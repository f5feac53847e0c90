"""Adds the elements of a split that arrive side by side in one transaction, with no read before it.

An element that neither opens nor closes its group only adds its part and raises the count. The conditions of
that transaction check all that a read would have shown. Whenever they fail, the element goes the usual way.
"""

from __future__ import annotations

from contextlib import contextmanager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from flowless.components.joining.groups import Groups
    from flowless.plugin import Invocation

LONGEST_BODY = 16_000
"""In characters. A body of this size is always in its item, so a failed write leaves no object behind."""
_MOST_PARTS = 25
_REMEMBERED_GROUPS = 100


class Element:
    def __init__(self, invocation: Invocation, partition: str, index: int, span: int, body: str) -> None:
        self.place = (invocation, partition)
        self.partition = partition
        self.index = index
        self.span = span
        self.body = body
        self.is_added = False
        self.may_share = True


class SharedWrites:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._waiting: list[Element] = []
        self._counts: dict[str, int] = {}
        """By partition: the least that each open group has. Other invocations add to them too."""

    @contextmanager
    def waiting(self, element: Element | None) -> Iterator[None]:
        """Meanwhile, another element of its invocation may add this one."""
        if element:
            self._waiting.append(element)
        try:
            yield
        finally:
            if element:
                self._waiting.remove(element)

    def remember(self, partition: str, count: int) -> None:
        """For an open group that has its variables, and whose tasks have been sent."""
        if len(self._counts) >= _REMEMBERED_GROUPS:
            self._counts.clear()
        self._counts[partition] = count

    def add(self, element: Element) -> bool:
        """Gives whether it is in its group now. Call this for one element of a group at a time."""
        while element.may_share and not element.is_added:
            count = self._counts.get(element.partition)
            # The last element closes the group.
            if count is None or (room := min(element.span - 1 - count, _MOST_PARTS)) < 1:
                break
            by_index = {element.index: element}
            for other in self._waiting.copy():
                if other.place == element.place and other.may_share and not other.is_added:
                    by_index.setdefault(other.index, other)
            self._write([*by_index.values()][:room], count)
        return element.is_added

    def _write(self, elements: list[Element], count: int) -> None:
        partition, after = elements[0].partition, count + len(elements)
        bodies = {each.index: each.body for each in elements}
        failed = self._groups.add_to_split(partition, bodies, count, elements[0].span - 1 - after)
        if failed is None:
            self.remember(partition, after)
            for each in elements:
                each.is_added = True
        elif failed < len(elements):
            elements[failed].may_share = False
        else:
            self._counts.pop(partition, None)
