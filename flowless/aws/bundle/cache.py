"""What a build keeps for the next one, in the user's cache folder. Without it a build is only slower."""

from __future__ import annotations

import hashlib
import marshal
import os
from contextlib import suppress
from typing import Any

from flowless.package_data import user_cache

_VERSION = 36
"""Raise it when anything that is kept comes to be made in another way."""


class CacheEntry:
    """The result of a recipe, which must name all that it depends on."""

    def __init__(self, kind: str, *recipe: object) -> None:
        self._name = f"{kind}/{hashlib.sha256(repr((_VERSION, recipe)).encode()).hexdigest()[:32]}"

    def read(self) -> Any:
        """None, unless an earlier build wrote it."""
        with suppress(OSError, RuntimeError, EOFError, ValueError, TypeError):
            return marshal.loads((user_cache() / self._name).read_bytes())

    def write(self, value: Any) -> None:
        with suppress(OSError, RuntimeError):
            path = user_cache() / self._name
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_bytes(marshal.dumps(value))
            partial.replace(path)
