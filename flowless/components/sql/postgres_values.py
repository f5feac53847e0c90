"""JSON values to and from PostgreSQL's."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types.string import ByteaLoader, TextLoader

from flowless.components.sql.statements import RawContent
from flowless.plugin import FlowError, from_json, read_number
from flowless.plugin.content import as_text, finite, text_of, timestamp_text, to_bytes

_TYPES = psycopg.postgres.types
_BYTEA = _TYPES["bytea"]
_NOT_ARRAYS = {_TYPES[name].oid for name in ("json", "jsonb", "text", "varchar")}


def needs_types(bound: list[list[Any]]) -> bool:
    """Whether the form of some argument depends on its parameter's type."""
    return any(type(value) in (list, bytes, RawContent) for arguments in bound for value in arguments)


def to_postgres(arguments: list[Any], types: list[int]) -> list[Any]:
    """Text has no type of its own, so the server reads it as whatever the statement needs there."""
    values = list(arguments)
    for index, value in enumerate(values):
        kind = type(value)
        if isinstance(value, float):
            values[index] = Decimal(repr(value))
        elif kind is dict or (kind is list and types[index] in _NOT_ARRAYS):
            values[index] = text_of(value)
        elif kind is list:
            values[index] = _array(value, types[index] == _BYTEA.array_oid)
        elif kind is bytes and types[index] != _BYTEA.oid:
            values[index] = text_of(value)
        elif kind is RawContent:
            values[index] = _content(value.content, types[index], index)
    return values


def _content(content: dict[str, Any], kind: int, index: int) -> Any:
    if kind == _BYTEA.oid:
        return to_bytes(content)
    if kind in (_TYPES["json"].oid, _TYPES["jsonb"].oid) and "json" not in content["contentType"].lower():
        # It is not JSON, so the column keeps it with its type, as `{contentType, rawData}`.
        return text_of(content)
    if (text := as_text(content)) is None:
        raise FlowError(f"sql: argument {index + 1} is binary content, which needs a parameter of type bytea")
    return text


def _array(items: list[Any], is_binary: bool) -> list[Any]:
    def element(item: Any) -> Any:
        if type(item) is list:
            return _array(item, is_binary)
        if is_binary and type(item) is bytes:
            return f"\\x{item.hex()}"
        return None if item is None else text_of(item)

    return [element(item) for item in items]


def parameter_types(connection: psycopg.Connection[Any], query: str) -> list[int]:
    """A list may be meant as an array or as JSON, and only the server can tell which."""
    result = connection.pgconn.prepare(b"", query.encode())
    if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)
    described = connection.pgconn.describe_prepared(b"")
    return [described.param_type(index) for index in range(described.nparams)]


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
