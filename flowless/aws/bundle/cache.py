"""What a build keeps for the next one, in the user's cache folder."""

from __future__ import annotations

import hashlib
import marshal
import os
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from flowless.aws.bundle.archive import Member
from flowless.aws.bundle.bytecode import Compiler, Source
from flowless.package_data import user_cache

_VERSION = 3


def cache_path(kind: str, *recipe: object) -> Path:
    """For the result of a recipe, which must name all that it depends on."""
    name = hashlib.sha256(repr((_VERSION, recipe)).encode()).hexdigest()[:32]
    return Path(os.environ.get("FLOWLESS_CACHE_DIR") or user_cache(), kind, name).absolute()


def packed_module(source: Source, compiler: Compiler) -> list[Member] | None:
    """One of flowless's own modules with its bytecode, if an earlier build has packed it."""
    try:
        return [Member(*fields) for fields in marshal.loads(_path_of(source, compiler).read_bytes())]
    except (OSError, EOFError, ValueError, TypeError):
        return None


def keep_module(source: Source, compiler: Compiler, members: list[Member]) -> None:
    path = _path_of(source, compiler)
    # Without a cache a build is only slower.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(marshal.dumps(list(map(astuple, members))))
        partial.replace(path)


def _path_of(source: Source, compiler: Compiler) -> Path:
    return cache_path("modules", source[0], hashlib.sha256(source[1]).digest(), compiler.recipe)
