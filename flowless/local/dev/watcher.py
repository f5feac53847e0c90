"""Notices saves to a service's files."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from flowless.language.loader import is_flow_name

MAX_FOLDERS = 200
"""Under each service, nearest first. Those of the files that it reads are always watched."""

_QUIET_MS = 15
"""Long enough for an editor that empties a file and then writes it."""
_RECHECK_MS = 1000
"""Network and container mounts may send no notifications."""
_NOT_THE_PROJECT = {"node_modules", "__pycache__", "site-packages"}

Stamps = dict[Path, tuple[int, int, int]]


class Watcher:
    """`paths` are the services' flow files or folders."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = list(paths)
        self._read: set[Path] = set()
        self._everything = False
        self._folders, self._stamps = self._look()

    def expect(self, files: Iterable[Path]) -> None:
        """Name the files that the services were made from."""
        self._read = set(files)
        self._everything = False
        # A file that is new to the list has not changed, unless it was written while it was being read.
        settled = {file: stamp for file, stamp in _stamps(self._read).items() if stamp[0] < self._looked_at}
        self._stamps = settled | {
            file: stamp
            for file, stamp in self._stamps.items()
            if file in self._read or self._is_source(file.parent, file.name)
        }
        self._folders |= {folder for file in self._read if (folder := file.resolve().parent).is_dir()}

    def expect_anything(self) -> None:
        """After a broken save the files are not known: the cure may be one that is still missing."""
        self._everything = True

    def saves(self, stopped: threading.Event) -> Iterator[list[Path]]:
        """The files that changed, each time that some have."""
        while not stopped.is_set():
            folders = set(self._folders)
            for _ in _notifications(folders, stopped):
                before = self._stamps
                self._folders, self._stamps = self._look()
                if changed := sorted({file for file, _ in before.items() ^ self._stamps.items()}):
                    yield changed
                if self._folders != folders:
                    break

    def _is_source(self, folder: Path, name: str) -> bool:
        """Whether the file may be part of a service, though none has read it yet."""
        if self._everything or name.endswith(".py") or name == "requirements.txt":
            return True
        return folder in self._paths and is_flow_name(Path(name))

    def _look(self) -> tuple[set[Path], Stamps]:
        self._looked_at = time.time_ns()
        files = {*self._read, *filter(Path.is_file, self._paths)}
        folders = {file.resolve().parent for file in self._read}
        for path in self._paths:
            found = [path if path.is_dir() else path.parent]
            for folder in found:
                for entry in _entries(folder):
                    if entry.is_dir(follow_symlinks=False):
                        if len(found) < MAX_FOLDERS and _is_in_project(entry):
                            found.append(folder / entry.name)
                    elif self._is_source(folder, entry.name):
                        files.add(folder / entry.name)
            folders.update(folder.resolve() for folder in found)
        return set(filter(Path.is_dir, folders)), _stamps(files)


def _stamps(files: Iterable[Path]) -> Stamps:
    stamps: Stamps = {}
    for file in files:
        with suppress(OSError):
            status = file.stat()
            stamps[file] = (status.st_mtime_ns, status.st_size, status.st_ino)
    return stamps


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _is_in_project(folder: os.DirEntry[str]) -> bool:
    is_tooling = folder.name.startswith(".") or folder.name in _NOT_THE_PROJECT
    return not is_tooling and not os.path.exists(os.path.join(folder.path, "pyvenv.cfg"))


def _notifications(folders: set[Path], stopped: threading.Event) -> Iterator[object]:
    # A recursive watch would take in every folder of a virtual environment.
    try:
        yield from watchfiles.watch(
            *folders,
            recursive=False,
            watch_filter=None,
            step=_QUIET_MS,
            debounce=10 * _QUIET_MS,
            rust_timeout=_RECHECK_MS,
            yield_on_timeout=True,
            stop_event=stopped,
            ignore_permission_denied=True,
        )
    except OSError:
        # A folder has just gone, or the system has no watches left.
        stopped.wait(_RECHECK_MS / 1000)
        yield None
