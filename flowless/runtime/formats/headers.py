"""Recognises the rows of a table that are not data: titles, units and totals."""

from __future__ import annotations

import re
from collections import Counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Sample = list[tuple[int, list[str]]]
    """Rows, each with its line."""

TOTALS = 'the row seems to hold totals; set "totalsRow" to skip, or to keep if it is wanted'

SAMPLE_ROWS = 20
TOTALS_STARTS = "tTsSgGzZ"
"""The first letters of the labels of totals."""

_LONGEST_TITLE = 6
"""In rows."""
_NUMBER = re.compile(r"[-+(]?[$€£¥]? ?-?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?[%$€£¥)-]?")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}")
_NAME_OR_UNIT = re.compile(r"(?![#<>]|-+$)\D+(?:(?<! )\d\D*)?")
"""`qty`, `Q1` or `m3/h`, but not a spreadsheet's `#REF!`, a dash or `about 5`."""
_NO_VALUE = {"n/a", "na", "nan", "inf", "null", "none", "nil", "unknown", "missing", "tbd", "\\n"}
_TOTAL = re.compile(
    r"(?i)\s*(?:(?:grand |sub[- ]?)?total[se]?|totaal|sum|(?:gesamt|zwischen)?summe|gesamt)"
    r"(?::\s*([\d.,]*))?\s*"
)


def header_problem(names: list[str], below: Sample) -> str:
    """Why the first row cannot be trusted as the header, with the remedy. Empty if it can."""
    named = [name for name in names if name]
    below = [(line, [cell.strip() for cell in cells]) for line, cells in below]
    if line := _wider_header(names, below):
        return (
            f"this row names {len(named)} of the columns below it, so it seems to be a title; "
            f'{_skip_to(line)}; if it is the header, list "columns" and skip it'
        )
    if named and all(re.fullmatch(r"-?\d*[.,]?\d+", name) for name in named):
        return 'the header holds only numbers; if the file has none, list "columns"'
    for name, count in Counter(named).items():
        if count > 1:
            return f'{count} columns are named "{name}"; list "columns", with "skipLines"'
    if below and _has_only_words(second := below[0][1]):
        line = below[0][0]
        if len(named) == 2 and all(second[:2]) and (named[0].endswith(":") or _DATE.search(named[1])):
            return f"this row seems to be a title; {_skip_to(line)}"
        if word := _word_above_numbers(second, [cells for _, cells in below[1:]]):
            return (
                f'line {line} has "{word[:40]}" above a column of numbers, so it seems not to be data; '
                f'{_skip_to(line)}; if it holds units, list "columns" and set "skipLines" to {line}; '
                f'if it is data, list "columns" and set "skipLines" to {line - 1}'
            )
    return ""


def _skip_to(header: int) -> str:
    return f'if the header is line {header}, set "skipLines" to {header - 1}'


def _wider_header(names: list[str], below: Sample) -> int:
    """The line of a row that would name more of the columns, or 0."""
    named = sum(map(bool, names))
    filled = [(line, sum(map(bool, cells))) for line, cells in below]
    # One column without a name is common, above all an index at the start. So is a title of two cells.
    allowed = named + (named > 2 or (named == 2 and not names[0]))
    widest, most = max(filled, key=lambda row: row[1], default=(0, 0))
    if sum(count > allowed for _, count in filled) > len(filled) / 2:
        return widest
    for index, (line, cells) in enumerate(below):
        if sum(map(bool, cells)) > (named if names[0] else allowed):
            words = [cell for cell in cells if cell]
            is_header = _has_only_words(words) and len(set(words)) == len(words) == most
            return line if is_header and index < _LONGEST_TITLE else 0
    return 0


def _has_only_words(cells: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) or _DATE.match(cell) for cell in cells)


def _word_above_numbers(cells: list[str], rest: list[list[str]]) -> str:
    for index, cell in enumerate(cells):
        column = [row[index] for row in rest if index < len(row) and row[index]]
        is_word = _NAME_OR_UNIT.fullmatch(cell) or (cell and not cells[0] and all(row[0] for row in rest))
        if (
            is_word
            and cell.lower() not in _NO_VALUE
            and len(column) > 1
            and all(map(_NUMBER.fullmatch, column))
        ):
            return cell
    return ""


def is_totals(cells: list[str], is_last: Callable[[], bool]) -> bool:
    """A label and numbers. In mid-file, a full row may be about a company that is called Total."""
    label = _TOTAL.fullmatch(cells[0] or next(filter(None, cells)))
    if label is None:
        return False
    numbers = [cell.strip() for cell in cells if cell.strip()][1:]
    if not (numbers or label[1]) or not all(map(_NUMBER.fullmatch, numbers)):
        return False
    return len(numbers) + 1 < len(cells) or is_last()
