"""JSON values to and from PostgreSQL's."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import datetime
from types import NoneType
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types.string import ByteaLoader, TextLoader

from flowless.components.sql.postgres_parameters import OFFSET_TIME
from flowless.components.sql.statements import RawContent
from flowless.plugin import FlowError, from_json, read_number
from flowless.plugin.content import as_text, finite, text_of, timestamp_text, to_bytes

if TYPE_CHECKING:
    from flowless.components.sql.statements import Bound

_TYPES = psycopg.postgres.types
_BYTEA, _TIMESTAMP = _TYPES["bytea"], _TYPES["timestamp"]
_NOT_ARRAYS = {_TYPES[name].oid for name in ("json", "jsonb", "text", "varchar")}


def to_postgres(bound: Bound, types: tuple[int, ...]) -> Bound:
    """Each argument as what psycopg writes in the text form of its parameter's type."""
    columns = [_column(each, types[index], index) for index, each in enumerate(zip(*bound, strict=True))]
    return list(zip(*columns, strict=True)) if columns else bound


def _column(values: tuple[Any, ...], wanted: int, index: int) -> Iterable[Any]:
    """Most hold one kind of value, and need no look at each."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return map(repr, values)
    if kinds <= {str, NoneType} and wanted != _TIMESTAMP.oid:
        return values
    return [_argument(value, wanted, index) for value in values]


def _argument(value: Any, wanted: int, index: int) -> Any:
    kind = type(value)
    if kind is str:
        return _in_utc(value) if wanted == _TIMESTAMP.oid else value
    if kind is list and wanted not in _NOT_ARRAYS:
        return _array(value, wanted)
    if kind is RawContent:
        return _content(value.content, wanted, index)
    return value if value is None or (kind is bytes and wanted == _BYTEA.oid) else text_of(value)


def _in_utc(text: str) -> str:
    """For a `timestamp`, the server would drop the offset and keep the clock."""
    try:
        return timestamp_text(datetime.fromisoformat(text)) if OFFSET_TIME.fullmatch(text) else text
    except (ValueError, OverflowError):
        return text


def _content(content: dict[str, Any], kind: int, index: int) -> Any:
    if kind == _BYTEA.oid:
        return to_bytes(content)
    if kind in (_TYPES["json"].oid, _TYPES["jsonb"].oid) and "json" not in content["contentType"].lower():
        # It is not JSON, so the column keeps it with its type, as `{contentType, rawData}`.
        return text_of(content)
    if (text := as_text(content)) is None:
        raise FlowError(f"sql: argument {index + 1} is binary content, which needs a parameter of type bytea")
    return text


def _array(items: list[Any], wanted: int) -> list[Any]:
    def element(item: Any) -> Any:
        if type(item) is list:
            return _array(item, wanted)
        if wanted == _BYTEA.array_oid and type(item) is bytes:
            return f"\\x{item.hex()}"
        if wanted == _TIMESTAMP.array_oid and type(item) is str:
            return _in_utc(item)
        return None if item is None else text_of(item)

    return [element(item) for item in items]


def _numeric(text: str) -> Any:
    whole, _, fraction = text.partition(".")
    if not whole[-1].isdigit():
        raise ValueError(f"{text} is not a JSON number")
    if not fraction.strip("0"):
        return int(whole)
    return read_number(text)


def _timestamp(text: str) -> str:
    try:
        return timestamp_text(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        # infinity, or a year outside 1 to 9999.
        return text


def _loader(convert: Callable[[str], Any]) -> type[Loader]:
    class Converting(Loader):
        def load(self, data: Any) -> Any:
            try:
                return convert(str(data, "utf-8"))
            except ValueError as error:
                raise FlowError(f"sql: {error}; cast the column to text") from None

    return Converting


class _Base64(ByteaLoader):
    def load(self, data: Any) -> Any:
        return b64encode(super().load(bytes(data))).decode()


def _adapters() -> AdaptersMap:
    adapters = AdaptersMap(psycopg.adapters)
    loaders: dict[str, type[Loader]] = {
        "bytea": _Base64,
        "numeric": _loader(_numeric),
        **dict.fromkeys(("float4", "float8"), _loader(lambda text: finite(float(text)))),
        **dict.fromkeys(("json", "jsonb"), _loader(from_json)),
        **dict.fromkeys(("timestamp", "timestamptz"), _loader(_timestamp)),
    }
    for info in _TYPES:
        if info.name not in ("bool", "int2", "int4", "int8", "oid"):
            adapters.register_loader(info.oid, loaders.get(info.name, TextLoader))
    return adapters


ADAPTERS = _adapters()
