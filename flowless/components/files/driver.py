"""Plays S3's events for the files in a connector's local folder, those that are there already included."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flowless.components.files.connector import local_folder
from flowless.components.files.globs import fixed_folder, matches
from flowless.components.files.stores import etag_of, split_root
from flowless.plugin.dev import World, console
from flowless.plugin.planning import Function

_POLL_SECONDS = 0.3


def drive(world: World, function: Function, stopped: threading.Event) -> None:
    assert function.flow.source
    pattern = function.flow.source.settings.pattern
    root = root_of(function)
    (root / fixed_folder(pattern)).mkdir(parents=True, exist_ok=True)
    console.say(f"{function.name} reads the files that you put in {os.path.relpath(root / pattern)}")
    before: set[tuple[str, str]] = set()
    announced: set[tuple[str, str]] = set()
    while not stopped.wait(_POLL_SECONDS):
        now = set(_files(root, pattern))
        # One that has changed since the last look is still being written.
        for path, _ in sorted(now & before - announced):
            announce(world, function, path)
        before, announced = now, now & before


def root_of(function: Function) -> Path:
    assert function.flow.source
    settings = function.flow.source.settings.connector.settings
    return function.service.files.root / local_folder(settings.root, settings.local_root)


def announce(world: World, function: Function, path: str) -> None:
    """Send the event for a file as it is now. The function reads each state of it once."""
    assert function.flow.source
    _, prefix = split_root(function.flow.source.settings.connector.settings.root)
    status = (root_of(function) / path).stat()
    etag = etag_of(status)
    found = {"key": prefix + path, "size": status.st_size, "etag": etag, "sequencer": etag}
    event = {"source": "aws.s3", "detail-type": "Object Created", "detail": {"object": found}}
    url = world.aws.queue_url(function.config["ownQueue"]["name"])
    world.aws.client("sqs").send_message(QueueUrl=url, MessageBody=json.dumps(event))


def _files(root: Path, pattern: str) -> Iterator[tuple[str, str]]:
    for folder, folders, names in os.walk(root / fixed_folder(pattern)):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            file = Path(folder, name)
            if matches(pattern, path := file.relative_to(root).as_posix()):
                with suppress(FileNotFoundError):
                    yield path, etag_of(file.stat())
