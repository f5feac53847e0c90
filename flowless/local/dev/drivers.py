"""Runs the drivers, which play the AWS service that would call a source's function."""

from __future__ import annotations

import threading
from base64 import b64decode
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from flowless.compiler.service import Function
from flowless.language.problems import UserError
from flowless.local.dev import console
from flowless.local.world import World
from flowless.runtime.values import to_json, to_text

_RESTART_SECONDS = 2

Drive = Callable[[World, Function, threading.Event], None]


def driver_of(function: Function) -> Drive | None:
    source = function.flow.source
    driver = source.definition.driver if source else None
    return resolve_name(driver) if isinstance(driver, str) else driver


def record_bytes(body: Any, format: str) -> bytes:
    """For a feed: a record's data. For a format such as XML, the message is the record's text."""
    if format in ("base64", "bytes", "xlsx"):
        try:
            return b64decode(body, validate=True)
        except (TypeError, ValueError):
            raise UserError(f"this source has format: {format}, so its message must be base64 text") from None
    return (to_json(body) if format == "json" else to_text(body)).encode()


class Drivers:
    def __init__(self, world: World) -> None:
        self._world = world
        self._stopped = threading.Event()
        self._threads: dict[tuple[str, str], threading.Thread] = {}

    def restart(self) -> None:
        """Drive the world's present functions."""
        self.stop()
        self._stopped = threading.Event()
        earlier, self._threads = self._threads, {}
        for service in self._world.services:
            for function in service.functions.values():
                if drive := driver_of(function):
                    key = service.name, function.name
                    arguments = drive, function, self._stopped, earlier.get(key)
                    self._threads[key] = threading.Thread(target=self._keep_up, args=arguments, daemon=True)
                    self._threads[key].start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep_up(
        self, drive: Drive, function: Function, stopped: threading.Event, earlier: threading.Thread | None
    ) -> None:
        # Two pollers of one source would take the same records.
        if earlier:
            earlier.join()
        reported = ""
        while not stopped.is_set():
            try:
                return drive(self._world, function, stopped)
            except Exception as error:
                if reported != (reported := f"{type(error).__name__}: {error}"):
                    console.say(f"the source of {function.name} failed, and is tried again: {reported}")
                stopped.wait(_RESTART_SECONDS)
