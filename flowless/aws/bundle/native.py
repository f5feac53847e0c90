"""Compiled files among those of plugins and of the project. They were built for this machine."""

from __future__ import annotations

import re
from importlib import metadata
from pathlib import Path

from flowless.compiler.plugins import ENTRY_POINTS, is_native
from flowless.compiler.service import Function
from flowless.language.problems import UserError

_ELF_MACHINES = {"x86_64": b"\x3e\x00", "arm64": b"\xb7\x00"}


def fit_to_platform(function: Function, files: dict[str, bytes]) -> tuple[dict[str, bytes], set[str]]:
    """The files to ship as they are, and the requirements whose wheels replace the rest."""
    places = function.needs.files
    files, wheels = dict(files), set()
    for plugin in {entry.dist for entry in metadata.entry_points(group=ENTRY_POINTS) if entry.dist}:
        own = {file.as_posix(): Path(file.locate()) for file in plugin.files or ()}
        is_affected = any(is_native(path) and places.get(path) == place for path, place in own.items())
        # An index may know a stranger's package by the name of one that came from a folder or a URL.
        if is_affected and not plugin.read_text("direct_url.json"):
            wheels.add(f"{plugin.name}=={plugin.version}")
            files = {path: content for path, content in files.items() if path not in own}
    by_package: dict[str, list[str]] = {}
    for path in filter(is_native, files):
        by_package.setdefault(path.partition("/")[0].partition(".")[0], []).append(path)
    for paths in by_package.values():
        # A package may hold a file for each of several platforms.
        if not any(_fits(function, path, files[path]) for path in paths):
            aws = function.aws
            raise UserError(
                f'flow "{function.name}" needs {places[paths[0]]}, which was not built for {aws.runtime} on '
                f"Linux {aws.architecture}. Install its package from an index that has such a wheel, or "
                "build the service on that platform"
            )
    return files, wheels


def _fits(function: Function, path: str, content: bytes) -> bool:
    version = re.search(r"\.cpython-(\d)(\w+)", path)
    return (
        content.startswith(b"\x7fELF")
        and content[18:20] == _ELF_MACHINES[function.aws.architecture]
        and (not version or function.aws.runtime == f"python{version[1]}.{version[2]}")
    )
