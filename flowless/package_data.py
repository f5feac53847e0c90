"""Finds flowless's own files: those that ship with the package, and its cache."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package; a checkout, at its top.
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent


def data_path(name: str) -> Path:
    """`template.yaml`, or a path under `templates/`."""
    return _ROOT / name


def user_cache() -> Path:
    if folder := os.environ.get("FLOWLESS_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flowless")
