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

from flowless.runtime.data.results import finite, timestamp_text
from flowless.runtime.errors import FlowError
from flowless.runtime.values import from_json, read_number, to_json, to_text

_TYPES = psycopg.postgres.types
_NOT_ARRAYS = {_TYPES[name].oid for name in ("json", "jsonb", "text", "varchar")}


def to_postgres(arguments: list[Any], types: list[int]) -> list[Any]:
    """Text has no type of its own, so the server reads it as whatever the statement needs there."""
    values = list(arguments)
    for index, value in enumerate(values):
        kind = type(value)
        if isinstance(value, float):
            values[index] = Decimal(repr(value))
        elif kind is dict or (kind is list and types[index] in _NOT_ARRAYS):
            values[index] = to_json(value)
        elif kind is list:
            values[index] = _array(value)
    return values


def _array(items: list[Any]) -> list[Any]:
    return [_array(item) if type(item) is list else None if item is None else to_text(item) for item in items]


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
