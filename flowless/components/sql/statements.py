"""What the `sql` block and its drivers agree on."""

from __future__ import annotations

from flowless.plugin import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Protocol

    Rows = list[dict[str, Any]]
    Bound = Sequence[Sequence[Any]]
    """The arguments of each run of a statement."""

    class Driver(Protocol):
        def run(self, statement: Statement, bound: Bound, seconds: float) -> tuple[Rows, int]:
            """Once for each list of arguments, in one transaction. Gives the rows and how many changed."""


class RawContent:
    """An argument that is raw content, which a driver binds as its bytes or as its text."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content


class Insert:
    """A statement whose one row of VALUES can be repeated. That `row` is text and arguments' numbers."""

    def __init__(self, table: str, head: str, row: Sequence[str | int], tail: str) -> None:
        self.table = table
        self.head = head
        self.row = row
        self.tail = tail


class Statement:
    insert: Insert | None = None

    def __init__(self, parts: Sequence[str], reads_only: bool, keep: int | None, max_rows: int) -> None:
        self.parts = parts
        """The query's statements, with the driver's numbered placeholders."""
        self.reads_only = reads_only
        """By its words alone: a function that it calls may still write."""
        self.keep = keep
        """How many rows are wanted. None is all."""
        self.max_rows = max_rows

    def check_size(self, rows: int) -> None:
        if self.keep is None and rows > self.max_rows:
            raise FlowError(f"the result has more than {self.max_rows:,} rows; add a LIMIT or raise maxRows")


def check_columns(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise FlowError(f'the result has two columns named "{repeated}"; rename one with AS')
