"""Finds the files that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package; a checkout, at its top.
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent


def data_path(name: str) -> Path:
    """`template.yaml`, or a path under `templates/`."""
    return _ROOT / name
