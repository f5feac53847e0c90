"""Writes rows as CSV, after RFC 4180. No text becomes a formula."""

from __future__ import annotations

import re
from itertools import chain

from flowless.runtime.markup.pieces import Unwritable
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?")
_FORMULA_AFTER_NUL = re.compile(r"\0\s*[-+=@]")
QUOTED_FOR = '"\r\n,;\t'
"""A spreadsheet may split at another delimiter than the file's."""
_ROWS_AT_ONCE = 2000


def as_plain_text(cell: str) -> str:
    """With a `'` before what a spreadsheet would run."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def write_rows(value: Any, delimiter: str = ",", columns: Sequence[str] | None = None) -> str:
    """Maps go under a header of `columns`, or of all their keys, and lists as they are. Null is empty."""
    rows = value if isinstance(value, list) else [value]
    kinds = set(map(type, rows))
    if kinds not in ({dict}, {list}, set()):
        raise Unwritable("CSV is written from a list of maps, or a list of lists")
    if kinds != {dict}:
        return _lines(
            [delimiter.join(_cells(row, delimiter)) for row in ([columns] if columns else []) + rows]
        )
    names = columns or list(dict.fromkeys(chain.from_iterable(rows)))
    texts = [_lines([delimiter.join(_cells(names, delimiter))])] if names else []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        # By column, since most columns need no escape at all, which one search shows.
        cells = [_cells([row.get(name) for row in some], delimiter) for name in names]
        texts.append(_lines(list(map(delimiter.join, zip(*cells, strict=True)))))
    return "".join(texts)


def _lines(lines: list[str]) -> str:
    # Readers skip a blank line, so a row of one empty cell needs quotes.
    return "".join([f"{line}\r\n" if line else '""\r\n' for line in lines])


def _cells(values: Sequence[Any], delimiter: str) -> list[str]:
    cells = [
        each
        if type(each) is str
        else str(each)
        if type(each) is int
        else ""
        if each is None
        else to_text(each)
        for each in values
    ]
    joined = "\0" + "\0".join(cells)
    if _FORMULA_AFTER_NUL.search(joined) or "\0\t" in joined or "\0\r" in joined:
        cells = list(map(as_plain_text, cells))
    if marks := [mark for mark in QUOTED_FOR + delimiter if mark in joined]:
        is_plain = frozenset(marks).isdisjoint
        cells = [cell if is_plain(cell) else '"' + cell.replace('"', '""') + '"' for cell in cells]
    return cells
