"""CSV."""

from __future__ import annotations

from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError, FlowError
from flowless.runtime.formats.csv_rows import CsvRows
from flowless.runtime.formats.csv_writing import write_rows
from flowless.runtime.formats.inputs import Input
from flowless.runtime.formats.records import Layout, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _is_names(value: Any) -> bool:
    return (
        type(value) is list and all(type(name) is str for name in value) and 0 < len(set(value)) == len(value)
    )


_OPTIONS: dict[str, tuple[str, str, Callable[[Any], bool]]] = {
    "delimiter": (
        "delimiter",
        "one character",
        lambda v: type(v) is str and len(v) == 1 and v not in '" \r\n',
    ),
    "columns": ("columns", "a list of different names", _is_names),
    "quoting": ("quoting", "true or false", lambda v: type(v) is bool),
    "skipLines": ("skip_lines", "a number of lines", lambda v: type(v) is int and v >= 0),
    "totalsRow": ("totals_row", "fail, skip or keep", lambda v: v in ("fail", "skip", "keep")),
}
"""Each with its parameter, what it must be, and the test of that."""


def _checked(function: str, options: dict[Any, Any], known: tuple[str, ...]) -> dict[str, Any]:
    for key, value in options.items():
        if key not in known:
            raise EvaluationError(f"{function}(): the options are {', '.join(known)}")
        if not _OPTIONS[key][2](value):
            raise EvaluationError(f'{function}(): "{key}" must be {_OPTIONS[key][1]}')
    return {_OPTIONS[key][0]: value for key, value in options.items()}


def reading_options(options: dict[Any, Any]) -> dict[str, Any]:
    return _checked("fromCsv", options, tuple(_OPTIONS))


def writing_options(options: dict[Any, Any]) -> dict[str, Any]:
    return _checked("toCsv", options, ("delimiter", "columns"))


def from_csv(text: str | bytes, options: dict[Any, Any] | None = None) -> list[Any]:
    layout = Layout(reader=CsvRows, format="csv", **reading_options(options or {}))
    data = text.encode(errors="replace") if isinstance(text, str) else text
    rows = []
    try:
        records = CsvRows(Input.of("CSV", data, 0), layout)
        for line, row in records:
            if type(row) is Unreadable:
                raise records.fault(line, row.reason)
            rows.append(row)
    except FlowError as error:
        raise EvaluationError(f"fromCsv(): {error.text.replace('CSV:', 'line ', 1)}") from None
    return rows


def to_csv(rows: list[Any], options: dict[Any, Any] | None = None) -> str:
    settings = writing_options(options or {})
    try:
        return write_rows(json_value(rows), **settings)
    except FlowError as error:
        raise EvaluationError(f"toCsv(): {error}") from None
