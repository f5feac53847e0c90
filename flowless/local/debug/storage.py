"""Keeps a local world's table and bucket in a folder between runs."""

from __future__ import annotations

import base64
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from flowless.compiler import names
from flowless.compiler.edits.keys import inherit
from flowless.compiler.edits.outline import Outline
from flowless.compiler.service import Service
from flowless.language.problems import UserError
from flowless.local.world import World
from flowless.runtime.state.table import MAX_BATCH

FILE_NAME = "flowless-state.sqlite"
VERSION = 1

_WAIT_FOR_OTHER_RUNS = 120
_BYTES = "\0bytes"


@contextmanager
def stored_in(folder: Path, world: World) -> Iterator[None]:
    """Runs that share a folder take turns, so that neither loses the other's writes."""
    path = folder / FILE_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_FOR_OTHER_RUNS, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise UserError(f"{path} was written by a newer flowless")
            db.execute(f"PRAGMA user_version = {VERSION}")
            db.execute("CREATE TABLE IF NOT EXISTS items (store TEXT, item TEXT)")
            db.execute("CREATE TABLE IF NOT EXISTS objects (store TEXT, key TEXT, data BLOB)")
            db.execute("CREATE TABLE IF NOT EXISTS outlines (store TEXT PRIMARY KEY, outline TEXT)")
            for service in world.services:
                _inherit_keys(db, service)
            tables, buckets = (_names(world.services, kind) for kind in ("table", "bucket"))
            _restore(db, world, tables, buckets)
            yield
            _save(db, world, tables, buckets)
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}") from None


def _inherit_keys(db: sqlite3.Connection, service: Service) -> None:
    """The flows may have been edited since the last run, as between two deploys."""
    store = names.table_name(service.name, service.stage)
    row = db.execute("SELECT outline FROM outlines WHERE store = ?", (store,)).fetchone()
    outline = inherit(service, Outline.from_json(json.loads(row[0])) if row else None)
    db.execute("REPLACE INTO outlines VALUES (?, ?)", (store, json.dumps(outline.to_json())))


def _names(services: list[Service], kind: Literal["table", "bucket"]) -> set[str]:
    configs = (function.config for service in services for function in service.functions.values())
    return {config[kind] for config in configs if kind in config}


def _located(bucket: str, world: World) -> str:
    return bucket.format(account=world.aws.account, region=world.aws.region)


def _restore(db: sqlite3.Connection, world: World, tables: set[str], buckets: set[str]) -> None:
    for table in tables:
        rows = db.execute("SELECT item FROM items WHERE store = ?", (table,))
        while batch := rows.fetchmany(MAX_BATCH):
            puts = [{"PutRequest": {"Item": json.loads(item, object_hook=_decode)}} for (item,) in batch]
            world.aws.client("dynamodb").batch_write_item(RequestItems={table: puts})
    for bucket in buckets:
        for key, data in db.execute("SELECT key, data FROM objects WHERE store = ?", (bucket,)):
            world.aws.client("s3").put_object(Bucket=_located(bucket, world), Key=key, Body=data)


def _save(db: sqlite3.Connection, world: World, tables: set[str], buckets: set[str]) -> None:
    for table in tables:
        db.execute("DELETE FROM items WHERE store = ?", (table,))
        for page in world.aws.client("dynamodb").get_paginator("scan").paginate(TableName=table):
            rows = [(table, json.dumps(item, default=_encode)) for item in page["Items"]]
            db.executemany("INSERT INTO items VALUES (?, ?)", rows)
    for bucket in buckets:
        db.execute("DELETE FROM objects WHERE store = ?", (bucket,))
        s3, name = world.aws.client("s3"), _located(bucket, world)
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=name):
            for found in page.get("Contents", []):
                data = s3.get_object(Bucket=name, Key=found["Key"])["Body"].read()
                db.execute("INSERT INTO objects VALUES (?, ?, ?)", (bucket, found["Key"], data))


def _encode(data: bytes) -> dict[str, str]:
    return {_BYTES: base64.b64encode(data).decode()}


def _decode(value: dict[str, Any]) -> Any:
    return base64.b64decode(value[_BYTES]) if _BYTES in value else value
